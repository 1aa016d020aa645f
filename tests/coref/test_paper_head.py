"""Each shortcut of the paper's head equals the plain transcription, which runs in float64."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.plain_coref import plain_head
from spanbert_fast.data.segments import Segmenter
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.documents.words import from_words
from spanbert_fast.ops.dropout import draw_dropout, keep_factors
from spanbert_fast.tasks.coref import pair_scores
from spanbert_fast.tasks.coref.encoding import EncodedDocument
from spanbert_fast.tasks.coref.paper import PaperHead, Spans
from spanbert_fast.tasks.coref.shape import HeadShape, SearchLimits
from tests.support import text
from tests.support.models import scrambled

LIMITS = SearchLimits(antecedents=7)


def window_of(tokenizer, lengths):
    random = np.random.default_rng(0)
    sentences = [[stem + random.choice(["", "", "ers"]) for stem in random.choice(text.STEMS[:9], n)] for n in lengths]
    words = sum(lengths)
    clusters = [[(n, min(n + n % 3, words - 1)) for n in range(k, words, 3)] for k in range(3)]
    speakers = random.choice(["a", "b"], words).tolist()
    document = from_words(id="d", sentences=sentences, clusters=clusters, speakers=speakers, genre="tc")
    segments = Segmenter(TextEncoder(tokenizer), 32)(document)
    return EncodedDocument(document, segments).window(range(len(segments)), 6)


def head_of(device, refinements=1, features=True):
    torch.manual_seed(0)
    shape = HeadShape(width=11, max_span=6, refinements=refinements, speakers=features, genres=features)
    return scrambled(PaperHead(8, shape, 0.0)).to(device)


@pytest.mark.parametrize(
    "lengths, refinements, features, singletons",
    [([9, 1, 40, 12] * 3, 1, True, True), ([9, 14], 0, False, False), ([9, 14], 2, True, False), ([1], 1, True, True)],
)
def test_scores_loss_and_gradients(tokenizer, device, monkeypatch, lengths, refinements, features, singletons):
    monkeypatch.setitem(pair_scores._VALUES_AT_ONCE, device.type, 1000)  # Many chunks.
    window, head = window_of(tokenizer, lengths), head_of(device, refinements, features)
    states = torch.randn(len(window.words), 8, device=device, requires_grad=True)
    exact_head, exact_states = copy.deepcopy(head).double(), states.detach().double().requires_grad_()
    plain = plain_head(exact_head, exact_states, window, LIMITS, singletons)

    def same(ours, theirs):
        torch.testing.assert_close(ours.double(), theirs, rtol=1e-3, atol=1e-3)

    candidates = window.candidates.nonzero()
    same(head.candidate_scores(states, candidates[1].max() + 1)[candidates], plain.candidate_scores)
    spans = head.select(states, window, LIMITS)
    assert np.array_equal(spans, np.array(candidates)[:, plain.kept.cpu().numpy()])
    links = head.link(*head.represent(states, spans), spans, window, LIMITS)
    same(links.scores, plain.scores)
    exists = plain.scores[:, 1:].isfinite()
    assert torch.equal(links.antecedents[exists], plain.antecedents[exists])
    same(loss := head.loss(states, window, LIMITS, singletons), plain.loss)
    # Every weight is used, however short the text, as DDP needs.
    ours = torch.autograd.grad(loss, [states, *head.parameters()])
    for our, their in zip(ours, torch.autograd.grad(plain.loss, [exact_states, *exact_head.parameters()]), strict=True):
        same(our, their)


def test_spans_linked_in_two_windows_score_as_in_one(tokenizer, device):
    window, head = window_of(tokenizer, [9, 14, 20, 8]), head_of(device)
    states = torch.randn(len(window.words), 8, device=device)
    spans = head.select(states, window, LIMITS)
    forms, scores = head.represent(states, spans)

    def link(part, earlier=None):
        return head.link(forms[part], scores[part], Spans(*np.array(spans)[:, part]), window, LIMITS, earlier)

    whole, second = link(slice(None)), link(slice(12, None), link(slice(12)).kept)
    assert torch.equal(second.antecedents, whole.antecedents[12:]) and (second.antecedents < 12).any()
    torch.testing.assert_close(second.scores, whole.scores[12:], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype, tolerance", [(torch.float32, 1e-5), (torch.float16, 0.03), (torch.bfloat16, 0.1)])
def test_pair_scores_have_one_dropout_mask_forward_and_backward(device, monkeypatch, dtype, tolerance):
    monkeypatch.setitem(pair_scores._VALUES_AT_ONCE, device.type, 500)
    torch.manual_seed(0)
    inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in ((9, 12), (7, 40), (40, 12), (40,))]
    (spans, table, weight, out), d_scores = inputs, torch.randn(50, device=device)
    pairs, terms = torch.randint(9, (50, 2), device=device), torch.randint(7, (50, 3), device=device)
    torch.manual_seed(1)
    with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
        ours = pair_scores.pair_scores(spans, pairs, table, terms, weight, out, 0.3)
    torch.manual_seed(1)
    kept = keep_factors(draw_dropout(0.3, 50, 40, device))[0]
    plain = ((spans[pairs].prod(1) @ weight.T + table[terms].sum(1)).relu() * kept).float() @ out
    assert 0.25 < (kept == 0).float().mean() < 0.35
    for our, their in zip(*([own, *torch.autograd.grad(own, inputs, d_scores)] for own in (ours, plain)), strict=True):
        assert (our - their).norm() < tolerance * their.norm()


def test_the_number_of_kept_spans_follows_the_paper(tokenizer, device):
    window, head = window_of(tokenizer, [20] * 5), head_of(device)
    states = torch.randn(tokens := len(window.words), 8, device=device)
    assert len(head.select(states, window, LIMITS).starts) == int(0.4 * tokens)
    assert len(head.select(states, window, replace(LIMITS, max_spans=9)).starts) == 9

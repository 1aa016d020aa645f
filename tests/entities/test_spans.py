"""Tokens, windows, candidates and decoding, each against a plain search."""

from itertools import combinations, permutations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from spanbert_fast import Document
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.data.tokenised import tokenised
from spanbert_fast.model import batch
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.spans import span_sums
from spanbert_fast.tasks.entities.decoding import from_spans, from_tags
from spanbert_fast.tasks.entities.encoding import SpanRules, windows_with_spans
from spanbert_fast.tasks.entities.head import EntityNetwork
from spanbert_fast.tasks.relation.document_encoding import PairRules, windows_with_pairs
from spanbert_fast.tasks.relation.document_head import PairNetwork
from tests.support import text as language
from tests.support.documents import labelled
from tests.support.models import scrambled, small_config

PIECES = TextEncoder(language.tokenizer())
RULES = {"max_span": 4, "nests": True, "cuts_words": False, "crosses_lines": False}


def of_bytes():
    """As RoBERTa's, with no merges: a token for every byte."""
    alphabet = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({token: number for number, token in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0))
    return TextEncoder(PreTrainedTokenizerFast(tokenizer_object=backend, cls_token="<s>", sep_token="</s>"))


BYTES = of_bytes()


def read(text, encoder=PIECES):
    return tokenised([text if isinstance(text, Document) else Document(text=text)], encoder)[0]


def candidates(text, seq_len=64, encoder=PIECES, is_training=False, **rules):
    text = read(text, encoder)
    windows = windows_with_spans(text, SpanRules(**RULES | rules), encoder.template, seq_len, is_training)
    return [text.document.text[text.starts[a] : text.ends[b]] for _, spans in windows for a, b in spans]


@pytest.mark.parametrize(
    ("text", "encoder", "rules", "wanted"),
    [
        ("old mills.", PIECES, {}, ["old", "old mills", "old mills.", "mills", "mills.", "."]),
        ("mills", PIECES, {"cuts_words": True}, ["mill", "mills", "s"]),
        ("old\r\nmill", PIECES, {}, ["old", "mill"]),
        ("old\r\nmill\r\n \r\na", PIECES, {"crosses_lines": True}, ["old", "old\r\nmill", "mill", "a"]),
        (" " * 40 + "old\r\nmill", PIECES, {}, ["old", "old\r\nmill", "mill"]),
        ("水车在", PIECES, {"max_span": 2}, ["水", "水车", "车", "车在", "在"]),
        ("水车", BYTES, {"max_span": 6}, ["水", "水车", "车"]),
        ("\t😀 e\u0301a", BYTES, {}, ["😀", "e\u0301a"]),
        (
            "cafe\u0301",
            TextEncoder(language.tokenizer([*language.PIECES, "cafe"], do_lower_case=True)),
            {},
            ["cafe\u0301"],
        ),
        ("mill😀", PIECES, {}, ["mill", "mill😀", "😀"]),
        ("。" * 20 + "\n水", PIECES, {"max_span": 2}, ["。", "。。"] * 19 + ["。", "。\n水", "水"]),
        (" \r\n", BYTES, {}, []),
    ],
)
def test_the_spans_that_may_be_entities(text, encoder, rules, wanted):
    assert candidates(text, encoder=encoder, **rules) == wanted


def test_the_encoder_sees_one_space_whatever_the_text_has():
    wanted = BYTES.ids([" in Paris now"])[0][[1, 2, 4, 5, 6, 7, 8, 10, 11, 12]]
    seen = []
    spy = SimpleNamespace(ids_and_offsets=lambda texts: seen.extend(texts) or BYTES.ids_and_offsets(texts))
    assert read("in\r\n\r\nParis \u00a0now\n", spy).ids.tolist() == wanted.tolist() and seen == [" in Paris now"]


def test_data_in_words_is_tagged_in_those_and_trained_on_the_edges_of_plain_text_too():
    document = Document(text="a.a old", words=[(0, 3), (4, 7)], sentences=[(0, 7)])
    assert candidates(document) == ["a.a", "a.a old", "old"]
    assert candidates(document, is_training=True) == candidates(document.text)


@given(st.text(" \n\r\t\u00a0\u200b\u0301\ud800a.水😀", max_size=12), st.sampled_from([PIECES, BYTES]))
def test_tokens_keep_their_order_and_hold_no_white_space(text, encoder):
    found = read(text, encoder)
    assert all(
        text[start:end] == text[start:end].strip() != "" for start, end in zip(found.starts, found.ends, strict=True)
    )
    assert (np.diff(found.starts) >= 0).all() and (np.diff(found.ends) >= 0).all()
    covered = {at for start, end in zip(found.starts, found.ends, strict=True) for at in range(start, end)}
    assert covered >= {at for at, character in enumerate(text) if character in "a.水😀"}


@pytest.mark.parametrize("seq_len", [10, 16, 40])
def test_windows_give_every_span_once_and_at_its_own_tokens(seq_len):
    text = " ".join(language.documents(6))
    assert candidates(text, seq_len) == candidates(text, 10**4)
    found = read(text)
    for sequence, spans in windows_with_spans(found, SpanRules(**RULES), PIECES.template, seq_len):
        assert len(sequence) <= seq_len and (sequence.ids[sequence.positions] == found.ids[spans]).all()


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.booleans())
def test_decoding_takes_the_likeliest_spans_that_fit_together(seed, nests):
    text, random = read("a " * 7), np.random.default_rng(seed)
    spans = np.array([(first, last - 1) for first, last in combinations(range(8), 2)])
    logits = random.normal(size=(len(spans), 3)).astype(np.float32)
    probabilities, taken = torch.tensor(logits).softmax(1)[:, 1:], {}
    for row in probabilities.max(1).values.argsort(descending=True).tolist():
        own = set(range(spans[row, 0], spans[row, 1] + 1))
        fits = all(not own & other or (nests and (own < other or other < own)) for other in taken.values())
        if fits and probabilities[row].max() >= 0.4:
            taken[2 * min(own), 2 * max(own) + 1, "xy"[probabilities[row].argmax()]] = own
    assert {(e.start, e.end, e.label) for e in from_spans(text, [(spans, logits)], "xy", 0.4, nests)} == set(taken)


@pytest.mark.parametrize(
    ("tags", "wanted"),
    [
        ("B-X I-X B-X I-Y", [(0, 3, "X"), (4, 5, "X"), (6, 7, "Y")]),
        ("S-X B-X E-X I-X", [(0, 1, "X"), (2, 5, "X"), (6, 7, "X")]),
        ("O B I I", [(2, 7, "ENTITY")]),
        ("B-X L-X U-X O", [(0, 3, "X"), (4, 5, "X")]),
        ("O LOC LOC E-MAIL", [(2, 5, "LOC"), (6, 7, "MAIL")]),
    ],
)
def test_tags_of_any_scheme(tags, wanted):
    results = [(slice(4), 9 * np.eye(4, dtype=np.float32))]
    entities = from_tags(read("a a a a"), results, tags.split(), 0, np.zeros(4, bool))
    assert [(entity.start, entity.end, entity.label) for entity in entities] == wanted


@pytest.mark.parametrize("seq_len", [16, 30, 1000])
def test_windows_give_every_near_pair_of_known_types_once(seq_len):
    document = Document.from_dict(labelled(1, sentences=12)[0])
    text, entities = read(document), document.entities
    pairs = [["MILL", "WATER"], ["HOUSE", "CITY"], ["CITY", "CITY"]]
    rules = PairRules(types=["CITY", "HOUSE", "MILL", "WATER"], pairs=pairs, max_distance=5, max_sentences=0)
    wanted = []
    for ends in permutations(range(len(entities)), 2):
        one, other = (entities[end] for end in ends)
        between = document.text[min(one.end, other.end) : max(one.start, other.start)]
        if [one.label, other.label] in pairs and "." not in between and len(PIECES.ids([between])[0]) <= 5:
            wanted.append(ends)
    windows = list(windows_with_pairs(text, rules, PIECES.template, seq_len))
    assert sorted(tuple(pair) for _, found in windows for pair in found.tolist()) == wanted and len(wanted) > 10
    assert all(
        len(sequence) <= seq_len and sequence.features.max() < sum(rules.feature_sizes) for sequence, _ in windows
    )


def test_a_span_s_sum_is_exact_at_the_end_of_a_large_batch():
    values, firsts, lasts = torch.randn(30_000, 3) - 9, torch.tensor([0, 2, 29_999]), torch.tensor([8, 4, 29_999])
    wanted = torch.stack([values[first : last + 1].sum(0) for first, last in zip(firsts, lasts, strict=True)])
    torch.testing.assert_close(span_sums(values, firsts, lasts), wanted)


@pytest.mark.parametrize("task", ["entities", "relations"])
def test_neither_filler_nor_the_other_windows_of_a_batch_change_a_loss(task, monkeypatch):
    spec, texts = spec_of(small_config()), [read(Document.from_dict(record)) for record in labelled(5)]
    if task == "entities":
        network, cut, rules = EntityNetwork(spec, 2, 8), windows_with_spans, SpanRules(**RULES)
    else:
        cut, rules = windows_with_pairs, PairRules.of(texts, None, 62)
        network = PairNetwork(spec, sum(rules.feature_sizes), 2, 8)
    sequences = [sequence for text in texts for sequence, _ in cut(text, rules, PIECES.template, 64)]
    scrambled(network).eval()

    def loss(chosen):
        targets = torch.cat([torch.arange(len(sequence.positions)) % 3 for sequence in chosen])
        return network(batch.task_batch(chosen, spec, torch.device("cpu"), targets))

    apart = sum(loss([sequence]) for sequence in sequences)
    monkeypatch.setattr(batch, "wants_few_shapes", lambda _: True)
    torch.testing.assert_close(loss(sequences), apart, rtol=1e-4, atol=0)
    assert len(sequences) > 1

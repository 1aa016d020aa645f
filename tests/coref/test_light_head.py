"""The light head and its memory, against plain loops in float64."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import torch

from spanbert_fast.data.segments import Segmenter
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.documents.splitting import split_text
from spanbert_fast.documents.words import from_words
from spanbert_fast.tasks.coref import memory as m
from spanbert_fast.tasks.coref.encoding import EncodedDocument
from spanbert_fast.tasks.coref.features import VALUES, Wording
from spanbert_fast.tasks.coref.light import LightHead, linking_loss
from spanbert_fast.tasks.coref.quotations import voices_in
from spanbert_fast.tasks.coref.shape import HeadShape, SearchLimits
from tests.coref.test_paper_head import window_of
from tests.support.models import scrambled

SHAPE = HeadShape(kind="light", width=11, max_span=6, refinements=None, speakers=True, genres=True)


def wording_of(document):
    return Wording(
        document, np.repeat(np.arange(len(document.sentence_words)), list(map(len, document.sentence_words)))
    )


def single_words(count):
    return np.arange(count)[:, None].repeat(2, 1)


def random_mentions(count):
    random = np.random.default_rng(0)
    words = random.choice(["Gray", "she", "miller", '"', "."], count).tolist()
    wording = wording_of(from_words(id="", sentences=[words[at : at + 5] for at in range(0, count, 5)]))
    features = wording.pair_features(single_words(count), np.arange(count), count, False)
    return wording, random.normal(0, 0.3, (count, m.VECTOR)).astype(np.float32), features


def plain_scores(vectors, features, entities):
    """Of the mention that follows those with `entities`: for each entity, and under None for a new one."""
    own, members = vectors[len(entities)], defaultdict(list)
    for number, entity in enumerate(entities):
        other, values = vectors[number], features[:, len(entities), number].tolist()
        link = own[m.LINK_QUERY] @ other[m.LINK_KEY] + (own[m.LINK_WEIGHTS] + other[m.ANTECEDENT_WEIGHTS])[values].sum()
        fit = own[m.FIT_QUERY] @ other[m.FIT_KEY] + own[m.FIT_WEIGHTS][values].sum()
        members[entity].append(torch.stack([link, fit]))
    scores = {None: own[m.NEW][0]}
    for entity, rows in members.items():
        links, fits = torch.stack(rows).T
        scores[entity] = links.logsumexp(0) + fits.mean() + own[m.SIZE][0] * np.log(min(len(rows), m.LARGE_ENTITY))
    return scores


def test_the_loss_and_its_gradient(device):
    _, vectors, features = random_mentions(50)
    clusters = np.array([7, -1, 3, 7, 3, -2, 3, *[7] * 40, 3, -3, 3])
    ours, exact = torch.tensor(vectors, device=device).requires_grad_(), torch.tensor(vectors).double().requires_grad_()
    plain = 0
    for number, cluster in enumerate(clusters):
        scores = plain_scores(exact, features, clusters[:number])
        plain = plain + torch.stack(list(scores.values())).logsumexp(0) - scores.get(cluster, scores[None])
        for other in range(number):
            own, values = exact[number], features[:, number, other].tolist()
            fit = own[m.FIT_QUERY] @ exact[other, m.FIT_KEY] + own[m.FIT_WEIGHTS][values].sum() - 2
            plain = plain - 10 / 50 * (fit if clusters[other] == cluster else -fit).sigmoid().log()
    loss = linking_loss(ours, features, clusters)
    (loss + plain).backward()
    assert loss.item() == pytest.approx(plain.item(), rel=1e-5)
    torch.testing.assert_close(ours.grad.cpu().double(), exact.grad, rtol=1e-3, atol=1e-4)


def test_each_mention_takes_the_entity_that_the_loss_would_score_best(monkeypatch):
    monkeypatch.setattr(m, "_MENTIONS_AT_ONCE", 16)  # The only name is Gray, so that names cost nothing.
    (wording, vectors, features), plain = random_mentions(70), []
    vectors[:, m.NEW] += 3
    for number in range(70):
        scores = plain_scores(torch.tensor(vectors).double(), features, plain)
        best = max(scores, key=scores.get)
        plain.append(number if best is None else best)
    assert 5 < len(set(plain)) < 50
    assert m.EntityMemory(wording, False).link(single_words(70), vectors) == plain
    memory, windows = m.EntityMemory(wording, False), (slice(0), slice(9), slice(9, 9), slice(9, 30), slice(30, 70))
    assert [entity for own in windows for entity in memory.link(single_words(70)[own], vectors[own])] == plain


def test_the_memory_is_bounded_and_keeps_a_character_who_is_long_absent():
    words = ["Gray"] * 20 + ["passer-by"] + [f"w{number}" for number in range(6000)] + ["Gray", "passer-by"]
    wording = wording_of(from_words(id="", sentences=[words]))
    same = wording.pair_features(single_words(2), np.arange(2), 1, False)[3, 0, 0]
    vector = np.zeros(m.VECTOR, np.float32)  # Only the same wording links.
    vector[m.NEW], vector[m.LINK_WEIGHTS][same] = 10, 20
    memory, entities, sizes = m.EntityMemory(wording, False), [], []
    for spans in np.array_split(single_words(len(words)), 60):
        entities += memory.link(spans, np.tile(vector, (len(spans), 1)))
        sizes.append(len(memory) - len(spans))
    assert max(sizes) == 1024 and entities[:21] == [0] * 20 + [20] and entities[-2:] == [0, len(words) - 1]


def test_one_wrong_link_does_not_draw_a_name_into_a_large_entity():
    words = ["Gray"] * 50 + ["Reed"] * 5 + ["Gray"]
    vectors = np.zeros((len(words), m.VECTOR), np.float32)  # Every link is as good as any other.
    vectors[:, m.NEW], vectors[50, m.NEW] = -0.5, -20
    wording = wording_of(from_words(id="", sentences=[words]))
    assert m.EntityMemory(wording, False).link(single_words(len(words)), vectors) == [0] * 51 + [51] * 4 + [0]


def test_what_pairs_have_in_common():
    text = "Mr Gray met Mrs Gray and Mr Reed . Gray saw the old mill and the mill . The mill saw her daughter ."
    document = split_text(text, "", "en")
    spans = np.array([[0, 1], [3, 4], [6, 7], [9, 9], [11, 13], [15, 16], [18, 19], [21, 22], [21, 21]])
    features = wording_of(document).pair_features(spans, np.arange(9), 9, False).astype(int)
    assert features.max() < VALUES and all(features[n].max() < features[n + 1].min() for n in range(5))
    apart, index, names, words = features[:4] - np.array([0, 11, 20, 26])[:, None, None]
    assert apart[8, :8].tolist() == [5, 5, 4, 4, 3, 2, 1, 0]
    assert index[6, :6].tolist() == [2, 2, 2, 1, 1, 8] and index[8, 7] == 7
    assert [names[1, 0], names[2, 1], names[3, 0], names[6, 3]] == [2, 1, 3, 0]
    assert [words[6, 5], words[5, 4], words[7, 6], words[8, 7]] == [12, 11, 1, 0]


@pytest.mark.parametrize(
    "text, quoted",
    [
        ('a "b c," d "e"', ["b c ,", "e"]),
        ("a „b“ c «d» e", ["b", "d"]),
        ("the girls’ mill ‘b’ c “d ‘e’ f” g", ["b", "d ‘ e ’ f"]),
        ('a 6" nail "b" c', ["b"]),
        ('"a\n\n"b" c "d"', ['a " b', "d"]),
        ("„a“, b. „c“, d »e«, f « g », h ‚i‘, j", ["a", "c", "e", "g", "i"]),
        ("At six o'clock, “a” b 'the reg'ment' c", ["a", "the reg ' ment"]),
        ("In the '90s, “a” b\n\nthe girls' mill, ’tween “c” d’ e", ["a", "c"]),
        ("a ‘b c\n\nd “e” f ‘g\n\n‘h’ i", ["b", "e", "g ‘ h"]),
        ("他说‘好’她走", ["好"]),
    ],
)
def test_quotations_survive_stray_marks(text, quoted):
    def found(document):
        voices = voices_in(document)
        return [" ".join(np.array(document.word_texts)[voices == own][1:]) for own in range(1, voices.max() + 1, 2)]

    assert found(split_text(text, "", "en")) == quoted
    assert found(from_words(id="", sentences=[["girls", "'", "mill", "``", "a", "''", "b", '"', "c", '"', "d"]])) == [
        "a",
        "c",
    ]


def test_with_no_spacing_to_go_by_a_stray_mark_does_not_turn_the_rest_around():
    def quoted(*sentences):
        document = from_words(id="", sentences=list(map(str.split, sentences)))
        return "".join(np.array(document.word_texts)[voices_in(document) % 2 == 1])

    assert quoted("the ' nineties", "a " * 200, "' b ' c") == "'b"
    assert quoted('a . "', 'b " c " d') == '"c'
    assert quoted("„ a “ b „ c “ d") == "„a„c"


@pytest.mark.parametrize("has_mentions", [True, False])
def test_every_weight_is_used_as_ddp_needs(tokenizer, device, has_mentions):
    window, head = window_of(tokenizer, [9, 14]), LightHead(8, SHAPE, 0.1).to(device)
    states = torch.zeros(len(window.words), 8, device=device)
    window = window if has_mentions else replace(window, gold=0 * window.gold)
    head.mentions.widths.weight.data.zero_()
    head.loss(states, window, SearchLimits(), True).backward()
    assert all(weight.grad.isfinite().all() for weight in head.parameters())


def test_documents_are_linked_together_as_they_are_alone(tokenizer, device):
    torch.manual_seed(0)
    head, segmenter = scrambled(LightHead(8, SHAPE, 0.0)).to(device), Segmenter(TextEncoder(tokenizer), 12)
    head.mentions.widths.weight.data[:2] += 8
    documents = [split_text(text, "", "en") for text in ["the old mill . " * 9, "a", "slow river stone . " * 4]]
    windows = [own for document in documents for own in EncodedDocument(document, segmenter(document)).windows(20, 6)]
    states = [torch.randn(len(window.words), 8, device=device) for window in windows]
    with torch.no_grad():
        together, link = (
            head.linker(SearchLimits(), True)(torch.cat(states), windows),
            head.linker(SearchLimits(), True),
        )
        alone = [link(own, [window])[0] for own, window in zip(states, windows, strict=True)]
    assert len(windows) > 3 and all(len(own.spans) for own in alone)
    assert [(own.spans.tolist(), *own[1:]) for own in together] == [(own.spans.tolist(), *own[1:]) for own in alone]

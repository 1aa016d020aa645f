"""Training on a few of a long passage's windows, and scores that compare between windows."""

import json
import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import BertForQuestionAnswering

from spanbert_fast import finetune
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.formats.questions import GivenAnswer, Question
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.saved import read_model
from spanbert_fast.model.sequence import token_types
from spanbert_fast.tasks.qa.decoding import decode
from spanbert_fast.tasks.qa.encoding import WindowConfig, WindowCutter
from spanbert_fast.tasks.qa.head import QaNetwork
from spanbert_fast.tasks.qa.samples import QaSamples
from spanbert_fast.tasks.qa.targets import windows_and_targets
from tests.support.models import scrambled, small_config

CPU, SPEC = torch.device("cpu"), spec_of(small_config())
FILLER = "the old mill and a stone " * 20


@pytest.fixture(scope="module")
def cutter(tokenizer):
    return WindowCutter(TextEncoder(tokenizer), 32, WindowConfig(window_step=8))


def asked(passage, answer="Paris Hotel", has_offset=True):
    marks = (GivenAnswer(answer, passage.index(answer) if has_offset else None),) if answer else ()
    return Question("", "slow river", passage, tuple(mark.text for mark in marks), marks)


def samples_of(cutter, questions, most=4, seed=0):
    return QaSamples(*windows_and_targets(questions, cutter), SPEC, cutter, most, seed)


def test_a_question_takes_its_answer_and_mostly_the_windows_that_are_like_it(cutter, tokenizer):
    samples = samples_of(cutter, [asked(FILLER + "Paris Hotel " + FILLER + "a slow river " + FILLER * 3)])
    shown = [tokenizer.decode(window.ids[len(window.prefix) :]) for window in samples.sequences]
    draws = [samples.drawn(0, draw) for draw in range(500)]
    assert len(samples) == 1 and len(shown) > 70
    assert all(["Paris Hotel" in shown[n] for n in drawn] == [True, False, False, False] for drawn in draws)
    assert all(len(set(drawn)) == 4 for drawn in draws)
    assert {drawn[0] for drawn in draws} == {n for n, text in enumerate(shown) if "Paris Hotel" in text}
    counts = Counter(n for drawn in draws for n in drawn[1:])
    [(commonest, count)] = counts.most_common(1)
    assert "slow river" in shown[commonest] and count > 200 and len(counts) > 60  # By chance, it would be 20 times.


def test_the_draws_follow_from_the_seed_and_the_sample_s_number_alone(cutter):
    questions = [asked(FILLER * number + "Paris Hotel " + FILLER) for number in range(4)]
    one, again, other = (samples_of(cutter, questions, seed=seed) for seed in (0, 0, 1))
    whole = one.micro_batch([2, 0, 3], CPU, 40)
    parts = [again.micro_batch([number], CPU, first) for number, first in [(3, 42), (0, 41), (2, 40)]][::-1]
    assert whole.counts == (3,) and whole.tokens == sum(part.tokens for part in parts)
    assert torch.equal(whole.inputs.windows.targets, torch.cat([part.inputs.windows.targets for part in parts]))
    assert [one.drawn(1, draw) for draw in range(9)] == [again.drawn(1, draw) for draw in range(9)]
    assert len({tuple(samples.drawn(1, draw)) for samples in (one, other) for draw in range(9)}) > 15


def test_an_answer_with_no_offset_is_shown_at_several_of_its_occurrences(cutter):
    samples = samples_of(cutter, [asked((FILLER + "Paris Hotel ") * 3, has_offset=False)])
    for draw in range(20):
        first, second, *others = samples.drawn(0, draw)
        assert abs(samples.sequences[first].first - samples.sequences[second].first) > 60
        assert (samples.targets[[first, second], 0] > 0).all() and not samples.targets[others, 0].any()


def test_the_loss_is_one_softmax_over_the_spans_of_a_question_s_windows(cutter, tmp_path):
    theirs = scrambled(BertForQuestionAnswering(small_config()))
    theirs.save_pretrained(tmp_path)
    ours, theirs = QaNetwork(SPEC).load_for_training(read_model(str(tmp_path))), theirs.double()
    questions = [
        asked(FILLER + "Paris Hotel"),
        asked("a Paris Hotel"),
        asked(FILLER, None),
        asked(f"Paris Hotel Paris Hotel {FILLER} Paris Hotel", has_offset=False),
        asked("a mill", None),
    ]
    samples = samples_of(cutter, questions)
    (loss := ours(samples.micro_batch(range(5), CPU).inputs)).backward()
    expected = 0
    for number, question in enumerate(questions):
        every = right = 0
        for place, drawn in enumerate(samples.drawn(number, number)):
            window = samples.sequences[drawn]
            ids, types = (torch.from_numpy(values)[None].long() for values in (window.ids, token_types(window)))
            output = theirs(ids, token_type_ids=types)
            spans = (output.start_logits.T + output.end_logits).exp()
            every += spans[1:, 1:].sum() if place else spans.sum()
            answer = cutter.text_encoder.ids(["Paris Hotel"])[0].tolist()
            right += sum(spans[at, at + 1] for at in range(len(window)) if window.ids[at : at + 2].tolist() == answer)
            right += 0 if place or question.answers else spans[0, 0]
        expected -= (right / every).log() / 2
    expected.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    gradients = ours.encoder.embeddings.pieces.weight.grad[1:], theirs.get_input_embeddings().weight.grad[1:].float()
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_short_passages_train_as_if_each_window_were_a_sample(small_model, tmp_path):
    rows = [
        {"question": "a", "context": "the " * n + "mill", "answers": {"text": ["mill"], "answer_start": [4 * n]}}
        for n in range(8)
    ]
    weights = [
        finetune("qa", model=small_model, train=rows, out=tmp_path / name, epochs=2, **own) / "model.safetensors"
        for name, own in {"default": {}, "each": {"train_windows": 0}}.items()
    ]
    assert weights[0].read_bytes() == weights[1].read_bytes()


def test_a_long_dev_set_is_scored_less_often(small_model, tmp_path):
    def rows(count, word):
        passages = [f"{word} " * n + "Paris " + FILLER * 2 for n in range(1, count + 1)]
        return [{"question": "a", "context": passage, "answers": ["Paris"]} for passage in passages]

    settings = {"seq_len": 32, "window_step": 8, "epochs": 4, "batch_size": 4}
    finetune("qa", model=small_model, train=rows(8, "old"), dev=rows(4, "slow"), out=tmp_path, **settings)
    lines = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert [line["step"] for line in lines if any("f1" in key for key in line)] == [8]


@given(st.integers(0, 2**32), st.integers(1, 90), st.sampled_from([None, -30.0, -2.0, 0.0, 2.0]))
def test_scores_share_one_softmax_and_come_in_order(cutter, seed, tokens, threshold):
    passage, random = "mill " * tokens, np.random.default_rng(seed)
    [windows] = cutter([Question("", "old", passage)])
    logits = [random.normal(size=(len(window), 2)) + random.normal(scale=2) for window in windows]
    lowest = min(logits, key=lambda own: own[0].sum())
    weights = {}
    for token in range(tokens):
        shown = [(w, own) for w, own in zip(windows, logits, strict=True) if w.first <= token < w.end]
        window, own = max(shown, key=lambda p: min(token - p[0].first, p[0].end - 1 - token) + 0.01 * len(p[0]))
        ends = {last: own[3 + last - window.first, 1] for last in range(window.first, window.end)}
        for last, logit in (ends | ({None: own[0, 1]} if own is lowest else {})).items():
            weights[token, last] = math.exp(own[3 + token - window.first, 0] + logit)
    total = sum(weights.values()) + np.exp(lowest[0, 0] + np.append(lowest[3:-1, 1], lowest[0, 1])).sum()

    found = decode(passage, windows, logits, 30, top_k=12)
    assert [span.score for span in found.spans] == pytest.approx(
        [weights[span.start // 5, span.end // 5] / total for span in found.spans]
    )
    assert found.no_answer.score == pytest.approx(math.exp(lowest[0].sum()) / total)
    scores = [answer.score for answer in found.answers(threshold)]
    assert scores == sorted(scores, reverse=True) and 0 < sum(scores) <= 1 + 1e-9


def test_an_answer_that_many_windows_show_keeps_its_whole_score(cutter):
    question = asked(FILLER + "Paris Hotel " + FILLER)
    windows, targets = windows_and_targets([question], cutter)
    logits = [20.0 * (np.arange(len(w))[:, None] == own) for w, own in zip(windows, targets, strict=True)]
    for own, target in zip(logits, targets, strict=True):
        own[0] *= 1 if target[0] else 0.5
    assert sum(target[0] > 0 for target in targets) > 2
    assert decode(question.passage, windows, logits, 30).spans[0].score > 0.99

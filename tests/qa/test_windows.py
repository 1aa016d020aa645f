"""Windows and decoding, against a plain transcription of the paper's rules and with a trained public model."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.formats.questions import GivenAnswer, Question, read_questions
from spanbert_fast.model.sequence import token_types
from spanbert_fast.tasks.qa.decoding import decode
from spanbert_fast.tasks.qa.encoding import WindowConfig, WindowCutter
from spanbert_fast.tasks.qa.scoring import score
from spanbert_fast.tasks.qa.targets import windows_and_targets
from tests.support import text
from tests.support.needs import from_hub, real_data


def windows_of(tokenizer, question, passage, seq_len, step):
    return WindowCutter(TextEncoder(tokenizer), seq_len, WindowConfig(window_step=step))(
        [Question("1", question, passage)]
    )[0]


@given(st.integers(0, 80), st.integers(0, 300), st.sampled_from([8, 31, 128]), st.sampled_from([1, 9, 128]))
def test_every_piece_lies_in_a_window_and_no_window_is_idle(tokenizer, asked, pieces, seq_len, step):
    windows = windows_of(tokenizer, "old " * asked, "mill " * pieces, seq_len, step)
    assert {piece for window in windows for piece in range(window.first, window.end)} == set(range(pieces))
    assert all(len(window) == seq_len and window.end < pieces for window in windows[:-1])
    assert all(a.end - b.first >= min(30, (a.end - a.first) // 2) for a, b in pairwise(windows))
    for window in windows[:1] + windows[-1:]:
        expected = tokenizer("old " * min(asked, 64, (seq_len - 3) // 2), "mill " * (window.end - window.first))
        assert (window.ids.tolist(), token_types(window).tolist()) == (expected.input_ids, expected.token_type_ids)


@given(st.integers(0, 2**32), st.integers(1, 90), st.sampled_from([3, 7, 128]), st.sampled_from([2, 30]))
def test_decoding_follows_the_paper(tokenizer, seed, pieces, step, longest):
    passage = "mill " * pieces
    windows = windows_of(tokenizer, "old", passage, 40, step)
    random = np.random.default_rng(seed)
    logits, pairs = [random.normal(size=(len(window), 2)) for window in windows], []

    def context(window, piece):
        return min(piece - window.first, window.end - 1 - piece) + 0.01 * (window.end - window.first)

    for window, own in zip(windows, logits, strict=True):
        inside = {piece: own[3 + piece - window.first] for piece in range(window.first, window.end)}
        starts = [
            p
            for p in inside
            if max((w for w in windows if w.first <= p < w.end), key=lambda w: context(w, p)) is window
        ]
        for start in sorted(starts, key=lambda piece: -inside[piece][0])[:20]:
            ends = sorted(inside, key=lambda piece: -inside[piece][1])[:20]
            pairs += [(inside[start][0] + inside[end][1], start, end) for end in ends if 0 <= end - start < longest]
    best, start, end = max(pairs)
    found = decode(passage, windows, logits, longest)
    assert (found.spans[0].start, found.spans[0].end) == (5 * start, 5 * end + 4) and 0 < found.spans[0].score < 1
    assert found.no_answer_lead == pytest.approx(min(own[0].sum() for own in logits) - best)


@pytest.mark.parametrize("answer", ["long-term  Café", "cafe\u0301", "東京", "😀 x\ud83d y"])
def test_the_training_target_decodes_to_an_exact_slice(answer):
    tokenizer = text.tokenizer([*text.PIECES, "long", "-", "term", "cafe", "東", "京"], do_lower_case=True)
    passage = "\ufeff " + "mill " * 50 + answer + " the mill" * 30
    question = Question("1", "a", passage, (answer,), (GivenAnswer(answer, passage.index(answer)),))
    windows, targets = windows_and_targets(
        [question], WindowCutter(TextEncoder(tokenizer), 24, WindowConfig(window_step=6))
    )
    logits = [9.0 * (np.arange(len(w))[:, None] == own) for w, own in zip(windows, targets, strict=True)]
    span = decode(passage, windows, logits, 30).spans[0]
    assert span.text == passage[span.start : span.end] == answer and (0, 0) in targets


@pytest.mark.slow
def test_real_answers_from_a_trained_model_s_logits_in_short_windows():
    name = "distilbert/distilbert-base-cased-distilled-squad"
    questions = list(read_questions(real_data("qa/squad1/dev-v1.1.json")))[::208]
    model = from_hub(AutoModelForQuestionAnswering.from_pretrained, name)
    all_windows = WindowCutter(TextEncoder(AutoTokenizer.from_pretrained(name)), 192, WindowConfig())(questions)
    answers = []
    with torch.inference_mode():
        for question, windows in zip(questions, all_windows, strict=True):
            outputs = [model(torch.from_numpy(window.ids)[None]) for window in windows]
            logits = [torch.cat([output.start_logits, output.end_logits]).T.numpy() for output in outputs]
            answers.append(decode(question.passage, windows, logits, 30).spans[0].text)
    figures = score(questions, answers, "words")
    assert figures["total"] > 50 and sum(len(windows) > 1 for windows in all_windows) > 10 and figures["f1"] > 80

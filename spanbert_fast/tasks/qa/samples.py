"""Training rows: finding each answer in its passage, and saying which answers are faulty."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from transformers import BertConfig

from spanbert_fast.console import counted, say
from spanbert_fast.data.pieces import UNSPACED
from spanbert_fast.errors import InputError
from spanbert_fast.model.batch import to_device
from spanbert_fast.model.flops import encoder_flops
from spanbert_fast.tasks.qa.network import QaBatch, tokens_of
from spanbert_fast.tasks.qa.reading import Question
from spanbert_fast.tasks.qa.windows import Window, WindowCutter
from spanbert_fast.training.step import MicroBatch

# What is wrong with an answer, and what is done about it.
_DIFFERS = "the answer's text differs from the passage's at its offsets; the passage's is used"
_MOVED = "the answer is not at its offset, or has none; its nearest occurrence as whole words is used"
_ABSENT = "left out: the answer is empty, or is not in the passage"
_UNLABELLED = "left out: the answers are missing or cannot be read"
_CONTRARY = "left out: it is marked is_impossible, and yet has an answer"
_EMPTY = "left out: the passage is empty"
_UNSEEN = "left out: no window holds the whole answer (a larger --seq-len or a smaller --window-step may help)"


def locate(question: Question) -> tuple[tuple[int, int] | None, str | None]:
    """The characters of the first answer that can be found, and its fault if it has one."""
    passage = question.passage
    for text, start, end in question.marks:
        if start is not None and end is not None and 0 <= start < end <= len(passage):
            return (start, end), None if passage[start:end] == text else _DIFFERS
        if not text.strip():
            continue
        if start is not None and passage.startswith(text, start):
            return (start, start + len(text)), None
        loosely = re.compile(r"\s*".join(map(re.escape, "".join(text.split()))), re.IGNORECASE)
        if start is not None and (match := loosely.match(passage, start)):
            return match.span(), _DIFFERS
        for pattern in (re.compile(re.escape(text.strip())), loosely):
            spans = [match.span() for match in pattern.finditer(passage)]
            if whole := [span for span in spans if not any(_is_inside_a_word(passage, edge) for edge in span)]:
                return min(whole, key=lambda span: abs(span[0] - (start or 0))), _MOVED
    return None, _ABSENT if question.marks else _CONTRARY


def _is_inside_a_word(text: str, position: int) -> bool:
    pair = text[max(0, position - 1) : position + 1]
    return len(pair) == 2 and pair.isalnum() and not UNSPACED.search(pair)


class QaSamples:
    """One for each window. A window that lacks the whole answer points at [CLS]."""

    def __init__(self, questions: Sequence[Question], cutter: WindowCutter, bert: BertConfig) -> None:
        self._bert = bert
        self.windows: list[Window] = []
        self.targets: list[tuple[int, int]] = []
        faults = defaultdict(list)
        for question, windows in zip(questions, cutter(questions), strict=True):
            targets, fault = _targets(question, windows)
            if fault:
                faults[fault].append(question)
            if targets:
                self.windows += windows
                self.targets += targets
        for fault, own in faults.items():
            say(
                f"warning: {counted(len(own), 'training question')}: {fault}. "
                f"The first is {own[0].id!r}, at {own[0].place}."
            )
        if unanswerable := sum(question.answers == () for question in questions):
            say(f"The model will learn to abstain, from {counted(unanswerable, 'question')} with no answer.")
        if not any(first for first, _ in self.targets):
            raise InputError(
                f"{questions[0].place}: neither this nor any other training question has an answer that can be found "
                "in its passage. Give --train a labelled file."
            )

    def __len__(self) -> int:
        return len(self.windows)

    def micro_batch(self, numbers: Sequence[int], device: torch.device, first: int = 0) -> MicroBatch:
        windows = [self.windows[number] for number in numbers]
        targets = to_device(torch.tensor([self.targets[number] for number in numbers]), device)
        lengths = np.array([len(window) for window in windows])
        batch = QaBatch(tokens_of(windows, self._bert, device), targets)
        return MicroBatch(batch, (len(windows),), int(lengths.sum()), encoder_flops(self._bert, lengths, lengths))


def _targets(question: Question, windows: list[Window]) -> tuple[list[tuple[int, int]], str | None]:
    if question.answers is None or not windows:
        return [], _UNLABELLED if windows else _EMPTY
    if not question.answers:
        return [(0, 0)] * len(windows), None
    span, fault = locate(question)
    if span is None:
        return [], fault
    starts, ends = windows[0].passage.offsets.T
    if not len(covered := ((starts < span[1]) & (ends > span[0])).nonzero()[0]):
        return [], _ABSENT
    first, last = int(covered[0]), int(covered[-1])
    targets = [
        (first - w.first + len(w.prefix), last - w.first + len(w.prefix))
        if w.first <= first and last < w.end
        else (0, 0)
        for w in windows
    ]
    return (targets, fault) if any(first for first, _ in targets) else ([], _UNSEEN)

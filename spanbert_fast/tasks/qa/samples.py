"""Training rows: the pieces of each answer in each window, and saying which answers are faulty."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import BertConfig

from spanbert_fast.console import Tally, counted, say
from spanbert_fast.data.offsets import CUTS_A_WORD, cuts_a_word
from spanbert_fast.errors import InputError
from spanbert_fast.model.batch import to_device
from spanbert_fast.model.flops import encoder_flops
from spanbert_fast.tasks.qa.answers import ABSENT, Located, locate_all
from spanbert_fast.tasks.qa.network import QaBatch, tokens_of
from spanbert_fast.tasks.qa.reading import Question
from spanbert_fast.tasks.qa.windows import Window, WindowCutter
from spanbert_fast.training.step import MicroBatch

# What is wrong with an answer, and what is done about it.
_UNLABELLED = "left out: the answers are missing or cannot be read"
_EMPTY = "left out: the passage is empty"
_UNSEEN = "left out: no window holds the whole answer (a larger --seq-len or a smaller --window-step may help)"


class QaSamples:
    """One for each window. A window that lacks the whole answer points at [CLS]."""

    def __init__(self, questions: Sequence[Question], cutter: WindowCutter, bert: BertConfig) -> None:
        self._bert = bert
        self.windows: list[Window] = []
        self.targets: list[tuple[int, int]] = []
        with Tally("training question") as faults:
            for question, windows, located in zip(questions, cutter(questions), locate_all(questions), strict=True):
                targets, fault = _targets(question, windows, located)
                if fault:
                    faults.add(fault, question.place, question.id)
                if targets:
                    self.windows += windows
                    self.targets += targets
                if targets and located.span and cuts_a_word(question.passage, located.span):
                    faults.add(CUTS_A_WORD, question.place, question.id)
        cutter.warn_of_cuts(questions, "training question")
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


def _targets(question: Question, windows: list[Window], located: Located) -> tuple[list[tuple[int, int]], str | None]:
    if question.answers is None or not windows:
        return [], _UNLABELLED if windows else _EMPTY
    if not question.answers:
        return [(0, 0)] * len(windows), None
    span, fault = located
    if span is None:
        return [], fault
    starts, ends = windows[0].passage.offsets.T
    if not len(covered := ((starts < span[1]) & (ends > span[0])).nonzero()[0]):
        return [], ABSENT
    first, last = int(covered[0]), int(covered[-1])
    targets = [
        (first - w.first + len(w.prefix), last - w.first + len(w.prefix))
        if w.first <= first and last < w.end
        else (0, 0)
        for w in windows
    ]
    return (targets, fault) if any(first for first, _ in targets) else ([], _UNSEEN)

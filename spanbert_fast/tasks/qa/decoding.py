"""From the logits of a question's windows to a slice of its passage."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.tasks.qa.windows import Window

_TOP = 20


@dataclass(frozen=True)
class Answer:
    text: str
    """`passage[start:end]`. It is empty, with both offsets 0, if there is no answer."""
    start: int
    end: int
    score: float
    """From 0 to 1: the probability of the start times that of the end, in the answer's window."""


class Reading(NamedTuple):
    span: Answer
    """The best one."""
    nothing: Answer
    lead: float
    """By how much the logits of "no answer" pass the span's."""

    def answer(self, null_threshold: float | None) -> Answer:
        return self.nothing if null_threshold is not None and self.lead > null_threshold else self.span


def decode(passage: str, windows: Sequence[Window], logits: Sequence[NDArray[np.floating]], longest: int) -> Reading:
    """`logits` has a [tokens, 2] array of starts and ends for each window."""
    best, span = -math.inf, Answer("", 0, 0, 0.0)
    lowest_null, nothing = math.inf, span
    for window, own_L2, may_start in zip(windows, logits, _has_most_context(windows), strict=True):
        own_L2 = own_L2.astype(np.float64)
        inside_N2, null = own_L2[len(window.prefix) : -1], own_L2[0].sum()
        total = np.logaddexp(np.logaddexp.reduce(inside_N2), own_L2[0]).sum()
        if null < lowest_null:
            lowest_null, nothing = null, Answer("", 0, 0, math.exp(null - total))
        if len(allowed := may_start.nonzero()[0]):
            starts, ends = allowed[_top(inside_N2[allowed, 0])], _top(inside_N2[:, 1])
            lengths = ends - starts[:, None]
            if not (fits := (lengths >= 0) & (lengths < longest)).any():  # Then a start is its own end.
                ends, fits = starts, np.eye(len(starts), dtype=bool)
            sums = np.where(fits, inside_N2[starts, :1] + inside_N2[ends, 1], -np.inf)
            row, column = divmod(int(sums.argmax()), len(ends))
            if sums[row, column] > best:
                best, offsets = sums[row, column], window.passage.offsets[window.first :]
                span = _slice(
                    passage, int(offsets[starts[row], 0]), int(offsets[ends[column], 1]), math.exp(best - total)
                )
    return Reading(span, nothing, float(lowest_null - best))


def _top(values: NDArray[np.float64]) -> NDArray[np.intp]:
    return np.argsort(-values, kind="stable")[:_TOP]


def _has_most_context(windows: Sequence[Window]) -> list[NDArray[np.bool_]]:
    """For each window's pieces, whether it is the window that shows the most on their shorter side."""
    if not windows:
        return []
    most, owner = np.full(windows[-1].end, -1.0), np.zeros(windows[-1].end, np.intp)
    for number, window in enumerate(windows):
        shown, left = slice(window.first, window.end), np.arange(window.end - window.first)
        context = np.minimum(left, left[::-1]) + 0.01 * len(left)
        owner[shown][context > most[shown]] = number
        most[shown] = np.maximum(most[shown], context)
    return [owner[window.first : window.end] == number for number, window in enumerate(windows)]


def _slice(passage: str, start: int, end: int, score: float) -> Answer:
    # A tokenizer that strips accents leaves them out of its offsets, and some count a space in.
    while end < len(passage) and unicodedata.category(passage[end])[0] == "M":
        end += 1
    text = passage[start:end].strip()
    start = passage.index(text, start)
    return Answer(text, start, start + len(text), score) if text else Answer("", 0, 0, score)

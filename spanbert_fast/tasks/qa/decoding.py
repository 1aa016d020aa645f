"""From the logits of a question's windows to a slice of its passage."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.tasks.qa.encoding import Window

_TOP = 20


@dataclass(frozen=True)
class Answer:
    text: str
    """`passage[start:end]`. It is empty, with both offsets 0, if there is no answer."""
    start: int
    end: int
    score: float
    """From 0 to 1: the probability of the start times that of the end, in the answer's window.

    Answers are ranked by their logits, so one from another window may follow with a higher score.
    """

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Candidates:
    """A question's best spans, before the model decides whether to answer at all."""

    spans: list[Answer]
    """The best first. A passage with no text has none."""
    no_answer: Answer
    no_answer_lead: float
    """By how much the logits of "no answer" pass the best span's."""

    def answers(self, null_threshold: float | None) -> list[Answer]:
        """The best first. "No answer" is among them only where it comes first."""
        abstains = not self.spans or (null_threshold is not None and self.no_answer_lead > null_threshold)
        return [self.no_answer, *self.spans] if abstains else self.spans


def decode(
    passage: str, windows: Sequence[Window], logits: Sequence[NDArray[np.floating]], longest: int, top_k: int = 1
) -> Candidates:
    """`logits` has a [tokens, 2] array of starts and ends for each window. Spans are ranked by the sum of the two."""
    ranked: list[tuple[float, Answer]] = []
    lowest_null, no_answer = math.inf, Answer("", 0, 0, 0.0)
    for window, logits_L2, may_start in zip(windows, logits, _has_most_context(windows), strict=True):
        logits_L2 = logits_L2.astype(np.float64)
        inside_N2, null = logits_L2[len(window.prefix) : -len(window.suffix)], logits_L2[0].sum()
        log_total = np.logaddexp(np.logaddexp.reduce(inside_N2), logits_L2[0]).sum()
        if null < lowest_null:
            lowest_null, no_answer = null, Answer("", 0, 0, math.exp(null - log_total))
        offsets = window.passage.offsets[window.first :]
        for logit, first, last in _best_spans(inside_N2, may_start, longest, top_k):
            score = math.exp(logit - log_total)
            ranked.append((logit, _slice(passage, int(offsets[first, 0]), int(offsets[last, 1]), score)))
    ranked.sort(key=lambda pair: -pair[0])
    distinct: dict[tuple[int, int], Answer] = {}  # Several tokens may share a character.
    for _, span in ranked:
        distinct.setdefault((span.start, span.end), span)
    lead = float(lowest_null - ranked[0][0]) if ranked else math.inf
    return Candidates(list(distinct.values())[:top_k], no_answer, lead)


def _best_spans(
    logits_N2: NDArray[np.float64], may_start: NDArray[np.bool_], longest: int, count: int
) -> Iterator[tuple[float, int, int]]:
    """Each one's sum of logits, first token and last token, from among the best starts and the best ends."""
    allowed = may_start.nonzero()[0]
    starts, ends = allowed[_top(logits_N2[allowed, 0])], _top(logits_N2[:, 1])
    lengths = ends - starts[:, None]
    start_ranks, end_ranks = ((lengths >= 0) & (lengths < longest)).nonzero()
    # If no end fits any start, a start is its own end.
    firsts, lasts = (starts[start_ranks], ends[end_ranks]) if len(start_ranks) else (starts, starts)
    sums = logits_N2[firsts, 0] + logits_N2[lasts, 1]
    return ((sums[pair], firsts[pair], lasts[pair]) for pair in np.argsort(-sums, kind="stable")[:count])


def _top(values: NDArray[np.float64]) -> NDArray[np.intp]:
    return np.argsort(-values, kind="stable")[:_TOP]


def _has_most_context(windows: Sequence[Window]) -> list[NDArray[np.bool_]]:
    """For each window's tokens, whether it is the window that shows the most on their shorter side."""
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

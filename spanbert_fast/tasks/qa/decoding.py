"""From the logits of a question's windows to slices of its passages."""

import heapq
import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.documents.splitting import sentence_near
from spanbert_fast.tasks.qa.encoding import Window

_TOP = 20
_LARGEST_LEAD = 700  # Its exponential is still finite.


@dataclass(frozen=True)
class Answer:
    text: str
    """`passage[start:end]`. It is empty, with both offsets 0, if there is no answer."""
    start: int
    end: int
    score: float
    """From 0 to 1: its probability among the spans of all the windows that were read for the question."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class RankedAnswer(Answer):
    """One of the best answers in several texts."""

    text_index: int | None
    """Which of the texts it is in, from 0. None if there is no answer."""
    sentence: str
    sentence_start: int


@dataclass(frozen=True)
class Candidates:
    """A question's best spans, before the model decides whether to answer at all."""

    spans: list[Answer]
    """The best first. A passage with no text has none."""
    no_answer: Answer
    no_answer_lead: float
    """By how much the logits of "no answer" pass the best span's."""

    def answers(self, null_threshold: float | None) -> list[Answer]:
        """In the order of their scores. "No answer" is among them only where it comes first."""
        if not self.spans:
            return [self.no_answer]
        if null_threshold is None or self.no_answer_lead <= null_threshold:
            return self.spans
        if null_threshold >= 0:
            return [self.no_answer, *self.spans]
        # A threshold below 0 is so much more belief in "no answer", which its score must show to come first.
        best = self.spans[0].score
        total = 1 - self.no_answer.score + best * math.exp(min(self.no_answer_lead - null_threshold, _LARGEST_LEAD))
        spans = [replace(span, score=span.score / max(1, total)) for span in self.spans]
        return [replace(self.no_answer, score=1 - (1 - self.no_answer.score) / max(1, total)), *spans]


class Reading(NamedTuple):
    """What a model made of some windows of one passage."""

    passage: str
    windows: Sequence[Window]
    """In the passage's order."""
    logits: Sequence[NDArray[np.floating]]
    """For each window, [tokens, 2]: of starts and of ends."""
    text_index: int = 0


def decode(
    passage: str, windows: Sequence[Window], logits: Sequence[NDArray[np.floating]], longest: int, top_k: int = 1
) -> Candidates:
    """The best spans of one passage. They may overlap."""
    ranking = _Ranking([Reading(passage, windows, logits)], longest, _TOP)
    distinct: dict[tuple[int, int], Answer] = {}  # Several tokens may share a character.
    for _, span in ranking.spans():
        distinct.setdefault((span.start, span.end), span)
        if len(distinct) == top_k:
            break
    return Candidates(list(distinct.values()), Answer("", 0, 0, ranking.no_answer_score), ranking.no_answer_lead)


def decode_best(readings: Sequence[Reading], longest: int, count: int) -> Candidates:
    """The best spans of several passages, as `RankedAnswer`s. None overlaps a better one."""
    ranking = _Ranking(readings, longest, _TOP * count)
    best: list[Answer] = []
    taken: dict[int, list[Answer]] = defaultdict(list)
    for reading, span in ranking.spans():
        others = taken[reading.text_index]
        if span.text and not any(span.start < other.end and other.start < span.end for other in others):
            others.append(span)
            first, last = sentence_near(reading.passage, span.start, span.end)
            best.append(
                RankedAnswer(
                    **asdict(span),
                    text_index=reading.text_index,
                    sentence=reading.passage[first:last],
                    sentence_start=first,
                )
            )
            if len(best) == count:
                break
    return Candidates(best, RankedAnswer("", 0, 0, ranking.no_answer_score, None, "", 0), ranking.no_answer_lead)


class _Ranking:
    """Spans are ranked by the sum of their two logits, and share one softmax (Clark and Gardner 2018).

    A span counts once, in the window that shows the most around its start. "No answer" counts once too, in the window
    that believes in it least: a window far from the answer is right to be sure that it has none.
    """

    def __init__(self, readings: Sequence[Reading], longest: int, top: int) -> None:
        self._pairs: list[Iterator[tuple[float, Reading, int, int]]] = []
        totals, nulls, best = [], [], -math.inf
        for reading in readings:
            owned = _has_most_context(reading.windows)
            for window, logits_L2, may_start in zip(reading.windows, reading.logits, owned, strict=True):
                inside_N2 = logits_L2[len(window.prefix) : -len(window.suffix)].astype(np.float64)
                totals.append([np.logaddexp.reduce(inside_N2[may_start, 0]), np.logaddexp.reduce(inside_N2[:, 1])])
                nulls.append(logits_L2[0].astype(np.float64))
                sums, firsts, lasts = _best_spans(inside_N2, may_start, longest, top)
                starts, ends = window.passage.offsets[window.first :][[firsts, lasts], [[0], [1]]]
                self._pairs.append(zip(sums, repeat(reading), starts, ends))
                best = sums.max(initial=best)
        self._log_total, self.no_answer_score, self.no_answer_lead = 0.0, 0.0, math.inf
        if nulls:
            totals_W2: NDArray[np.float64] = np.array(totals)
            null_W = np.sum(nulls, 1)
            lowest = null_W.argmin()
            totals_W2[lowest] = np.logaddexp(totals_W2[lowest], nulls[lowest])
            self._log_total = np.logaddexp.reduce(totals_W2.sum(1))
            self.no_answer_score = math.exp(null_W[lowest] - self._log_total)
            self.no_answer_lead = float(null_W[lowest] - best)

    def spans(self) -> Iterator[tuple[Reading, Answer]]:
        """The best first. It can be gone through once."""
        for logit, reading, start, end in heapq.merge(*self._pairs, key=lambda pair: -pair[0]):
            yield reading, _slice(reading.passage, int(start), int(end), math.exp(logit - self._log_total))


def _best_spans(
    logits_N2: NDArray[np.float64], may_start: NDArray[np.bool_], longest: int, top: int
) -> tuple[NDArray[np.float64], NDArray[np.intp], NDArray[np.intp]]:
    """Their sums of logits, first tokens and last tokens, from among the `top` starts and ends. The best first."""
    allowed = may_start.nonzero()[0]
    starts, ends = allowed[_descending(logits_N2[allowed, 0])[:top]], _descending(logits_N2[:, 1])[:top]
    lengths = ends - starts[:, None]
    start_ranks, end_ranks = ((lengths >= 0) & (lengths < longest)).nonzero()
    # If no end fits any start, a start is its own end.
    firsts, lasts = (starts[start_ranks], ends[end_ranks]) if len(start_ranks) else (starts, starts)
    sums = logits_N2[firsts, 0] + logits_N2[lasts, 1]
    order = _descending(sums)
    return sums[order], firsts[order], lasts[order]


def _descending(values: NDArray[np.float64]) -> NDArray[np.intp]:
    return np.argsort(-values, kind="stable")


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

"""Finding each training answer in its windows. Its offsets may be counted in another way, or be wrong."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from spanbert_fast.data import offsets
from spanbert_fast.data.offsets import Span
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import Tally
from spanbert_fast.tasks.qa.encoding import Window, WindowCutter
from spanbert_fast.tasks.qa.reading import Mark, Question

# What is wrong with an answer, and what is done about it.
_ABSENT = "left out: the answer is empty, or is not in the passage"
_DIFFERS = "the answer's text differs from the passage's at its offsets; the passage's is used"
_MOVED = "the answer is not at its offset; its nearest occurrence as whole words is used"
_NO_OFFSET = "the answer has no answer_start, so its first occurrence as whole words is used"
_AMBIGUOUS = "left out: the answer is not at its offset, and the passage has it more than once"
_CONTRARY = "left out: it is marked is_impossible, and yet has an answer"
_UNLABELLED = "left out: the answers are missing or cannot be read"
_EMPTY = "left out: the passage is empty"
_UNSEEN = "left out: no window holds the whole answer (a larger --seq-len or a smaller --window-step may help)"
_SLIP = 3  # An offset that is wrong by at most so many characters still tells which occurrence is meant.


class Located(NamedTuple):
    span: Span | None
    fault: str | None


def windows_and_targets(
    questions: Sequence[Question], cutter: WindowCutter, corrects: bool = True
) -> tuple[list[Window], list[tuple[int, int]]]:
    """A target is the places of the answer's first and last token, or of [CLS] in a window that lacks some of it."""
    all_windows: list[Window] = []
    all_targets: list[tuple[int, int]] = []
    with Tally("training question") as faults:
        found = zip(questions, cutter(questions), locate_all(questions, corrects), strict=True)
        for question, windows, located in found:
            targets, fault = _targets(question, windows, located)
            if fault:
                faults.add(fault, question.place, question.id)
            if targets:
                all_windows += windows
                all_targets += targets
            if targets and located.span and offsets.cuts_a_word(question.passage, located.span):
                faults.add(offsets.CUTS_A_WORD, question.place, question.id)
        cutter.count_cut_questions(questions, faults)
    if not any(first for first, _ in all_targets):
        raise InputError(
            f"{questions[0].place}: neither this nor any other training question has an answer that can be found "
            "in its passage. Give --train a labelled file."
        )
    return all_windows, all_targets


def _targets(question: Question, windows: list[Window], located: Located) -> tuple[list[tuple[int, int]], str | None]:
    if question.answers is None or not windows:
        return [], _UNLABELLED if windows else _EMPTY
    if not question.answers:
        return [(0, 0)] * len(windows), None
    span, fault = located
    if span is None:
        return [], fault
    starts, ends = windows[0].passage.offsets.T
    covered = ((starts < span[1]) & (ends > span[0])).nonzero()[0]
    if not len(covered):
        return [], _ABSENT
    first, last, targets = int(covered[0]), int(covered[-1]), []
    for window in windows:
        shift = len(window.prefix) - window.first
        targets.append((first + shift, last + shift) if window.first <= first and last < window.end else (0, 0))
    return (targets, fault) if any(first for first, _ in targets) else ([], _UNSEEN)


def locate_all(questions: Sequence[Question], corrects: bool = True) -> list[Located]:
    """For each, the characters of the first answer that can be found, and its fault if it has one."""
    if not corrects:
        return [_locate(question, corrects) for question in questions]
    ways_of = lru_cache(1)(offsets.ways_of_counting)  # A passage's questions come together.
    fits = []
    for question in questions:
        mark = next((mark for mark in question.marks if mark.text.strip()), Mark("", None))
        starts = {} if mark.start is None else {way: at(mark.start) for way, at in ways_of(question.passage).items()}
        fits.append({
            way: (start, start + len(mark.text))
            for way, start in starts.items()
            if start >= 0 and question.passage.startswith(mark.text, start)
        })  # fmt: skip
    located = []
    for question, spans, (way, is_in_doubt) in zip(questions, fits, offsets.choose_ways(fits, True), strict=True):
        if is_in_doubt:
            located.append(Located(None, f"left out: {offsets.IN_DOUBT}"))
        elif way in (None, offsets.OURS):
            located.append(_locate(question, corrects))
        else:
            located.append(Located(spans[way], offsets.recounted(way)))
    return located


def _locate(question: Question, corrects: bool) -> Located:
    passage, fault = question.passage, _ABSENT if question.marks else _CONTRARY
    for text, start, end in question.marks:
        if start is not None and end is not None and 0 <= start < end <= len(passage):
            return Located((start, end), None if passage[start:end] == text else _DIFFERS)
        if not text.strip():
            continue
        if start is not None and passage.startswith(text, start):
            return Located((start, start + len(text)), None)
        loosely = re.compile(r"\s*".join(map(re.escape, "".join(text.split()))), re.IGNORECASE)
        if start is not None and (match := loosely.match(passage, start)):
            return Located(match.span(), _DIFFERS)
        for pattern in (re.compile(re.escape(text.strip())), loosely):
            spans = [
                match.span() for match in pattern.finditer(passage) if not offsets.cuts_a_word(passage, match.span())
            ]
            near = spans[:1] if start is None else [span for span in spans if abs(span[0] - start) <= _SLIP] or spans
            if spans and not corrects:
                return Located(min(spans, key=lambda span: abs(span[0] - (start or 0))), _MOVED)
            if len(near) == 1:
                return Located(near[0], _NO_OFFSET if start is None else _MOVED)
            if near:
                fault = _AMBIGUOUS
                break
    return Located(None, fault)

"""Finding each training answer in its passage, whose offsets may be counted in another way, or be wrong."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from spanbert_fast.data import offsets
from spanbert_fast.data.offsets import Span
from spanbert_fast.tasks.corrections import corrections_are_on
from spanbert_fast.tasks.qa.reading import Mark, Question

# What is wrong with an answer, and what is done about it.
ABSENT = "left out: the answer is empty, or is not in the passage"
_DIFFERS = "the answer's text differs from the passage's at its offsets; the passage's is used"
_MOVED = "the answer is not at its offset, or has none; its nearest occurrence as whole words is used"
_AMBIGUOUS = "left out: the answer is not at its offset, and the passage has it more than once"
_CONTRARY = "left out: it is marked is_impossible, and yet has an answer"
_SLIP = 3  # An offset that is wrong by at most so many characters still tells which occurrence is meant.


class Located(NamedTuple):
    span: Span | None
    fault: str | None


def locate_all(questions: Sequence[Question]) -> list[Located]:
    """For each, the characters of the first answer that can be found, and its fault if it has one."""
    if not corrections_are_on():
        return list(map(_locate, questions))
    ways_of = lru_cache(1)(offsets.ways_of_counting)  # A passage's questions come together.
    readings = []
    for question in questions:
        mark = next((mark for mark in question.marks if mark.text.strip()), Mark("", None))
        starts = {} if mark.start is None else {way: at(mark.start) for way, at in ways_of(question.passage).items()}
        readings.append({
            way: (start, start + len(mark.text))
            for way, start in starts.items()
            if start >= 0 and question.passage.startswith(mark.text, start)
        })  # fmt: skip
    located = []
    for question, own, (way, is_in_doubt) in zip(questions, readings, offsets.choose_ways(readings, True), strict=True):
        if is_in_doubt:
            located.append(Located(None, f"left out: {offsets.IN_DOUBT}"))
        elif way in (None, offsets.OURS):
            located.append(_locate(question))
        else:
            located.append(Located(own[way], offsets.recounted(way)))
    return located


def _locate(question: Question) -> Located:
    passage, fault = question.passage, ABSENT if question.marks else _CONTRARY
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
            if spans and not corrections_are_on():
                return Located(min(spans, key=lambda span: abs(span[0] - (start or 0))), _MOVED)
            if len(near) == 1:
                return Located(near[0], _MOVED)
            if near:
                fault = _AMBIGUOUS
                break
    return Located(None, fault)

"""Finding each training answer in its windows. Its offsets may be counted in another way, or be wrong."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from spanbert_fast.documents import offsets
from spanbert_fast.documents.offsets import Span
from spanbert_fast.formats.questions import GivenAnswer, Question
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.tasks.qa.encoding import Window, WindowCutter

# What is wrong with an answer, and what is done about it.
_ABSENT = "left out: the answer is empty, or is not in the passage"
_DIFFERS = "the answer's text differs from the passage's at its offsets; the passage's is used"
_MOVED = "the answer is not at its offset; its nearest occurrence as whole words is used"
_NO_OFFSET = "the answer has no answer_start, so any of its occurrences as whole words counts"
_AMBIGUOUS = "left out: the answer is not at its offset, and the passage has it more than once"
_CONTRARY = "left out: it is marked is_impossible, and yet has an answer"
_UNLABELLED = "left out: the answers are missing or cannot be read"
_EMPTY = "left out: the passage is empty"
_UNSEEN = "left out: no window holds the whole answer (a larger --seq-len or a smaller --window-step may help)"
_SLIP = 3  # An offset that is wrong by at most so many characters still tells which occurrence is meant.
_MOST_OCCURRENCES, _NO_LABEL = 16, -1  # In one window.


class Located(NamedTuple):
    spans: Sequence[Span]
    """Any of them is right."""
    problem: str | None


def realigned(questions: Sequence[Question], file: str, report: DataReport | None) -> list[Question]:
    """Those of one file, with their offsets counted as ours are."""
    given = [[offsets.GivenSpan(mark.start or 0, None, mark.text) for mark in q.marks] for q in questions]
    voting = (
        (q.passage, [span for span, mark in zip(spans, q.marks, strict=True) if mark.start is not None][:1])
        for q, spans in zip(questions, given, strict=True)
    )
    with noting("file", report) as note:
        convention = offsets.convention_of(voting, file, note)
    if convention == offsets.OURS:
        return list(questions)

    def moved(question: Question, spans: Sequence[offsets.GivenSpan]) -> Question:
        found = zip(question.marks, offsets.realigned(question.passage, spans, convention), strict=True)
        marks = (
            mark if mark.start is None or start < 0 else GivenAnswer(mark.text, start) for mark, (start, _) in found
        )
        return replace(question, marks=tuple(marks))

    return list(map(moved, questions, given))


def windows_and_targets(
    questions: Sequence[Question], cutter: WindowCutter, report: DataReport | None = None
) -> tuple[list[Window], list[tuple[int, ...]]]:
    """A target is the positions of the answer's first and last token, or of [CLS] in a window that lacks some of it.

    If any of several occurrences counts, it has those of each. All targets are padded to one length.
    """
    all_windows: list[Window] = []
    all_targets: list[tuple[int, ...]] = []
    with noting("training question", report) as note:
        for question, windows in zip(questions, cutter(questions), strict=True):
            located = locate(question)
            targets, problem = _targets(question, windows, located)
            if problem:
                note(problem, question.place, question.id, lost="" if targets else "example")
            if targets:
                all_windows += windows
                all_targets += targets
            if targets and located.spans and offsets.cuts_a_word(question.passage, located.spans[0]):
                note(offsets.CUTS_A_WORD, question.place, question.id)
        cutter.count_cut_questions(questions, note)
    width = max(map(len, all_targets), default=0)
    return all_windows, [target + (_NO_LABEL,) * (width - len(target)) for target in all_targets]


def _targets(question: Question, windows: list[Window], located: Located) -> tuple[list[tuple[int, ...]], str | None]:
    if question.answers is None or not windows:
        return [], _UNLABELLED if windows else _EMPTY
    if not question.answers:
        return [(0, 0)] * len(windows), None
    if not located.spans:
        return [], located.problem
    starts, ends = windows[0].passage.offsets.T
    covered = (((starts < end) & (ends > start)).nonzero()[0] for start, end in located.spans)
    occurrences = [(int(tokens[0]), int(tokens[-1])) for tokens in covered if len(tokens)]
    if not occurrences:
        return [], _ABSENT
    targets = []
    for window in windows:
        inside = [(first, last) for first, last in occurrences if window.first <= first and last < window.end]
        shift = len(window.prefix) - window.first
        targets.append(tuple(index + shift for pair in inside[:_MOST_OCCURRENCES] for index in pair) or (0, 0))
    return (targets, located.problem) if any(map(any, targets)) else ([], _UNSEEN)


def locate(question: Question) -> Located:
    """The characters of the first answer that can be found, and its error if it has one."""
    passage, problem = question.passage, _ABSENT if question.marks else _CONTRARY
    for text, start, end in question.marks:
        if start is not None and end is not None and 0 <= start < end <= len(passage):
            return Located([(start, end)], None if passage[start:end] == text else _DIFFERS)
        if not text.strip():
            continue
        if start is not None and passage.startswith(text, start):
            return Located([(start, start + len(text))], None)
        loosely = re.compile(r"\s*".join(map(re.escape, "".join(text.split()))), re.IGNORECASE)
        if start is not None and (match := loosely.match(passage, start)):
            return Located([match.span()], _DIFFERS)
        for pattern in (re.compile(re.escape(text.strip())), loosely):
            spans = [
                match.span() for match in pattern.finditer(passage) if not offsets.cuts_a_word(passage, match.span())
            ]
            if spans and start is None:
                return Located(spans, _NO_OFFSET)
            near = [span for span in spans if abs(span[0] - (start or 0)) <= _SLIP] or spans
            if len(near) == 1:
                return Located(near, _MOVED)
            if near:
                problem = _AMBIGUOUS
                break
    return Located([], problem)

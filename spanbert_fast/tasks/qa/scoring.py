"""Exact match and F1, as the official SQuAD evaluations define them."""

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Any

from spanbert_fast.documents.characters import UNSPACED
from spanbert_fast.documents.comparison import Compared, Scored
from spanbert_fast.documents.document import Document, MarkedAnswer
from spanbert_fast.documents.names import as_name
from spanbert_fast.formats.folders import files_in
from spanbert_fast.formats.questions import Question, read_questions, require_answers
from spanbert_fast.formats.registry import RECORD_INPUTS
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import open_input
from spanbert_fast.io.messages import counted, warn
from spanbert_fast.io.sources import Source, file_name, sources_of
from spanbert_fast.tasks.ids import by_id, matched_by_file
from spanbert_fast.tasks.labels import probabilities_in
from spanbert_fast.tasks.qa.config import F1Unit, QaScoreConfig

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SHAPE = 'Predictions are one object of ids and answers, or JSON Lines such as {"id": "1", "answer": "Ann"}.'


@dataclass(frozen=True)
class _Given:
    id: str
    text: str
    place: str
    question: str | None = None
    start: int | None = None
    score: float | None = None


def score_files(config: QaScoreConfig) -> Scored:
    gold, predicted = (files_in(sources_of(names), RECORD_INPUTS) for names in (config.gold, config.pred))
    questions, given = matched_by_file(
        [(file_name(source), question) for source in gold for question in read_questions(source)],
        [answer for source in predicted for answer in _read_predictions(source)],
        lambda item: item.question if isinstance(item, _Given) else item.text,
    )
    require_answers(questions)
    known, answers = by_id(questions), dict[str, str]()
    for answer in given:
        if answer.start is not None and answer.id in known and answer.text not in known[answer.id].passage:
            raise InputError(
                f"{answer.place}: its answer is not in the passage of the gold question with its id, {answer.id!r}. "
                "Give --pred the predictions for this --gold, with its questions in the same order."
            )
        if answers.setdefault(answer.id, answer.text) != answer.text:
            raise InputError(f"{answer.place}: {answer.id!r} has two different answers. {_SHAPE}")
    missing, extra = len(known.keys() - answers.keys()), len(answers.keys() - known.keys())
    if missing == len(questions):
        raise InputError(
            f"{predicted[0]}: it has none of the ids of {gold[0]}, such as {questions[0].id!r}. Check both files."
        )
    if missing or extra:
        warn(f"{counted(missing, 'question')} with no prediction, scored 0; {extra:,} unknown ids, ignored.")
    metrics = score(questions, [answers.get(question.id) for question in questions], config.f1_unit)
    return Scored(metrics, "answers", _compared(questions, given, unit_for(questions, config.f1_unit)))


def _compared(questions: Sequence[Question], given: Sequence[_Given], unit: F1Unit) -> Iterator[Compared]:
    """Of the right answers, the one that is most like the prediction. An exact match takes that one's form."""
    answers, is_v2 = {answer.id: answer for answer in given}, any(not question.answers for question in questions)
    for question in questions:
        if not (answer := answers.get(question.id)):
            right = (question.answers or ["(no answer)"])[0]
            yield Compared(_answered(question, right, None, None), _answered(question, "", None, None))
            continue
        matches = {
            text: _compare(replace(question, answers=(text,)), answer.text, unit, is_v2)
            for text in question.answers or ()
        }
        right = max(matches, key=matches.__getitem__, default="")
        start = next((mark.start for mark in question.marks if mark.text == right), None)
        gold = _answered(question, right, start, None)
        is_exact = _compare(question, answer.text, unit, is_v2)[0]
        yield Compared(gold, gold if is_exact else _answered(question, answer.text, answer.start, answer.score))


def _answered(question: Question, text: str, start: Any, score: float | None) -> Document:
    """An answer that is not at its `start` is taken to be where it first stands."""
    if not (isinstance(start, int) and start >= 0 and question.passage.startswith(text, start)):
        start = question.passage.find(text)
    start, end = (start, start + len(text)) if text and start >= 0 else (None, None)
    answers = [MarkedAnswer(question.text, start, end, text, score)]
    return Document(id=question.id, text=question.passage, answers=answers, place=question.place)


def unit_for(questions: Sequence[Question], unit: F1Unit) -> F1Unit:
    if unit != "auto":
        return unit
    unspaced = sum(bool(UNSPACED.search(question.text + "".join(question.answers or ()))) for question in questions)
    return "characters" if 2 * unspaced > len(questions) else "words"


def score(questions: Sequence[Question], answers: Sequence[str | None], unit: F1Unit) -> dict[str, Any]:
    """In percent. If any question has no answer, the rules and the further metrics are those of SQuAD 2.0."""
    is_v2, unit = any(not question.answers for question in questions), unit_for(questions, unit)
    scores = [_compare(question, answer, unit, is_v2) for question, answer in zip(questions, answers, strict=True)]

    def means(chosen: list[tuple[float, float]], *names: str) -> dict[str, Any]:
        values = [100 * sum(column) / len(chosen) for column in zip(*chosen, strict=True)]
        return dict(zip(names, [*values, len(chosen)], strict=True)) if chosen else {}

    metrics = means(scores, "exact_match", "f1", "total")
    if is_v2:
        metrics["exact"] = metrics["exact_match"]
        for name, wanted in (("HasAns", True), ("NoAns", False)):
            chosen = [
                pair for pair, question in zip(scores, questions, strict=True) if bool(question.answers) == wanted
            ]
            metrics |= means(chosen, f"{name}_exact", f"{name}_f1", f"{name}_total")
    return metrics


def best_threshold(questions: Sequence[Question], spans: Sequence[str], leads: Sequence[float], unit: F1Unit) -> float:
    """The one that gives the highest F1 if a question is left unanswered when "no answer" leads its span by more."""
    gains: dict[float, float] = {}
    unit = unit_for(questions, unit)
    for question, span, lead in zip(questions, spans, leads, strict=True):
        if math.isfinite(lead):
            gain = _compare(question, span, unit, True)[1] - _compare(question, "", unit, True)[1]
            gains[lead] = gains.get(lead, 0) + gain
    ordered = sorted(gains)
    if not ordered:
        return 0.0
    threshold, total, best = ordered[0] - 1, 0.0, 0.0
    for lead, following in zip(ordered, [*ordered[1:], ordered[-1] + 2], strict=True):
        total += gains[lead]
        if total > best:
            threshold, best = (lead + following) / 2, total
    return threshold


def _compare(question: Question, answer: str | None, unit: F1Unit, is_v2: bool) -> tuple[float, float]:
    if answer is None:
        return 0.0, 0.0
    found, golds = _units(answer, unit), [_units(gold, unit) for gold in question.answers or ()]
    if is_v2:
        golds = [gold for gold in golds if gold] or [[]]

    def f1(gold: list[str]) -> float:
        if is_v2 and not (gold and found):
            return float(gold == found)
        if unit == "characters":  # As in CMRC's scorer, only the longest run that both have counts.
            common = SequenceMatcher(None, gold, found, autojunk=False).find_longest_match().size
        else:
            common = (Counter(gold) & Counter(found)).total()
        return 2 * common / max(1, len(gold) + len(found))

    return float(found in golds), max(map(f1, golds))


def _units(text: str, unit: F1Unit) -> list[str]:
    text = text.lower().translate(_NO_PUNCTUATION)
    if unit == "characters":  # Each character of a script with no spaces is a unit, and other scripts keep their words.
        text = UNSPACED.sub(r" \g<0> ", "".join(c for c in text if unicodedata.category(c)[0] != "P"))
    return re.sub(r"\b(a|an|the)\b", " ", text).split()


def _read_predictions(source: Source) -> Iterator[tuple[str | None, _Given]]:
    """Each with the file that it says it is for."""
    with open_input(source, _SHAPE) as file:
        for location, record in file.records(_SHAPE):
            match record:
                case {"answer": _, "rank": int(rank)} if rank > 1:  # Of a ranked list, the first is the answer.
                    continue
                case {"id": name, "answer": answer} | {"id": name, "prediction_text": answer}:
                    origin, question, start = as_name(record.get("file")), record.get("question"), record.get("start")
                    answers, score = {str(name): answer}, probabilities_in(record).get("score")
                case _:
                    origin, question, start, answers, score = None, None, None, record, None
            for name, answer in answers.items():
                if not isinstance(answer, str):
                    raise InputError(f"{location}: the answer to {name!r} is not a text. {_SHAPE}")
                asked = question if isinstance(question, str) else None
                yield origin, _Given(name, answer, location, asked, start, score)

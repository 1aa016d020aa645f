"""Exact match and F1, as the official SQuAD evaluations define them."""

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spanbert_fast.console import counted, say
from spanbert_fast.data.pieces import HAN
from spanbert_fast.errors import InputError
from spanbert_fast.json_files import json_values
from spanbert_fast.tasks.qa.config import F1Unit
from spanbert_fast.tasks.qa.reading import Question, read_questions, require_answers, require_distinct_ids

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SHAPE = 'Predictions are one object of ids and answers, or JSON Lines such as {"id": "1", "answer": "Ann"}.'


def score_files(gold: Path, predicted: Path, unit: F1Unit) -> dict[str, Any]:
    questions, answers = read_questions(gold), _read_predictions(predicted)
    require_answers(questions)
    require_distinct_ids(questions)
    missing, extra = sum(q.id not in answers for q in questions), len(answers.keys() - {q.id for q in questions})
    if missing == len(questions):
        raise InputError(
            f"{predicted}: it has none of the ids of {gold}, such as {questions[0].id!r}. Check both files."
        )
    if missing or extra:
        say(f"warning: {counted(missing, 'question')} with no prediction, scored 0; {extra:,} unknown ids, ignored.")
    warn_of_unit(questions, unit)
    return score(questions, [answers.get(question.id) for question in questions], unit)


def warn_of_unit(questions: Sequence[Question], unit: F1Unit) -> None:
    if unit == "words" and sum(bool(HAN.search(question.text)) for question in questions) > len(questions) / 2:
        say("warning: these questions are Chinese, where F1 over words says little. Pass --f1-unit characters.")


def score(questions: Sequence[Question], answers: Sequence[str | None], unit: F1Unit) -> dict[str, Any]:
    """In percent. If any question has no answer, the rules and the further figures are those of SQuAD 2.0."""
    is_v2 = any(not question.answers for question in questions)
    scores = [_compare(question, answer, unit, is_v2) for question, answer in zip(questions, answers, strict=True)]

    def means(chosen: list[tuple[float, float]], *names: str) -> dict[str, Any]:
        values = [100 * sum(column) / len(chosen) for column in zip(*chosen, strict=True)]
        return dict(zip(names, [*values, len(chosen)], strict=True)) if chosen else {}

    figures = means(scores, "exact_match", "f1", "total")
    if is_v2:
        figures["exact"] = figures["exact_match"]
        for name, wanted in (("HasAns", True), ("NoAns", False)):
            chosen = [
                pair for pair, question in zip(scores, questions, strict=True) if bool(question.answers) == wanted
            ]
            figures |= means(chosen, f"{name}_exact", f"{name}_f1", f"{name}_total")
    return figures


def best_threshold(questions: Sequence[Question], spans: Sequence[str], leads: Sequence[float], unit: F1Unit) -> float:
    """The one that gives the highest F1 if a question is left unanswered when "no answer" leads its span by more."""
    gains: dict[float, float] = {}
    for question, span, lead in zip(questions, spans, leads, strict=True):
        if math.isfinite(lead):
            gain = _compare(question, span, unit, True)[1] - _compare(question, "", unit, True)[1]
            gains[lead] = gains.get(lead, 0) + gain
    ordered = sorted(gains)
    if not ordered:
        return 0.0
    threshold, total, best = ordered[0] - 1, 0.0, 0.0
    for lead, following in zip(ordered, [*ordered[1:], ordered[-1] + 2], strict=True):
        if (total := total + gains[lead]) > best:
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
        return 2 * (Counter(gold) & Counter(found)).total() / max(1, len(gold) + len(found))

    return float(found in golds), max(map(f1, golds))


def _units(text: str, unit: F1Unit) -> list[str]:
    text = text.lower().translate(_NO_PUNCTUATION)
    if unit == "characters":  # Each Chinese character is a unit, and other scripts keep their words.
        text = HAN.sub(r" \g<0> ", "".join(c for c in text if unicodedata.category(c)[0] != "P"))
    return re.sub(r"\b(a|an|the)\b", " ", text).split()


def _read_predictions(path: Path) -> dict[str, str]:
    answers: dict[str, str] = {}
    for place, value in json_values(path, _SHAPE):
        for row in value if isinstance(value, list) else [value]:
            match row:
                case {"id": name, "answer": answer} | {"id": name, "prediction_text": answer}:
                    pairs = [(str(name), answer)]
                case dict():
                    pairs = list(row.items())
                case _:
                    raise InputError(f"{place}: this is not an object. {_SHAPE}")
            for name, answer in pairs:
                if not isinstance(answer, str):
                    raise InputError(f"{place}: the answer to {name!r} is not a text. {_SHAPE}")
                if answers.setdefault(name, answer) != answer:
                    raise InputError(f"{place}: {name!r} has two different answers. {_SHAPE}")
    return answers

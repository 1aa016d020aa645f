"""Reading questions: SQuAD 1.1 and 2.0, MRQA, and the flat rows of Hugging Face datasets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from spanbert_fast.errors import InputError
from spanbert_fast.json_files import json_values

_SHAPE = (
    'Use SQuAD\'s or MRQA\'s format, or JSON Lines such as {"id": "1", "question": "Who?", "context": "Ann did.", '
    '"answers": {"text": ["Ann"], "answer_start": [0]}}.'
)


class Mark(NamedTuple):
    """Where the data says that an answer is. It may be wrong."""

    text: str
    start: int | None
    end: int | None = None
    """Exclusive. Only MRQA gives one."""


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    passage: str
    answers: tuple[str, ...] | None = None
    """The right answers: empty if there is none, and None if the question is not labelled."""
    marks: tuple[Mark, ...] = ()
    place: str = field(default="", repr=False, compare=False)


def read_questions(path: Path) -> list[Question]:
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name the files of questions in it.")
    questions: list[Question] = []
    passages: dict[str, str] = {}  # Flat rows repeat their passage.
    for place, value in json_values(path, _SHAPE):
        for where, record, passage in _records(value, place):
            questions.append(_question(record, passages.setdefault(passage, passage), where, len(questions) + 1))
    if not questions:
        raise InputError(f"{path}: it holds no question. {_SHAPE}")
    return questions


def require_answers(questions: Sequence[Question]) -> None:
    if unlabelled := next((question for question in questions if question.answers is None), None):
        raise InputError(f"{unlabelled.place}: the question has no answers to score against. {_SHAPE}")


def require_distinct_ids(questions: Sequence[Question]) -> None:
    seen: dict[str, Question] = {}
    for question in questions:
        if (first := seen.setdefault(question.id, question)) is not question:
            raise InputError(f"{question.place}: the id {question.id!r} is also that of {first.place}. Change one.")


def _records(value: Any, place: str) -> Iterator[tuple[str, Any, str]]:
    """Each question's place, record and passage, however deep the format puts it."""
    match value:
        case {"question": _} | {"context": _} if "qas" not in value:
            yield place, value, _field(value, "context", str, place)
        case {"qas": _}:
            passage = _field(value, "context", str, place)
            for number, record in enumerate(_field(value, "qas", list, place), start=1):
                yield f"{place}, question {number}", record, passage
        case {"paragraphs": list(items)} | {"data": list(items)} | list(items):
            kind = "paragraph" if "paragraphs" in value else "article" if isinstance(value, dict) else "item"
            for number, item in enumerate(items, start=1):
                yield from _records(item, f"{place}, {kind} {number}")
        case {"header": _}:
            pass
        case _:
            found = f"has only the fields {list(value)[:8]}" if isinstance(value, dict) else "is not an object"
            raise InputError(f"{place}: this {found}, and no question. {_SHAPE}")


def _question(record: Any, passage: str, place: str, number: int) -> Question:
    text = _field(record, "question", str, place)
    name = next((record[key] for key in ("qid", "id") if record.get(key) not in (None, "")), number)
    try:
        marks = tuple(_marks(record.get("answers") or ()))
        answers: tuple[str, ...] | None = tuple(mark.text for mark in marks)
        marks = tuple(sorted(_detected(record.get("detected_answers") or ()), key=lambda mark: mark[1:])) or marks
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{place}: its answers are not texts with whole numbers as offsets. {_SHAPE}") from None
    if record.get("is_impossible") is True:
        answers, marks = (), ()
    elif not answers and (record.get("answers") is None or record.get("is_impossible") is False):
        answers = None
    return Question(str(name), text, passage, answers, marks, place)


def _marks(answers: Any) -> Iterator[Mark]:
    if isinstance(answers, dict):  # Columns.
        texts, starts = _listed(answers["text"]), _listed(answers.get("answer_start"))
        pairs = zip(texts, starts or [None] * len(texts), strict=True)
    else:
        pairs = ((a["text"], a.get("answer_start")) if isinstance(a, dict) else (a, None) for a in _listed(answers))  # type: ignore[assignment]
    for text, start in pairs:
        if not isinstance(text, str | int | float):  # CMRC has some as numbers.
            raise TypeError
        yield Mark(str(text), None if start is None else _whole(start))


def _detected(detected: Any) -> Iterator[Mark]:
    """MRQA's spans, whose ends are inclusive. The hub's copy has them as columns."""
    if isinstance(detected, dict):
        columns = zip(detected["text"], detected["char_spans"], strict=True)
        detected = [{"text": t, "char_spans": zip(spans["start"], spans["end"], strict=True)} for t, spans in columns]
    for answer in detected:
        for first, last in answer["char_spans"]:
            yield Mark(str(answer["text"]), _whole(first), _whole(last) + 1)


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _whole(number: Any) -> int:
    if not float(number).is_integer():
        raise ValueError
    return int(float(number))


def _field(record: Any, name: str, kind: type, place: str) -> Any:
    if not isinstance(record, dict) or not isinstance(record.get(name), kind):
        raise InputError(
            f"{place}: the field {name!r} is missing, or is not a {'text' if kind is str else 'list'}. {_SHAPE}"
        )
    return record[name]

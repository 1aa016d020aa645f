"""Reading questions: SQuAD 1.1 and 2.0, MRQA, and the flat rows of Hugging Face datasets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from spanbert_fast.errors import InputError
from spanbert_fast.json_files import has_records, json_records, json_values, only_fields, text_unless_parquet
from spanbert_fast.tasks.classification.labels import as_name
from spanbert_fast.text_files import require_prose

_SHAPE = (
    'Use SQuAD\'s or MRQA\'s format, or JSON Lines or Parquet with rows such as {"id": "1", "question": "Who?", '
    '"context": "Ann did.", "answers": {"text": ["Ann"], "answer_start": [0]}}. '
    "To ask about a text file, use `spanbert-fast predict qa --question`."
)
_PASSAGES = 'With --question, give a text file, or JSON Lines or Parquet with rows such as {"id": "a", "text": "..."}.'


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
    """The right answers: empty if there is none, and None if they are missing or cannot be read."""
    marks: tuple[Mark, ...] = ()
    place: str = field(default="", repr=False, compare=False)


def read_questions(path: Path) -> list[Question]:
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name the files of questions in it.")
    questions: list[Question] = []
    passages: dict[str, str] = {}  # Flat rows repeat their passage.
    for place, value in json_values(path, _SHAPE):
        is_v1 = isinstance(value, dict) and str(value.get("version")).lstrip("v") == "1.1"
        for where, record, passage in _records(value, place):
            questions.append(_question(record, passages.setdefault(passage, passage), where, len(questions) + 1, is_v1))
    if not questions:
        raise InputError(f"{path}: it holds no question. {_SHAPE}")
    return questions


def questions_about(path: Path, texts: Sequence[str], encoding: str) -> list[Question]:
    """Each of the `texts`, asked of a text file, or of each row of a file of records."""
    content = text_unless_parquet(path, _PASSAGES, encoding, "Name the file's encoding with --encoding.")
    if not has_records(path, content):
        require_prose(path, content, _PASSAGES)
        return [Question(str(number), text, content) for number, text in enumerate(texts, start=1)]
    questions = []
    for row, (place, record) in enumerate(json_records(path, _PASSAGES, content), start=1):
        if "question" in record or any(isinstance(record.get(key), list) for key in ("qas", "data")):
            raise InputError(f"{place}: it has questions of its own. To answer those, leave --question out.")
        if not (key := next((key for key in ("text", "context", "passage") if key in record), None)):
            raise InputError(f"{place}: this {only_fields(record)}, and no text. {_PASSAGES}")
        passage = "" if record[key] is None else _field(record, key, str, place)
        name = as_name(record.get("id")) or str(row)
        for number, text in enumerate(texts, start=1):
            questions.append(Question(name + f"-{number}" * (len(texts) > 1), text, passage, place=place))
    if not questions:
        raise InputError(f"{path}: it holds no text. {_PASSAGES}")
    return questions


def require_answers(questions: Sequence[Question]) -> None:
    if unlabelled := next((question for question in questions if question.answers is None), None):
        raise InputError(f"{unlabelled.place}: the question has no readable answers to score against. {_SHAPE}")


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
            found = only_fields(value) if isinstance(value, dict) else "is not an object"
            raise InputError(f"{place}: this {found}, and no question. {_SHAPE}")


def _question(record: Any, passage: str, place: str, number: int, is_v1: bool) -> Question:
    text = _field(record, "question", str, place)
    name = next((record[key] for key in ("qid", "id") if record.get(key) not in (None, "")), number)
    given, impossible = record.get("answers"), record.get("is_impossible")
    try:
        marks = tuple(_marks(given))
        answers = tuple(mark.text for mark in marks)
        marks = tuple(sorted(_detected(record.get("detected_answers") or ()), key=lambda mark: mark[1:])) or marks
    except (KeyError, TypeError, ValueError):
        return Question(str(name), text, passage, None, (), place)
    if impossible is True:  # If it has answers all the same, they are scored, as officially, but not learned.
        return Question(str(name), text, passage, tuple(filter(None, answers)), (), place)
    is_unlabelled = not answers and (given is None or impossible is False or is_v1)
    return Question(str(name), text, passage, None if is_unlabelled else answers, marks, place)


def _marks(answers: Any) -> Iterator[Mark]:
    if isinstance(answers, dict):  # Columns.
        texts, starts = _listed(answers["text"]), _listed(answers.get("answer_start"))
        pairs = zip(texts, starts or [None] * len(texts), strict=True)
    else:
        pairs = ((a["text"], a.get("answer_start")) if isinstance(a, dict) else (a, None) for a in _listed(answers))  # type: ignore[assignment]
    for text, start in pairs:
        if not isinstance(text, str | int | float):  # CMRC has some as numbers.
            raise TypeError
        yield Mark(str(text), _offset(start))


def _detected(detected: Any) -> Iterator[Mark]:
    """MRQA's spans, whose ends are inclusive. The hub's copy has them as columns."""
    if isinstance(detected, dict):
        columns = zip(detected["text"], detected["char_spans"], strict=True)
        detected = [{"text": t, "char_spans": zip(spans["start"], spans["end"], strict=True)} for t, spans in columns]
    for answer in detected:
        for first, last in answer["char_spans"]:
            yield Mark(str(answer["text"]), int(first), int(last) + 1)


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _offset(number: Any) -> int | None:
    """Data without offsets often has -1 or NaN in their place."""
    return int(float(number)) if re.fullmatch(r"\d{1,15}(\.0*)?", str(number)) else None


def _field(record: Any, name: str, kind: type, place: str) -> Any:
    if not isinstance(record, dict) or not isinstance(record.get(name), kind):
        raise InputError(
            f"{place}: the field {name!r} is missing, or is not a {'text' if kind is str else 'list'}. {_SHAPE}"
        )
    return record[name]

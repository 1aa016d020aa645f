"""Reading questions: SQuAD 1.1 and 2.0, MRQA, the flat rows of Hugging Face datasets, and Label Studio's exports."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spanbert_fast.documents.names import as_name
from spanbert_fast.formats.flat_rows import with_flat_questions
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import open_input
from spanbert_fast.io.json_files import only_fields
from spanbert_fast.io.sources import Source

_SHAPE = (
    'Use SQuAD\'s or MRQA\'s format, or JSON Lines or Parquet with rows such as {"id": "1", "question": "Who?", '
    '"context": "Ann did.", "answers": {"text": ["Ann"], "answer_start": [0]}}. '
    "To ask about a text file, use `spanbert-fast predict qa --question`."
)
_PASSAGES = 'With --question, give a text file, or JSON Lines or Parquet with rows such as {"id": "a", "text": "..."}.'
_GIVEN = 'Give each as a pair of strings, or as {"question": "Who?", "context": "Ann did."}.'


class GivenAnswer(NamedTuple):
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
    marks: tuple[GivenAnswer, ...] = ()
    place: str = field(default="", compare=False)
    text_id: str = field(default="", compare=False)
    """Which text of its file it is about: a row's id, or else the text's number."""


def read_questions(source: Source, report: DataReport | None = None) -> Iterator[Question]:
    number = text_number = 0
    last_passage: Any = None
    with open_input(source, _SHAPE) as file:
        for location, value in with_flat_questions(file.values(_SHAPE), report):
            is_v1 = isinstance(value, dict) and str(value.get("version")).lstrip("v") == "1.1"
            for where, record, passage in _records(value, location):
                if passage != last_passage:  # Flat rows repeat their passage, which is then kept once.
                    last_passage, text_number = passage, text_number + 1
                number += 1
                yield _question(record, last_passage, where, number, str(text_number), is_v1)
    if not number:
        raise InputError(f"{source}: it holds no question. {_SHAPE}")


def questions_about(source: Source, asked: Sequence[str], encoding: str) -> Iterator[Question]:
    """Each question, asked of a text file, or of each row of a file of records."""
    with open_input(source, _PASSAGES, encoding, "Name the file's encoding with --encoding.", newline="") as file:
        if not file.has_records:
            passage = file.prose(_PASSAGES)
            for number, text in enumerate(asked, start=1):
                yield Question(str(number), text, passage, place=str(source), text_id="1")
            return
        row = 0
        for row, (location, record) in enumerate(file.records(_PASSAGES), start=1):
            if "question" in record or any(isinstance(record.get(key), list) for key in ("qas", "data")):
                raise InputError(f"{location}: it has questions of its own. To answer those, leave --question out.")
            passage, text_id = _passage_of(record, location, _PASSAGES), as_name(record.get("id")) or str(row)
            for number, text in enumerate(asked, start=1):
                name = f"{text_id}-{number}" if len(asked) > 1 else text_id
                yield Question(name, text, passage, place=location, text_id=text_id)
    if not row:
        raise InputError(f"{source}: it holds no text. {_PASSAGES}")


def read_passages(source: Source, report: DataReport) -> Iterator[Question]:
    """Texts of any size, with their questions if the file has any. A passage with none has an empty one."""
    shape = 'Give text files, rows such as {"text": "..."}, or questions as SQuAD, MRQA or flat rows.'
    with open_input(source, shape) as file:
        if not file.has_records:
            yield from (Question("", "", text, place=str(source)) for text in file.prose_in_parts(shape))
            return
        for location, value in with_flat_questions(file.values(shape), report):
            if isinstance(value, dict) and not value.keys() & {"question", "qas", "paragraphs", "data", "header"}:
                yield Question("", "", _passage_of(value, location, shape), place=location)
            else:
                for where, record, passage in _records(value, location):
                    yield Question("", _field(record, "question", str, where), passage, place=where)


def as_question(item: Any, location: str) -> Question:
    """What a program gives to a predictor."""
    match item:
        case Question():
            return item
        case [str(text), str(passage)]:
            return Question("", text, passage, place=location)
        case {"question": str(text)}:
            return Question(as_name(item.get("id")) or "", text, _passage_of(item, location, _GIVEN), place=location)
    raise InputError(f"{location}: this is not a question with its passage. {_GIVEN}")


def _passage_of(record: dict[str, Any], location: str, shape: str) -> str:
    # Beside a question, its `context` is the passage, whatever else the row has.
    for key in ("context", "passage", "text") if "question" in record else ("text", "context", "passage"):
        if key in record:
            return "" if record[key] is None else _field(record, key, str, location)
    raise InputError(f"{location}: this {only_fields(record)}, and no text. {shape}")


def require_answers(questions: Sequence[Question]) -> None:
    for question in questions:
        if question.answers is None:
            raise InputError(f"{question.place}: the question has no readable answers to score against. {_SHAPE}")


def _records(value: Any, location: str) -> Iterator[tuple[str, Any, str]]:
    """Each question's place, record and passage, however deep the format puts it."""
    match value:
        case {"question": _} | {"context": _} if "qas" not in value:
            yield location, value, _field(value, "context", str, location)
        case {"qas": _}:
            passage = _field(value, "context", str, location)
            for number, record in enumerate(_field(value, "qas", list, location), start=1):
                yield f"{location}, question {number}", record, passage
        case {"paragraphs": list(items)} | {"data": list(items)} | list(items):
            kind = "item"
            if isinstance(value, dict):
                kind = "paragraph" if "paragraphs" in value else "article"
            for number, item in enumerate(items, start=1):
                yield from _records(item, f"{location}, {kind} {number}")
        case {"header": _}:
            pass
        case _:
            found = only_fields(value) if isinstance(value, dict) else "is not an object"
            raise InputError(f"{location}: this {found}, and no question. {_SHAPE}")


def _question(record: Any, passage: str, location: str, number: int, text_id: str, is_v1: bool) -> Question:
    text = _field(record, "question", str, location)
    name = next((record[key] for key in ("qid", "id") if record.get(key) not in (None, "")), number)
    given, impossible = record.get("answers"), record.get("is_impossible")
    try:
        marks = tuple(_marks(given))
        answers = tuple(mark.text for mark in marks)
        marks = tuple(sorted(_detected(record.get("detected_answers") or ()), key=lambda mark: mark[1:])) or marks
    except (KeyError, TypeError, ValueError):
        return Question(str(name), text, passage, None, (), location, text_id)
    if impossible is True:  # If it has answers all the same, they are scored, as officially, but not learned.
        return Question(str(name), text, passage, tuple(filter(None, answers)), (), location, text_id)
    is_unlabelled = not answers and (given is None or impossible is False or is_v1)
    return Question(str(name), text, passage, None if is_unlabelled else answers, marks, location, text_id)


def _marks(answers: Any) -> Iterator[GivenAnswer]:
    if isinstance(answers, dict):  # Columns.
        texts, starts = _listed(answers["text"]), _listed(answers.get("answer_start"))
        pairs = zip(texts, starts or [None] * len(texts), strict=True)
    else:
        pairs = ((a["text"], a.get("answer_start")) if isinstance(a, dict) else (a, None) for a in _listed(answers))  # type: ignore[assignment]
    for text, start in pairs:
        if not isinstance(text, str | int | float):  # CMRC has some as numbers.
            raise TypeError
        yield GivenAnswer(str(text), _offset(start))


def _detected(detected: Any) -> Iterator[GivenAnswer]:
    """MRQA's spans, whose ends are inclusive. The hub's copy has them as columns."""
    if isinstance(detected, dict):
        columns = zip(detected["text"], detected["char_spans"], strict=True)
        detected = [{"text": t, "char_spans": zip(spans["start"], spans["end"], strict=True)} for t, spans in columns]
    for answer in detected:
        for first, last in answer["char_spans"]:
            yield GivenAnswer(str(answer["text"]), int(first), int(last) + 1)


def _listed(value: Any) -> Sequence[Any]:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def _offset(number: Any) -> int | None:
    """Data without offsets often has -1 or NaN in their place."""
    return int(float(number)) if re.fullmatch(r"\d{1,15}(\.0*)?", str(number)) else None


def _field(record: Any, name: str, kind: type, location: str) -> Any:
    if not isinstance(record, dict) or not isinstance(record.get(name), kind):
        raise InputError(
            f"{location}: the field {name!r} is missing, or is not a {'text' if kind is str else 'list'}. {_SHAPE}"
        )
    return record[name]

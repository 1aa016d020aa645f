"""Writing answers: as records, or as the official object of ids and answers."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from spanbert_fast.io.json_files import json_bytes
from spanbert_fast.io.text_files import content_suffix
from spanbert_fast.tasks.qa.decoding import Answer
from spanbert_fast.tasks.task import Predicted, file_field


def is_official(out: Path | None) -> bool:
    return out is not None and content_suffix(out) == ".json"


def record_of(predicted: Predicted, with_candidates: bool) -> dict[str, Any]:
    """Its result is a list of answers, the best first."""
    question, answers = predicted.example, predicted.result
    record = {"id": question.id, **file_field(predicted), "text_id": question.text_id, "question": question.text}
    record |= _fields_of(answers[0])
    if with_candidates:
        record["candidates"] = list(map(_fields_of, answers))
    return record


def _fields_of(answer: Answer) -> dict[str, Any]:
    return {"answer": answer.text, "start": answer.start, "end": answer.end, "score": answer.score}


def official(predictions: Iterable[Predicted]) -> Iterator[bytes]:
    yield b"{"
    for number, (_, question, answers) in enumerate(predictions):
        yield b"%s\n %s: %s" % (b"," if number else b"", json_bytes(question.id), json_bytes(answers[0].text))
    yield b"\n}\n"

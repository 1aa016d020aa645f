"""Writing answers: as JSON Lines, or as the official object of ids and answers."""

from collections.abc import Sequence
from pathlib import Path

from spanbert_fast.json_files import json_lines
from spanbert_fast.tasks.qa.decoding import Answer
from spanbert_fast.tasks.qa.reading import Question
from spanbert_fast.text_files import content_suffix


def is_official(out: Path | None) -> bool:
    return out is not None and content_suffix(out) == ".json"


def formatted(
    questions: Sequence[Question], answers: Sequence[Answer], official: bool, shows_questions: bool = False
) -> bytes:
    pairs = zip(questions, answers, strict=True)
    if official:
        return json_lines([{question.id: answer.text for question, answer in pairs}], indent=1)
    return json_lines(
        {"id": q.id}
        | ({"question": q.text} if shows_questions else {})
        | {"answer": a.text, "start": a.start, "end": a.end, "score": a.score}
        for q, a in pairs
    )

"""Writing answers: as JSON Lines, or as the official object of ids and answers."""

import json
from collections.abc import Sequence
from pathlib import Path

from spanbert_fast.tasks.qa.decoding import Answer
from spanbert_fast.tasks.qa.reading import Question
from spanbert_fast.text_files import content_suffix


def is_official(out: Path | None) -> bool:
    return out is not None and content_suffix(out) == ".json"


def formatted(questions: Sequence[Question], answers: Sequence[Answer], official: bool) -> bytes:
    pairs = zip(questions, answers, strict=True)
    if official:
        text = json.dumps({question.id: answer.text for question, answer in pairs}, ensure_ascii=False, indent=1) + "\n"
    else:
        rows = ({"id": q.id, "answer": a.text, "start": a.start, "end": a.end, "score": a.score} for q, a in pairs)
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    # Some readers end a line at the first three. A lone surrogate comes out as its JSON escape too.
    escapes = {point: f"\\u{point:04x}" for point in (0x85, 0x2028, 0x2029)}
    return text.translate(escapes).encode(errors="backslashreplace")

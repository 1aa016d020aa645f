"""Writing relations: as records, or as SemEval's scorer takes them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from spanbert_fast.io.text_files import content_suffix
from spanbert_fast.tasks.task import Predicted, file_field


def is_official(out: Path | None) -> bool:
    return out is not None and content_suffix(out) == ".txt"


def record_of(predicted: Predicted) -> dict[str, Any]:
    _, relation, result = predicted
    return {
        "id": relation.id,
        **file_field(predicted),
        "text": relation.text,
        "subject": [relation.subject.start, relation.subject.end],
        "object": [relation.object.start, relation.object.end],
        "relation": result.label,
        "probabilities": result.probabilities,
    }


def official(predictions: Iterable[Predicted]) -> Iterator[bytes]:
    for _, relation, result in predictions:
        cells = (" ".join(cell.split()) for cell in (relation.id, result.label))
        yield "\t".join(cells).encode(errors="replace") + b"\n"

"""Writing labels and numbers: as records, as a table, or as a submission to GLUE."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from spanbert_fast.tasks.classification.glue import GlueTask
from spanbert_fast.tasks.task import Predicted, file_field

_TEXT_FIELDS = ("text", "pair")


def record_of(predicted: Predicted) -> dict[str, Any]:
    _, example, result = predicted
    record = {"id": example.id, **file_field(predicted)}
    if not example.is_whole_file:
        record |= dict(zip(_TEXT_FIELDS, example.texts, strict=False))
    record["prediction"] = result.label
    if result.probabilities:
        record["probabilities"] = result.probabilities
    return record


def table_rows(predictions: Iterable[Predicted], with_files: bool) -> Iterator[list[Any]]:
    """The header, and a row for each. Several labels are a JSON list in one cell."""
    for number, (file, example, result) in enumerate(predictions):
        row = {"id": example.id} | ({"file": file} if with_files else {})
        row |= dict(zip(_TEXT_FIELDS, [""] if example.is_whole_file else example.texts, strict=False))
        if isinstance(result.label, list):
            row["prediction"] = json.dumps(result.label, ensure_ascii=False)
        else:
            row["prediction"] = result.label
            if result.probabilities:
                row["probability"] = result.probabilities[result.label]
        if number == 0:
            yield list(row)
        yield list(row.values())


def submission(predictions: Iterable[Predicted], task: GlueTask) -> Iterator[bytes]:
    yield b"index\tprediction\n"
    for _, example, result in predictions:
        label = f"{np.clip(result.label, *task.bounds):.3f}" if task.bounds else result.label
        yield f"{example.id}\t{label}\n".encode()

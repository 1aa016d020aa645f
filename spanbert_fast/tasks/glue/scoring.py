"""GLUE's metrics, in percent, and scoring a file of predictions."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from spanbert_fast.errors import InputError
from spanbert_fast.tasks.classification.labels import by_id, require_known_ids, warn_of_strays
from spanbert_fast.tasks.glue.config import FileConfig
from spanbert_fast.tasks.glue.reading import Columns, Texts, read_examples
from spanbert_fast.tasks.glue.tables import NAME_GOLD, as_written
from spanbert_fast.text_files import content_suffix, read_text


def _accuracy(gold: Sequence[Any], predicted: Sequence[Any]) -> float:
    return fmean(one == other for one, other in zip(gold, predicted, strict=True))


def _f1s(gold: Sequence[Any], predicted: Sequence[Any]) -> dict[Any, float]:
    hits = Counter(one for one, other in zip(gold, predicted, strict=True) if one == other)
    return {label: 2 * hits[label] / count for label, count in Counter([*gold, *predicted]).items()}


def _pearson(gold: Any, predicted: Any) -> float:
    """0 where one side is constant, and so it is undefined."""
    return float(np.corrcoef(gold, predicted)[0, 1]) if np.ptp(gold) and np.ptp(predicted) else 0.0


def _ranks(values: Sequence[float]) -> Any:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[places]


_METRICS: dict[str, Callable[[Sequence[Any], Sequence[Any]], float]] = {
    "accuracy": _accuracy,
    "f1": lambda gold, predicted: _f1s(gold, predicted).get("1", 0.0),
    "macro_f1": lambda gold, predicted: math.fsum((f1s := _f1s(gold, predicted)).values()) / len(f1s),
    # For two labels, Matthews's correlation is Pearson's.
    "matthews": lambda gold, predicted: _pearson(
        *([int(label == "1") for label in side] for side in (gold, predicted))
    ),
    "pearson": _pearson,
    "spearman": lambda gold, predicted: _pearson(_ranks(gold), _ranks(predicted)),
}


def score(examples: Sequence[Texts], predicted: Sequence[Any], metrics: Sequence[str]) -> dict[str, float]:
    """Each metric, on each of several dev sets if there are several, and as `score` their mean."""
    figures, parts = {}, list(dict.fromkeys(example.part for example in examples))
    for part in parts:
        pairs = [(own.label, answer) for own, answer in zip(examples, predicted, strict=True) if own.part == part]
        for name in metrics:
            figures[name + part * (len(parts) > 1)] = 100 * _METRICS[name](*zip(*pairs, strict=True))
    return figures | {"score": fmean(figures.values())}


def score_files(gold_path: Path, predicted_path: Path, columns: Columns, config: FileConfig) -> dict[str, float]:
    gold = read_examples(gold_path, replace(columns, texts=()), config, NAME_GOLD)
    predicted = _read_predictions(predicted_path, columns)
    require_known_ids(predicted, by_id(gold))
    orders, numbered = [[own.id for own in side] for side in (gold, predicted)], list(map(str, range(len(gold))))
    if not columns.task and len(predicted) == len(gold) and orders[0] != orders[1] and numbered in orders:
        raise InputError(
            f"{predicted_path}: its ids are in another order than those of {gold_path}, and one side's are only the "
            "rows' numbers. Give `predict` and `score` the same --id-column."
        )
    answers = by_id(predicted)
    if missing := [example for example in gold if example.id not in answers]:
        raise InputError(
            f"{predicted_path}: it has no prediction for {len(missing):,} of the {len(gold):,} rows, such as "
            f"{missing[0].place}. Give `predict` the whole gold file."
        )
    if not columns.is_number:
        warn_of_strays(predicted, (columns.task and columns.task.labels) or [str(own.label) for own in gold])
    return score(gold, [answers[example.id].label for example in gold], columns.metrics)


def _read_predictions(path: Path, columns: Columns) -> list[Texts]:
    own, is_table = Columns((), "prediction", columns.is_number), content_suffix(path) in (".csv", ".tsv")
    is_submission = is_table and read_text(path).startswith("index\t")
    remedy = "Give --pred what `predict glue` wrote"
    found = read_examples(path, own, FileConfig(id_column="index" if is_submission else "id"), remedy)
    return [replace(row, id=as_written(row.id), label=as_written(row.label)) for row in found] if is_table else found

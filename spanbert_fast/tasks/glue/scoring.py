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
from spanbert_fast.json_files import JSON_SUFFIXES
from spanbert_fast.tasks.classification.labels import by_id, require_known_ids
from spanbert_fast.tasks.glue.config import FileConfig
from spanbert_fast.tasks.glue.reading import Columns, Texts, read_examples
from spanbert_fast.tasks.glue.tables import as_written
from spanbert_fast.text_files import content_suffix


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
    gold = read_examples(gold_path, replace(columns, texts=()), config)
    own_columns = Columns((), "prediction", columns.is_number)
    is_submission = columns.task and content_suffix(predicted_path) == ".tsv"
    predicted = read_examples(predicted_path, own_columns, FileConfig(id_column="index" if is_submission else "id"))
    if content_suffix(predicted_path) not in JSON_SUFFIXES:
        predicted = [replace(own, id=as_written(own.id), label=as_written(own.label)) for own in predicted]
    require_known_ids(predicted, by_id(gold))
    answers = by_id(predicted)
    if missing := [example for example in gold if example.id not in answers]:
        raise InputError(
            f"{predicted_path}: it has no prediction for {len(missing):,} of the {len(gold):,} rows, such as "
            f"{missing[0].place}. Give `predict` the whole gold file."
        )
    labels = (columns.task and columns.task.labels) or {example.label for example in gold}
    strays = [] if columns.is_number else [own for own in predicted if own.label not in labels]
    # A model of a user's own may know labels that a small gold file lacks.
    if strays and (columns.task or (len(strays) == len(predicted) and len({own.label for own in strays}) > 1)):
        raise InputError(
            f"{strays[0].place}: the prediction {strays[0].label!r} is not a label of {gold_path}, such as "
            f"{gold[0].label!r}. Give --pred the predictions for this --gold; for numbers, use --number-column."
        )
    return score(gold, [answers[example.id].label for example in gold], columns.metrics)

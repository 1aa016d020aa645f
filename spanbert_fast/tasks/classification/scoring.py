"""The metrics of labels and numbers, in percent, and scoring a file of predictions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from spanbert_fast.documents.comparison import Compared, Part, Scored
from spanbert_fast.documents.document import Document
from spanbert_fast.documents.names import as_name
from spanbert_fast.formats.absent_labels import with_absent_unlabelled
from spanbert_fast.formats.folders import files_in
from spanbert_fast.formats.labelled_texts import Columns, Texts, columns_of, labels_from, read_labelled
from spanbert_fast.formats.registry import TABLE_INPUTS
from spanbert_fast.formats.table_labels import one_name
from spanbert_fast.formats.tables import TableConfig, as_written, open_table, read_columns
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import Source, can_be_read_twice, file_name, sources_of
from spanbert_fast.tasks.classification.config import with_task_of
from spanbert_fast.tasks.ids import by_id, files_side_by_side, matched_by_file, require_known_ids
from spanbert_fast.tasks.labels import (
    has_label_sets,
    labels_in,
    probabilities_in,
    spelled_alike,
    warn_of_strays,
    with_label_sets,
)


def _accuracy(gold: Sequence[Any], predicted: Sequence[Any]) -> float:
    return fmean(one == other for one, other in zip(gold, predicted, strict=True))


def _f1s(gold: Sequence[Any], predicted: Sequence[Any]) -> dict[Any, float]:
    hits = Counter(one for one, other in zip(gold, predicted, strict=True) if one == other)
    return {label: 2 * hits[label] / count for label, count in Counter([*gold, *predicted]).items()}


def _pearson(gold: Any, predicted: Any) -> float:
    """0 where one side is constant, and so it is undefined."""
    return float(np.corrcoef(gold, predicted)[0, 1]) if np.ptp(gold) and np.ptp(predicted) else 0.0


def _ranks(values: Sequence[float]) -> Any:
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[positions]


def _set_counts(gold: Sequence[Any], predicted: Sequence[Any]) -> tuple[Counter[str], Counter[str]]:
    """For texts with several labels: each label's hits, and how often it stands on either side."""
    hits = Counter(label for one, other in zip(gold, predicted, strict=True) for label in set(one) & set(other))
    return hits, Counter(chain(*gold, *predicted))


def _micro_f1(gold: Sequence[Any], predicted: Sequence[Any]) -> float:
    hits, counts = _set_counts(gold, predicted)
    return 2 * hits.total() / max(1, counts.total())


def _macro_f1(gold: Sequence[Any], predicted: Sequence[Any]) -> float:
    if isinstance(gold[0], tuple):
        hits, counts = _set_counts(gold, predicted)
        return fmean([2 * hits[label] / count for label, count in counts.items()] or [0])
    return fmean(_f1s(gold, predicted).values())


def _matthews(gold: Sequence[Any], predicted: Sequence[Any]) -> float:
    """For two labels, Matthews's correlation is Pearson's."""
    return _pearson(*([int(label == "1") for label in side] for side in (gold, predicted)))


_METRICS: dict[str, Callable[[Sequence[Any], Sequence[Any]], float]] = {
    "accuracy": _accuracy,
    "f1": lambda gold, predicted: _f1s(gold, predicted).get("1", 0.0),
    "micro_f1": _micro_f1,
    "macro_f1": _macro_f1,
    "matthews": _matthews,
    "pearson": _pearson,
    "spearman": lambda gold, predicted: _pearson(_ranks(gold), _ranks(predicted)),
}


def metric_names(columns: Columns, is_multi_label: bool) -> tuple[str, ...]:
    if columns.task:
        return columns.task.metrics
    if columns.is_number:
        return ("pearson", "spearman")
    return ("micro_f1", "macro_f1") if is_multi_label else ("accuracy", "macro_f1")


def as_label_sets(examples: Sequence[Texts], config: Any, report: DataReport | None = None) -> list[Texts]:
    """Of labelled data. Each is `complete` for the labels that its file was judged for."""
    examples = with_label_sets(examples)
    return with_absent_unlabelled(examples, "label", report) if config.absent_labels == "auto" else examples


def is_judged(example: Texts, label: str) -> bool:
    return not example.complete or example.complete.has_type(label) or label in labels_in(example)


def _judged(example: Texts, answer: Any) -> Any:
    """Of several predicted labels, those that can be right or wrong."""
    return tuple(label for label in answer if is_judged(example, label)) if example.complete else answer


def score(examples: Sequence[Texts], predicted: Sequence[Any], names: Sequence[str]) -> dict[str, float]:
    """Each metric, on each of several dev sets if there are several, and as `score` their mean."""
    parts = defaultdict(list)
    for example, answer in zip(examples, predicted, strict=True):
        parts[example.part].append((example.label, _judged(example, answer)))
    metrics = {}
    for part, pairs in parts.items():
        for name in names:
            metrics[name + part if len(parts) > 1 else name] = 100 * _METRICS[name](*zip(*pairs, strict=True))
    return metrics | {"score": fmean(metrics.values())}


def score_files(config: Any) -> Scored:
    gold_files, predicted_files = (files_in(sources_of(names), TABLE_INPUTS) for names in (config.gold, config.pred))
    columns = replace(columns_of(with_task_of(config, gold_files[0])), texts=())
    predicted_rows = [row for source in predicted_files for row in _read_predictions(source, columns)]
    shown = [answer.texts for _, answer in predicted_rows]
    gold_rows = [(file_name(file), row) for file in gold_files for row in _read_gold(file, columns, config, shown)]
    _require_the_same_rows(gold_rows, predicted_rows)
    gold, predicted = matched_by_file(gold_rows, predicted_rows, lambda example: "|".join(example.texts))
    gold, predicted = spelled_alike(gold, predicted)
    require_known_ids(predicted, by_id(gold))
    for _, examples, answered in files_side_by_side(gold_rows, predicted_rows):
        orders = [example.id for example in examples], [answer.id for answer in answered]
        is_numbered = list(map(str, range(len(examples)))) in orders
        has_texts = all(example.texts for example in (*examples, *answered))
        if (
            not (columns.task or has_texts)
            and len(answered) == len(examples)
            and orders[0] != orders[1]
            and is_numbered
        ):
            raise InputError(
                f"{answered[0].place}: from here, the ids are in another order than from {examples[0].place}, "
                "and one side's are only the rows' numbers. Give `predict` and `score` the same --id-column."
            )
    is_multi_label = has_label_sets([*gold, *predicted])
    if is_multi_label:
        gold, predicted = as_label_sets(gold, config), with_label_sets(predicted)
    answers = by_id(predicted)
    if missing := [example for example in gold if example.id not in answers]:
        raise InputError(
            f"{predicted_files[0]}: it has no prediction for {len(missing):,} of the {len(gold):,} rows, such as "
            f"{missing[0].place}. Give `predict` the whole gold file."
        )
    if not columns.is_number:
        gold_labels = [label for example in gold for label in labels_in(example)]
        warn_of_strays(predicted, (columns.task and columns.task.labels) or gold_labels)
    metrics = score(gold, [answers[example.id].label for example in gold], metric_names(columns, is_multi_label))
    part: Part = "number" if columns.is_number else "labels" if is_multi_label else "label"
    if config.errors and columns.task and all(map(can_be_read_twice, gold_files)):  # Scoring needs none of its texts.
        with_texts = replace(columns, texts=columns.task.texts)
        with suppress(InputError):
            texts = {
                e.place: e.texts for file in gold_files for e in read_labelled(file, with_texts, config, DataReport())
            }
            gold = [replace(example, texts=texts.get(example.place, ())) for example in gold]
    return Scored(metrics, part, (_compared(example, answers[example.id]) for example in gold))


def _compared(example: Texts, answer: Texts) -> Compared:
    """The prediction for a whole file shows no text."""
    gold_row, row = example.row or {}, answer.row or {}
    text = "\n".join(example.texts or answer.texts) or as_name(gold_row.get("text")) or ""
    probabilities = probabilities_in(row.get("probabilities"))
    with suppress(KeyError, TypeError, ValueError):  # A table has only the predicted label's.
        probabilities = probabilities_in({answer.label: float(row["probability"])})
    gold = Document(id=example.id, text=text, labels=labels_in(example), place=example.place)
    return Compared(gold, replace(gold, labels=_judged(example, labels_in(answer))), probabilities)


def _require_the_same_rows(
    gold: Sequence[tuple[str | None, Texts]], predicted: Sequence[tuple[str | None, Texts]]
) -> None:
    """Where only their numbers could match them, they must be of one file. That keeps its name if it is moved."""
    origins, names = ({Path(file).name for file, _ in side if file and file != "-"} for side in (predicted, gold))
    is_numbered = all(example.id == str(number) for number, (_, example) in enumerate(gold))
    if origins and names and not origins & names and is_numbered and not (gold[0][1].texts and predicted[0][1].texts):
        raise InputError(
            f"{predicted[0][1].place}: the predictions are for {predicted[0][0]}, the gold data is {gold[0][0]}, "
            "and only the rows' numbers could match them. Run `predict` on the gold file."
        )


def _read_gold(source: Source, columns: Columns, config: Any, shown: Sequence[tuple[str, ...]]) -> list[Texts]:
    """With their texts, from the columns that hold those which the predictions show."""
    examples = read_labelled(source, replace(columns, with_rows=not columns.task), config)
    rows = [{name: as_name(cell) or "" for name, cell in (example.row or {}).items()} for example in examples]
    names = []
    for texts in zip(*shown, strict=False):
        known = set(texts) - {""}
        hits = Counter(name for row in rows for name, cell in row.items() if cell in known)
        if not hits and (not known or "text" not in rows[0]):
            return examples
        names.append(max(hits, key=lambda name: (hits[name], name not in names), default="text"))
    return [replace(e, texts=tuple(row.get(name, "") for name in names)) for e, row in zip(examples, rows, strict=True)]


def _read_predictions(source: Source, gold: Columns) -> list[tuple[str | None, Texts]]:
    """Each with the file that it says it is for."""
    with open_table(source, TableConfig.encoding) as file:
        id_column = "index" if file.start.startswith("index\t") else "id"  # The first is a GLUE submission's.
        hint = "Give --pred what `predict` wrote"
        table = read_columns(file, [id_column, "prediction"], TableConfig(), hint, with_rows=True)
        rows = [(at, [*cells, row, *map(row.get, ("file", "text", "pair"))]) for at, (*cells, row) in table.rows]
        rows = [(location, list(map(as_written, cells)) if table.delimiter else cells) for location, cells in rows]
    if not rows:
        raise InputError(f"{source}: it has no rows. {hint}.")
    columns = Columns((), "prediction", gold.is_number)
    labels = labels_from([(location, cell) for location, (_, cell, *_) in rows], columns, table.delimiter)
    answers = []
    for (location, (name, _, row, origin, *texts)), label in zip(rows, labels, strict=True):
        shown = tuple(as_name(text) or "" for text in texts if text is not None)
        answer = Texts(one_name(name, id_column, location), shown, label, place=location, row=row)
        answers.append((as_name(origin), answer))
    return answers

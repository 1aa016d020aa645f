"""Reading examples from GLUE's official files, or from a user's own table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spanbert_fast.errors import InputError
from spanbert_fast.tasks.classification.labels import as_name
from spanbert_fast.tasks.glue.benchmark import GLUE, GlueTask
from spanbert_fast.tasks.glue.config import FileConfig
from spanbert_fast.tasks.glue.tables import Cells, numbers_in, read_columns, text_lines
from spanbert_fast.text_files import content_suffix


@dataclass(frozen=True, slots=True)
class Texts:
    id: str
    texts: tuple[str, ...]
    label: str | float | None = None
    part: str = ""
    """Which of a task's dev sets it is from."""
    place: str = field(default="", repr=False, compare=False)


@dataclass(frozen=True)
class Columns:
    texts: tuple[str, ...]
    target: str | None
    is_number: bool
    task: GlueTask | None = None

    @property
    def metrics(self) -> tuple[str, ...]:
        return (
            self.task.metrics if self.task else ("pearson", "spearman") if self.is_number else ("accuracy", "macro_f1")
        )


def columns_of(config: Any) -> Columns:
    """From whichever of the settings that name columns `config` has."""
    if task := GLUE.get(config.task):
        return Columns(task.texts, task.label, task.labels is None, task)
    texts = (getattr(config, "text_column", None) or "text", getattr(config, "pair_column", None))
    target = config.number_column or config.label_column or "label"
    return Columns(tuple(filter(None, texts)), target, config.number_column is not None)


def read_examples(path: Path, columns: Columns, config: FileConfig) -> list[Texts]:
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name a file in it or, if it holds a GLUE task, add --task.")
    task, names = columns.task, [*columns.texts, *filter(None, [columns.target])]
    if task and content_suffix(path) in (".tsv", ".txt", ""):
        rows, has_ids = list(_official_rows(path, task, names, config.encoding)), True
    else:
        rows, has_ids = (
            list(read_columns(path, [*names, *filter(None, [config.id_column])], config)),
            bool(config.id_column),
        )
    if not rows:
        raise InputError(f"{path}: it has no rows. Give a table with a header and rows.")
    targets: Sequence[Any] = [None] * len(rows)
    if columns.target:
        cells = [(place, own[len(columns.texts)]) for place, own in rows]
        targets = numbers_in(cells, columns.target) if columns.is_number else [_label(*own, columns) for own in cells]
    part = next((end for end, _ in task.parts if path.name.partition(".")[0].endswith(end)), "") if task else ""
    return [
        Texts(
            _name(own[-1], config.id_column or "index", place) if has_ids else str(number),
            tuple(_text(cell, name, place) for cell, name in zip(own, columns.texts, strict=False)),
            target,
            part,
            place,
        )
        for number, ((place, own), target) in enumerate(zip(rows, targets, strict=True))
    ]


def _official_rows(path: Path, task: GlueTask, names: list[str], encoding: str) -> Iterator[Cells]:
    """GLUE's fields are not quoted. Each row's id comes last."""
    lines = [
        (number, line.rstrip("\n")) for number, line in enumerate(text_lines(path, encoding), start=1) if line.strip()
    ]
    header: Sequence[str] = [name.strip() for name in lines[0][1].split("\t")] if lines else []
    if task.header and len(header) == len(task.header):
        header = task.header
    else:
        del lines[:1]
    if missing := [name for name in names if name not in header]:
        is_test = missing == [task.label]
        raise InputError(
            f"{path}: it lacks {task.name}'s column {missing[0]!r}. "
            + (
                "GLUE's test sets have no labels; use the dev set."
                if is_test
                else "For a table of your own, name its columns with --text-column and the like."
            )
        )
    places = [header.index(name) for name in names]
    pending = iter(lines)
    for count, (number, line) in enumerate(pending):
        # QQP has a few texts with a line break in them.
        while line.count("\t") < len(header) - 1 and (following := next(pending, None)):
            line += f" {following[1]}"
        if len(cells := line.split("\t")) != len(header):
            raise InputError(
                f"{path}: line {number}: this row does not have the {len(header)} cells of {task.name}'s, with tabs "
                "between them. Mend it, or copy the file again."
            )
        name = cells[header.index(task.id)] if task.id in header else str(count)
        yield f"{path}: line {number}", [*(cells[place] for place in places), name]


def _name(cell: Any, column: str, place: str) -> str:
    if (name := as_name(cell)) is None:
        raise InputError(
            f"{place}: the column {column!r} is empty, or is not one value. Fill it in, or remove the row."
        )
    return name


def _label(place: str, cell: Any, columns: Columns) -> str:
    label, task = _name(cell, str(columns.target), place), columns.task
    if task and task.labels and label not in task.labels:
        raise InputError(
            f"{place}: the label {label[:40]!r} is not one of {task.name}'s: {', '.join(task.labels)}. Mend it."
        )
    return label


def _text(cell: Any, column: str, place: str) -> str:
    if isinstance(cell, list | dict):
        raise InputError(f"{place}: the column {column!r} is a list or an object. Give it one text.")
    return cell.strip() if isinstance(cell, str) else as_name(cell) or ""

"""Reading examples from GLUE's official files, or from a user's own table."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spanbert_fast.console import counted, say
from spanbert_fast.errors import InputError
from spanbert_fast.tasks.classification.labels import as_name
from spanbert_fast.tasks.glue.benchmark import GLUE, GlueTask
from spanbert_fast.tasks.glue.config import FileConfig
from spanbert_fast.tasks.glue.stray_rows import Cells
from spanbert_fast.tasks.glue.tables import NAME_THEM, Table, read_columns, table_text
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


def read_examples(path: Path, columns: Columns, config: FileConfig, remedy: str = NAME_THEM) -> list[Texts]:
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name a file in it or, if it holds a GLUE task, add --task.")
    task, names = columns.task, [*columns.texts, *filter(None, [columns.target])]
    if task and content_suffix(path) in (".tsv", ".txt", "") and not (config.id_column or config.delimiter):
        (rows, delimiter), has_ids = Table(list(_official_rows(path, task, names, config.encoding))), True
    else:
        has_ids = bool(config.id_column)
        is_learned = bool(columns.texts and columns.target)
        rows, delimiter = read_columns(path, [*names, *filter(None, [config.id_column])], config, remedy, is_learned)
    if not rows:
        raise InputError(f"{path}: it has no rows. Give a table with a header and rows.")
    targets: Sequence[Any] = [None] * len(rows)
    if columns.target:
        cells = [(place, own[len(columns.texts)]) for place, own in rows]
        targets = (
            _numbers(cells, columns.target, delimiter)
            if columns.is_number
            else [_label(*own, columns) for own in cells]
        )
    part = next((end for end, _ in task.parts if path.name.partition(".")[0].endswith(end)), "") if task else ""
    examples = [
        Texts(
            _name(own[-1], config.id_column or "index", place) if has_ids else str(number),
            tuple(_text(cell, name, place) for cell, name in zip(own, columns.texts, strict=False)),
            target,
            part,
            place,
        )
        for number, ((place, own), target) in enumerate(zip(rows, targets, strict=True))
    ]
    for number, name in enumerate(columns.texts):
        if empty := [example for example in examples if not example.texts[number]]:
            if len(empty) == len(examples) and columns.target:
                raise InputError(f"{path}: the column {name!r} is empty in every row. Name the one with the texts.")
            say(f"warning: the column {name!r} is empty in {counted(len(empty), 'row')}, first at {empty[0].place}.")
    alone = [label for label, count in Counter(targets).items() if count == 1]
    if delimiter and columns.texts and not columns.is_number and alone == targets[:1] and len(set(targets)) > 2:
        say(
            f"warning: {rows[0][0]}: only this row has the label {targets[0]!r}. If it describes the columns, as a row "
            "of units does, remove it."
        )
    return examples


def _official_rows(path: Path, task: GlueTask, names: list[str], encoding: str) -> Iterator[Cells]:
    """GLUE's fields are not quoted. Each row's id comes last."""
    numbered = enumerate(table_text(path, encoding).split("\n"), start=1)
    lines = [(number, line) for number, line in numbered if line.strip()]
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
                else "For a table of your own, name its columns with the flags that --help lists."
            )
        )
    places = [header.index(name) for name in names]
    for count, (number, line) in enumerate(_joined(lines, len(header)) if task.breaks_lines else lines):
        if len(cells := line.split("\t")) != len(header):
            raise InputError(
                f"{path}: line {number}: this row does not have the {len(header)} cells of {task.name}'s, with tabs "
                "between them. Mend it, or copy the file again."
            )
        name = cells[header.index(task.id)] if task.id in header else str(count)
        yield f"{path}: line {number}", [*(cells[place] for place in places), name]


def _joined(lines: list[tuple[int, str]], width: int) -> list[tuple[int, str]]:
    """A line that begins with no id, or follows a short one, is the rest of a text with a line break in it."""
    rows: list[tuple[int, str]] = []
    for number, line in lines:
        if rows and (rows[-1][1].count("\t") < width - 1 or not re.match(r"\d+\t", line)):
            rows[-1] = (rows[-1][0], f"{rows[-1][1]} {line}")
        else:
            rows.append((number, line))
    return rows


def _name(cell: Any, column: str, place: str) -> str:
    if (name := as_name(cell)) is None:
        raise InputError(
            f"{place}: the column {column!r} is empty, or is not one value. Fill it in, or remove the row."
        )
    return name


def _label(place: str, cell: Any, columns: Columns) -> str:
    if isinstance(cell, list):
        raise InputError(
            f"{place}: the column {columns.target!r} is a list, and a text can have only one label. Keep one, or train "
            "a model for each label, on a column that says yes or no."
        )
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


def _numbers(cells: Sequence[tuple[str, Any]], name: str, delimiter: str | None) -> list[float]:
    """A comma is the decimal mark only where the column shows that it must be. With semicolons, so is a point."""
    texts = [str(cell).strip().replace("\u2212", "-") for _, cell in cells]

    def is_decimal(mark: str) -> bool:
        return any(mark in text and not re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+", text) for text in texts)

    point = r"\.?" if delimiter != ";" or is_decimal(".") else ""
    if is_decimal(",") and not any("." in text for text in texts):
        texts, point = [text.replace(",", ".") for text in texts], r"\.?"
    for (place, cell), text in zip(cells, texts, strict=True):
        if len(text) > 40 or not re.fullmatch(rf"[+-]?(\d+{point}\d*|\.\d+)([eE][+-]?\d{{1,2}})?", text):
            raise InputError(
                f"{place}: the column {name!r} has {str(cell)[:40]!r}, which is not plainly a number. Write it as "
                "1234.5, with no unit and no mark between thousands."
            )
    *others, last = numbers = [float(text) for text in texts]
    if len(others) > 2 and abs(last) > max(map(abs, others)) and math.isclose(last, sum(others), rel_tol=1e-3):
        say(f"warning: {cells[-1][0]}: its {name!r} is the sum of the rows above. If it is a total, remove the row.")
    return numbers

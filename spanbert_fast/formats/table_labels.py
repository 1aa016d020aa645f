"""What a table's rows are to be given: a label, several labels or a number."""

import ast
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from spanbert_fast.documents.names import as_name
from spanbert_fast.formats.glue import GlueTask
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.errors import InputError

_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d+)?"""
# As JSON, Python or NumPy prints a list. The last has no commas.
_LIST = re.compile(rf"\[\s*(?:(?>{_ITEM})\s*,?\s*)*+\]")


def one_name(cell: Any, column: str, location: str) -> str:
    name = as_name(cell)
    if name is None:
        raise InputError(
            f"{location}: the column {column!r} is empty, or is not one value. Fill it in, or remove the row."
        )
    return name


def one_label(cell: Any, column: str, location: str, task: GlueTask | None) -> str:
    if isinstance(cell, list):
        raise InputError(
            f"{location}: the column {column!r} is a list, and a GLUE task gives a text one label. Name the column "
            "with --label-column to read the table as your own."
        )
    label = one_name(cell, column, location)
    if task and task.labels and label not in task.labels:
        raise InputError(
            f"{location}: the label {label[:40]!r} is not one of {task.name}'s: {', '.join(task.labels)}. Fix it."
        )
    return label


def has_lists(cells: Sequence[tuple[str, Any]], is_delimited: bool, report: DataReport | None) -> bool:
    """A CSV file can only spell a list."""
    locations = [
        location
        for location, cell in cells
        if isinstance(cell, list) or (is_delimited and _LIST.fullmatch(cell.strip()))
    ]
    if 0 < len(locations) < len(cells) / 2:
        with noting("row", report) as note:
            for location in locations:
                note("it has a list, unlike most rows here, so any text may now have several labels", location)
    return bool(locations)


def label_sets(
    cells: Sequence[tuple[str, Any]], column: str, separator: str | None, report: DataReport | None
) -> list[tuple[str, ...]]:
    """Each sorted. An empty cell is a text with no label."""
    lists = [_labels_in(cell, column, location, separator) for location, cell in cells]
    with noting("row", report) as note:
        for location, cell in cells:
            if not separator and isinstance(cell, str) and not cell.strip():
                note(f"the column {column!r} is empty, which is read as a text that has no label", location)
    is_binary = {label for labels in lists for label in labels} <= {"0", "1", "true", "false"}
    if is_binary and len(set(map(len, lists))) == 1 and any(len(set(labels)) < len(labels) for labels in lists):
        raise InputError(
            f"{cells[0][0]}: the column {column!r} has a 0 or a 1 for each label, which names none of them. List the "
            'labels that apply, as in ["late", "cold"].'
        )
    return [tuple(sorted(set(labels))) for labels in lists]


def _labels_in(cell: Any, column: str, location: str, separator: str | None) -> list[str]:
    if cell is None:
        raise InputError(f"{location}: the column {column!r} is null. Give a text that has no label an empty list.")
    if isinstance(cell, str) and _LIST.fullmatch(cell.strip()):
        cell = [_literal(item) for item in re.findall(_ITEM, cell)]
    elif isinstance(cell, str):
        cell = [part for part in (cell.split(separator) if separator else [cell]) if part.strip()]
    names = [as_name(item) for item in (cell if isinstance(cell, list) else [cell])]
    if None in names:
        raise InputError(f"{location}: a label in the column {column!r} is empty, or is not one value. Fix the list.")
    return list(map(str, names))


def _literal(item: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return parse(item)
    return None


def numbers_in(cells: Sequence[tuple[str, Any]], name: str, delimiter: str | None) -> list[float]:
    """A comma is the decimal mark only where the column shows that it must be. With semicolons, so is a point."""
    texts = [str(cell).strip().replace("\u2212", "-") for _, cell in cells]

    def is_decimal(mark: str) -> bool:
        return any(mark in text and not re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+", text) for text in texts)

    point = r"\.?" if delimiter != ";" or is_decimal(".") else ""
    if is_decimal(",") and not any("." in text for text in texts):
        texts, point = [text.replace(",", ".") for text in texts], r"\.?"
    for (location, cell), text in zip(cells, texts, strict=True):
        if len(text) > 40 or not re.fullmatch(rf"[+-]?(\d+{point}\d*|\.\d+)([eE][+-]?\d{{1,2}})?", text):
            raise InputError(
                f"{location}: the column {name!r} has {str(cell)[:40]!r}, which is not plainly a number. Write it as "
                "1234.5, with no unit and no mark between thousands."
            )
    *others, last = numbers = [float(text) for text in texts]
    if len(others) > 2 and abs(last) > max(map(abs, others)) and math.isclose(last, sum(others), rel_tol=1e-3):
        raise InputError(
            f"{cells[-1][0]}: its {name!r} is the sum of the rows above. If it is a total, remove the row, and "
            "otherwise move it up."
        )
    return numbers

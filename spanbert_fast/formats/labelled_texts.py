"""Reading examples from a user's own table, from text files, or from GLUE's official files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from spanbert_fast.documents.document import Complete
from spanbert_fast.documents.names import as_name
from spanbert_fast.formats import table_labels as targets
from spanbert_fast.formats.flat_rows import NO_ANNOTATION, NONE_OR_UNLABELLED, with_flat_labels
from spanbert_fast.formats.glue import GLUE, GlueTask, official_rows
from spanbert_fast.formats.records import complete_of
from spanbert_fast.formats.stray_rows import Cells
from spanbert_fast.formats.tables import Table, TableConfig, has_header, open_table, read_columns
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input
from spanbert_fast.io.sources import Source, is_folder
from spanbert_fast.io.text_files import MARKUP, PLAIN_TEXT, TABLES, require_prose

_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|(sum|average|mean):?", re.IGNORECASE)
NAME_TEXTS = "Name the columns with --text-column and, for pairs, --pair-column"


@dataclass(frozen=True, slots=True)
class Texts:
    id: str
    texts: tuple[str, ...]
    label: str | float | tuple[str, ...] | None = None
    """A tuple, where a text may have several."""
    part: str = ""
    """Which of a GLUE task's dev sets it is from."""
    place: str = field(default="", compare=False)
    is_whole_file: bool = field(default=False, compare=False)
    row: Mapping[str, Any] | None = field(default=None, compare=False)
    complete: Complete | None = None
    """Where a text may have several labels: those that it was judged for."""
    source: str = field(default="", compare=False)


@dataclass(frozen=True)
class Columns:
    texts: tuple[str, ...]
    target: str | None = None
    is_number: bool = False
    task: GlueTask | None = None
    separator: str | None = None
    """Between a text's several labels, in one cell."""
    with_rows: bool = False
    """For scoring, which finds the texts among the other columns."""


def columns_of(config: Any) -> Columns:
    """From the settings of `finetune` or `score`, which names no texts."""
    if task := GLUE.get(config.task):
        return Columns(task.texts, task.label, task.labels is None, task)
    texts = tuple(filter(None, [getattr(config, "text_column", None) or "text", getattr(config, "pair_column", None)]))
    target = config.number_column or config.label_column or "label"
    return Columns(texts, target, config.number_column is not None, None, config.label_separator)


def read_texts(
    source: Source, columns: Columns, config: TableConfig, documents: str = "file", report: DataReport | None = None
) -> Iterator[Texts]:
    """To predict on. `documents`, "file" or "line", is what one text is in a text file."""
    with open_table(source, config.encoding) as file:
        if _is_prose(file, columns, config, documents):
            yield from _prose(file, documents, report)
        else:
            hint = f"{NAME_TEXTS}; for a text on each line, add --documents line"
            rows, _ = _table(file, columns, config, hint, False, report)
            yield from (example for example, _ in _examples(file, rows, columns, config, report))


def read_labelled(
    source: Source, columns: Columns, config: TableConfig, report: DataReport | None = None
) -> list[Texts]:
    """To train on or, if `columns` names no texts, to score against."""
    assert columns.target
    flags = "--text-column and --label-column" if columns.texts else "--label-column or --number-column"
    hint = f"Name the columns with {flags}" + ", or a GLUE task with --task"
    if is_folder(source):
        raise InputError(f"{source}: this is a folder. Name a file in it or, if it holds a GLUE task, add --task.")
    with open_table(source, config.encoding) as file:
        keeps_rows, columns = columns.with_rows, replace(columns, with_rows=columns.with_rows or file.has_records)
        rows, delimiter = _table(file, columns, config, hint, bool(columns.texts), report)
        found = _annotated(list(_examples(file, rows, columns, config, report)), file, report)
    with noting("row", report) as note:
        for example, _ in found if columns.texts else ():
            if not any(example.texts):
                note("left out, having no text", example.place, lost="example")
    found = [(example, cell) for example, cell in found if any(example.texts) or not columns.texts]
    labels = labels_from([(example.place, cell) for example, cell in found], columns, delimiter, report)
    counts = Counter(labels)
    if delimiter and columns.texts:
        for (example, _), label in zip(found, labels, strict=True):
            if _TOTAL.fullmatch(example.texts[0]) and (columns.is_number or counts[label] == 1):
                raise InputError(
                    f"{example.place}: this row, {example.texts[0]!r}, is a total and no example. Remove it."
                )
        if (
            isinstance(labels[0], str)
            and [label for label in counts if counts[label] == 1] == labels[:1]
            and len(counts) > 2
        ):
            with noting("row", report) as note:
                problem = "only the first has its label. If it describes the columns, as a row of units does, remove it"
                note(problem, found[0][0].place, labels[0])

    def labelled(example: Texts, label: Any) -> Texts:
        said = example.row.get("complete") if example.row and isinstance(label, tuple) else None
        complete = complete_of(said, example.place) if isinstance(said, dict) else None
        return replace(
            example, label=label, complete=complete, source=str(source), row=example.row if keeps_rows else None
        )

    return [labelled(example, label) for (example, _), label in zip(found, labels, strict=True)]


def _annotated(found: Sequence[tuple[Texts, Any]], file: Input, report: DataReport | None) -> list[tuple[Texts, Any]]:
    """The others have had their numbers, so that an example's id is the same as in prediction."""
    if not any(isinstance(cell, list) and len(cell) > 1 for _, cell in found):  # The project gives a text one label.
        found = [(example, NO_ANNOTATION if cell is NONE_OR_UNLABELLED else cell) for example, cell in found]
    if all(cell is NO_ANNOTATION for _, cell in found):
        raise InputError(f"{file}: no task has a choice for the label. Export annotated ones, or name --label-column.")
    with noting("task", report) as note:
        for example, cell in found:
            if cell is NO_ANNOTATION:
                note("left out, having no annotation with a choice", example.place)
    return [(example, cell) for example, cell in found if cell is not NO_ANNOTATION]


def labels_from(
    cells: Sequence[tuple[str, Any]], columns: Columns, delimiter: str | None, report: DataReport | None = None
) -> Sequence[Any]:
    """From the target column's cells, each with its location."""
    name = str(columns.target)
    if columns.is_number:
        return targets.numbers_in(cells, name, delimiter)
    if columns.separator or (not columns.task and targets.has_lists(cells, delimiter is not None, report)):
        return targets.label_sets(cells, name, columns.separator, report)
    return [targets.one_label(cell, name, location, columns.task) for location, cell in cells]


def _is_prose(file: Input, columns: Columns, config: TableConfig, documents: str) -> bool:
    if file.has_records or file.suffix in TABLES or config.delimiter:
        return False
    is_table = has_header(file, columns.texts[0], is_named=bool(getattr(config, "text_column", None)))
    return documents == "line" or (file.suffix in (*PLAIN_TEXT, *MARKUP) and not is_table)


def _prose(file: Input, documents: str, report: DataReport | None) -> Iterator[Texts]:
    hint = "Give text files, CSV, JSON Lines or Parquet."
    if not file.start.strip():
        with noting("file", report) as note:
            note("it has no text", str(file))
    if documents == "file":
        yield Texts("0", (file.prose(hint).strip(),), place=str(file), is_whole_file=True)
        return
    require_prose(Path(str(file)), file.start, hint)
    for number, line in enumerate(file.lines()):
        if text := line.removeprefix("\ufeff").strip():
            yield Texts(str(number), (text,), place=f"{file}: line {number + 1}")


def _is_official(file: Input, columns: Columns, config: TableConfig) -> bool:
    is_named = config.id_column or config.delimiter
    return bool(columns.task) and file.suffix in (".tsv", ".txt", "") and not (file.has_records or is_named)


def _table(
    file: Input, columns: Columns, config: TableConfig, hint: str, drops_units: bool, report: DataReport | None = None
) -> Table:
    """Each row has its texts, its target if one is named, and its id if it has one."""
    names = [*columns.texts, *filter(None, [columns.target])]
    if columns.task and _is_official(file, columns, config):
        return Table(official_rows(file, columns.task, names))
    file.rewrite = partial(with_flat_labels, texts=columns.texts, target=columns.target, report=report)
    names += filter(None, [config.id_column])
    return read_columns(file, names, config, hint, drops_units, columns.with_rows, report)


def _examples(
    file: Input, rows: Iterable[Cells], columns: Columns, config: TableConfig, report: DataReport | None = None
) -> Iterator[tuple[Texts, Any]]:
    """Each with no label, beside its target's cell."""
    has_ids, stem = config.id_column or _is_official(file, columns, config), Path(str(file)).name.partition(".")[0]
    part = next((end for end, _ in columns.task.parts if stem.endswith(end)), "") if columns.task else ""
    count, empty = 0, Counter[str]()
    with noting("row", report) as note:
        for location, cells in rows:
            row = cells.pop() if columns.with_rows else None
            name = targets.one_name(cells[-1], config.id_column or "index", location) if has_ids else str(count)
            texts = {
                column: text_in(cell, column, location) for cell, column in zip(cells, columns.texts, strict=False)
            }
            for column in (column for column, text in texts.items() if not text):
                empty[column] += 1
                if any(texts.values()) or not columns.target:
                    note(f"the column {column!r} is empty", location)
            example = Texts(name, tuple(texts[column] for column in columns.texts), None, part, location, row=row)
            yield example, cells[len(columns.texts)] if columns.target else None
            count += 1
    if not count:
        raise InputError(f"{file}: it has no rows. Give a table with a header and rows.")
    for column in (column for column in empty if empty[column] == count and columns.target):
        raise InputError(f"{file}: the column {column!r} is empty in every row. Name the one with the texts.")


def text_in(cell: Any, column: str, location: str) -> str:
    if isinstance(cell, list | dict | bytes):
        raise InputError(f"{location}: the column {column!r} is a list, an object or bytes. Give it one text.")
    return cell.strip() if isinstance(cell, str) else as_name(cell) or ""

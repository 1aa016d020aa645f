"""Named columns out of a CSV, TSV, JSON or Parquet file, as people save them; and a table for a spreadsheet."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, islice, product
from typing import Any, NamedTuple

from spanbert_fast.formats.stray_rows import Cells, folded, only_examples
from spanbert_fast.io.data_report import DataReport, Note, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input, open_input
from spanbert_fast.io.limits import LONGEST_TEXT, require_short
from spanbert_fast.io.settings import Settings, TextEncoding
from spanbert_fast.io.sources import Source

_DELIMITERS = (",", "\t", ";", "|")
_LINES_ABOVE_A_HEADER = 50
_FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?\Z)(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


@dataclass(kw_only=True, frozen=True)
class TableConfig(Settings):
    """How a table is saved."""

    id_column: str | None = None
    """The column that tells its rows apart in predictions. Left out, they are numbered from 0."""
    delimiter: str | None = None
    """Such as ';' or tab; by default, the one that gives a header with the named columns."""
    quoting: bool = True
    """Read quotation marks as a spreadsheet does. Without, they are text, as they always are in GLUE's files."""
    encoding: TextEncoding = "utf-8-sig"
    """Of a CSV, TSV or text file."""

    def _check(self) -> None:
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter is {self.delimiter!r}, but it must be one character, such as ';', or tab.")


class Table(NamedTuple):
    rows: Iterator[Cells]
    """With the cells of the columns that were asked for."""
    delimiter: str | None = None


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    columns: list[int]


def open_table(source: Source, encoding: str) -> AbstractContextManager[Input]:
    hint = "Save it as UTF-8, or name its encoding with --encoding, such as cp1252 or utf-16."
    return open_input(source, "Save the table as CSV in UTF-8, as JSON Lines or as Parquet.", encoding, hint)


def read_columns(
    file: Input,
    names: Sequence[str],
    config: TableConfig,
    hint: str,
    drops_units: bool = False,
    with_rows: bool = False,
    report: DataReport | None = None,
) -> Table:
    """`hint` is for a missing column. `with_rows`, the last cell is the whole row, as a dict."""
    if file.has_records:
        return Table(_cells_of_records(file, names, hint, with_rows))
    lines = file.lines()
    top = list(islice(lines, _LINES_ABOVE_A_HEADER))
    header = _header(file, top, names, config, hint)

    def rows() -> Iterator[Cells]:
        with noting("line", report) as note:
            for number, line in enumerate(top[: header.line], start=1):
                if re.search(r"\w", line):
                    note("passed over, being above the header", f"{file}: line {number}")
            below = _rows(file, chain(top[header.line + 1 :], lines), header, config.quoting, note)
            for location, cells in only_examples(below, header.names, drops_units, note):
                row = [dict(zip(header.names, cells, strict=False))] if with_rows else []
                yield location, [*(cells[column] for column in header.columns), *row]

    return Table(rows(), header.delimiter)


def has_header(file: Input, name: str, is_named: bool) -> bool:
    """Whether its first line is a header with this column. One word alone may be a title, unless the user named it."""
    line = file.start.lstrip().partition("\n")[0]
    cells = line.split("\t") if "\t" in line else re.split("[,;|](?! )", line)  # Prose has a space after a comma.
    return (len(cells) > 1 or is_named) and folded(name) in [folded(cell.strip('"')) for cell in cells]


def _cells_of_records(file: Input, names: Sequence[str], hint: str, with_rows: bool) -> Iterator[Cells]:
    for location, record in file.records('Each line looks like {"text": "A fine film.", "label": "good"}.'):
        keys = list(record)
        columns = _find(names, keys, location)
        if columns is None:
            raise InputError(f"{location}: {_lacking(names, keys)}. {hint}.")
        cells = [record[keys[column]] for column in columns]
        yield location, [*cells, record] if with_rows else cells


def _header(file: Input, lines: list[str], names: Sequence[str], config: TableConfig, hint: str) -> _Header:
    """The first line that has every name, with the delimiter that makes it so. The extension's is tried first."""
    usual = "\t" if file.suffix in (".tsv", ".tab") else ","
    delimiters = [config.delimiter] if config.delimiter else list(dict.fromkeys([usual, *_DELIMITERS]))
    tried, alone = [], None
    for (number, line), delimiter in product(enumerate(lines), delimiters):
        cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=delimiter not in " \t"), [])
        named = [cell for cell in cells if cell.strip()]
        tried.append(named)
        columns = _find(names, cells, f"{file}: line {number + 1}")
        if columns is not None:
            found = _Header(number, delimiter, cells[: len(cells) - cells[::-1].index(named[-1])], columns)
            if len(named) > 1 and not (alone and number > alone.line + 3):
                return found
            alone = alone or found  # It may be a title, just above the header.
    if alone:
        return alone
    if not any(tried):
        raise InputError(f"{file}: it is empty. Give a table with a header and rows.")
    wanted = set(map(folded, names))
    likeliest = max(tried, key=lambda header: (len(wanted & set(map(folded, header))), len(header) > 1))
    split = " If the cells are split wrongly, name the --delimiter." if "-column" in hint else ""
    raise InputError(f"{file}: no line is a header with the columns: {_lacking(names, likeliest)}. {hint}.{split}")


def _rows(file: Input, lines: Iterable[str], header: _Header, quoting: bool, note: Note) -> Iterator[Cells]:
    """Of the `lines` below the header, each with at least the header's cells."""
    delimiter, width = header.delimiter, len(header.names)
    row_lines: list[str] = []

    def noted() -> Iterator[str]:
        for line in lines:
            row_lines.append(line)
            yield line

    csv.field_size_limit(LONGEST_TEXT)
    reader = csv.reader(
        noted(), delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE, strict=True,
        skipinitialspace=delimiter not in " \t",
    )  # fmt: skip
    hint = "Close it, and double any inside it; or, if quotation marks are only text in this file, add --no-quoting."
    number = header.line + 2
    try:
        for cells in reader:
            location = f"{file}: line {number}"
            if len(row_lines) > 1 and width > 1 and all(line.count(delimiter) >= width - 1 for line in row_lines):
                doubt = f"{location}: a quotation mark joins {len(row_lines)} whole rows"
                if delimiter == "\t":  # A cell's lines may well each have a comma, but hardly a tab.
                    raise InputError(f"{doubt}. {hint}")
                if all(line.count(delimiter) == width - 1 for line in row_lines):
                    problem = "a quotation mark joins what look like whole rows. If it is only text, add --no-quoting"
                    note(problem, location)
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{location}: it has {len(cells)} cells between {delimiter!r}, and the header has {width}. Put a "
                    f"text that holds {delimiter!r} in double quotes, or name another --delimiter."
                )
            yield location, cells + [""] * (width - len(cells))
            number += len(row_lines)
            row_lines.clear()
    except csv.Error:
        require_short("".join(row_lines), f"{file}: line {number}")
        raise InputError(f"{file}: line {number}: a quotation mark opens a cell but does not end it. {hint}") from None


def _find(names: Sequence[str], header: Sequence[str], location: str) -> list[int] | None:
    """In any letter case, unless one is exact."""
    matches = [
        [number for number, cell in enumerate(header) if cell == name]
        or [number for number, cell in enumerate(header) if folded(cell) == folded(name)]
        for name in names
    ]
    if not all(matches):
        return None
    for name, columns in zip(names, matches, strict=True):
        if len(columns) > 1:
            raise InputError(f"{location}: {len(columns)} columns are named {name!r}. Rename all but one.")
    return [columns[0] for columns in matches]


def _lacking(names: Sequence[str], header: Sequence[str]) -> str:
    missing = [name for name in names if folded(name) not in map(folded, header)]
    found = ", ".join(repr(name[:40]) for name in header[:12]) or "its fields"
    return f"there is no {' or '.join(map(repr, missing))} among {found}"


def table_lines(rows: Iterable[Sequence[object]], delimiter: str) -> Iterator[bytes]:
    """A text that a spreadsheet would run as a formula gets an apostrophe before it, and the BOM says it is UTF-8."""
    yield codecs.BOM_UTF8
    for row in rows:
        line = io.StringIO()
        safe = [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        csv.writer(line, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC).writerow(safe)
        yield line.getvalue().encode(errors="replace")


def as_written(cell: Any) -> Any:
    """Undoes the apostrophe of `table_lines`."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell) else cell

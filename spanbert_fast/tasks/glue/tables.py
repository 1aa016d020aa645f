"""Named columns out of a CSV, TSV, JSON or Parquet file, as people save them; and a table for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from spanbert_fast.console import say
from spanbert_fast.errors import InputError
from spanbert_fast.json_files import has_records, json_records, text_unless_parquet
from spanbert_fast.tasks.glue.config import FileConfig
from spanbert_fast.tasks.glue.stray_rows import Cells, folded, only_examples
from spanbert_fast.text_files import content_suffix, lines_of

_DELIMITERS = (",", "\t", ";", "|")
_LINES_ABOVE_A_HEADER = 50
NAME_THEM = "Name the columns with --text-column and --label-column, or a GLUE task with --task"
NAME_GOLD = "Name the column with --label-column or --number-column, or a GLUE task with --task"
NAME_TEXTS = "Name the columns with --text-column and, for pairs, --pair-column"
_FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?\Z)(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


class Table(NamedTuple):
    rows: list[Cells]
    delimiter: str | None = None


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    columns: list[int]


def read_columns(
    path: Path, names: Sequence[str], config: FileConfig, remedy: str = NAME_THEM, is_learned: bool = False
) -> Table:
    """`remedy` is for a missing column."""
    text, rows = table_text(path, config.encoding), []
    if has_records(path, text):
        for place, record in json_records(
            path, 'Each line looks like {"text": "A fine film.", "label": "good"}.', text
        ):
            if (columns := _find(names, keys := list(record), place)) is None:
                raise InputError(f"{place}: {_lacking(names, keys)}. {remedy}.")
            rows.append((place, [record[keys[column]] for column in columns]))
        return Table(rows)
    lines = list(lines_of(text))
    top, delimiter, header, columns = _header(path, lines, names, config, remedy)
    for number, cells in _rows(path, lines, top + 1, delimiter, config.quoting, len(header)):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{path}: line {number}: it has {len(cells)} cells between {delimiter!r}, and the header has "
                f"{len(header)}. Put a text that holds {delimiter!r} in double quotes, or name another --delimiter."
            )
        rows.append((f"{path}: line {number}", cells + [""] * (len(header) - len(cells))))
    above = [f"{path}: line {number}" for number, line in enumerate(lines[:top], start=1) if re.search(r"\w", line)]
    kept = only_examples(rows, header, above, is_learned)
    return Table([(place, [cells[column] for column in columns]) for place, cells in kept], delimiter)


def table_text(path: Path, encoding: str) -> str:
    remedy = "Save it as UTF-8, or name its encoding with --encoding, such as cp1252 or utf-16."
    return text_unless_parquet(path, "Save the table as CSV in UTF-8, as JSON Lines or as Parquet.", encoding, remedy)


def _header(path: Path, lines: list[str], names: Sequence[str], config: FileConfig, remedy: str) -> _Header:
    """The first line that has every name, with the delimiter that makes it so. The extension's is tried first."""
    usual = "\t" if content_suffix(path) in (".tsv", ".tab") else ","
    delimiters = [config.delimiter] if config.delimiter else list(dict.fromkeys([usual, *_DELIMITERS]))
    tried, alone = [], None
    for (number, line), delimiter in product(enumerate(lines[:_LINES_ABOVE_A_HEADER]), delimiters):
        cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=delimiter not in " \t"), [])
        tried.append(named := [cell for cell in cells if cell.strip()])
        if (columns := _find(names, cells, f"{path}: line {number + 1}")) is not None:
            found = _Header(number, delimiter, cells[: len(cells) - cells[::-1].index(named[-1])], columns)
            if len(named) > 1 and not (alone and number > alone.line + 3):
                return found
            alone = alone or found  # It may be a title, just above the header.
    if alone:
        return alone
    if not any(tried):
        raise InputError(f"{path}: it is empty. Give a table with a header and rows.")
    wanted = set(map(folded, names))
    likeliest = max(tried, key=lambda header: (len(wanted & set(map(folded, header))), len(header) > 1))
    split = " If the cells are split wrongly, name the --delimiter." * (remedy in (NAME_THEM, NAME_GOLD, NAME_TEXTS))
    raise InputError(f"{path}: no line is a header with the columns: {_lacking(names, likeliest)}. {remedy}.{split}")


def _rows(
    path: Path, lines: list[str], first: int, delimiter: str, quoting: bool, width: int
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(
        lines[first:], delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE, strict=True,
        skipinitialspace=delimiter not in " \t",
    )  # fmt: skip
    remedy = "Close it, and double any inside it; or, if quotation marks are only text in this file, add --no-quoting."
    start, is_doubted = first, False
    try:
        for cells in reader:
            own = lines[start : first + reader.line_num]
            if len(own) > 1 and width > 1 and all(line.count(delimiter) >= width - 1 for line in own):
                doubt = f"{path}: line {start + 1}: a quotation mark joins {len(own)} whole rows"
                if delimiter == "\t":  # A cell's lines may well each have a comma, but hardly a tab.
                    raise InputError(f"{doubt}. {remedy}")
                if not is_doubted and all(line.count(delimiter) == width - 1 for line in own):
                    say(f"warning: {doubt}, or what look like them, into one. If it is only text, add --no-quoting.")
                    is_doubted = True
            yield start + 1, cells
            start += len(own)
    except csv.Error:
        raise InputError(
            f"{path}: line {start + 1}: a quotation mark opens a cell but does not end it. {remedy}"
        ) from None


def _find(names: Sequence[str], header: Sequence[str], place: str) -> list[int] | None:
    """In any letter case, unless one is exact."""
    matches = [
        [n for n, own in enumerate(header) if own == name]
        or [n for n, own in enumerate(header) if folded(own) == folded(name)]
        for name in names
    ]
    if not all(matches):
        return None
    for name, own in zip(names, matches, strict=True):
        if len(own) > 1:
            raise InputError(f"{place}: {len(own)} columns are named {name!r}. Rename all but one.")
    return [own[0] for own in matches]


def _lacking(names: Sequence[str], header: Sequence[str]) -> str:
    missing = [name for name in names if folded(name) not in map(folded, header)]
    found = ", ".join(repr(name[:40]) for name in header[:12]) or "its fields"
    return f"there is no {' or '.join(map(repr, missing))} among {found}"


def table_bytes(rows: Iterable[Sequence[object]], delimiter: str) -> bytes:
    """A text that a spreadsheet would run as a formula gets an apostrophe before it, and the BOM says it is UTF-8."""
    buffer = io.StringIO()
    safe = ([f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(buffer, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC).writerows(safe)
    return buffer.getvalue().encode("utf-8-sig", errors="replace")


def as_written(cell: Any) -> Any:
    """Undoes the apostrophe of `table_bytes`."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell) else cell

"""Named columns out of a CSV, TSV or JSON Lines file, as people save them; and a table that a spreadsheet can open."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from spanbert_fast.errors import InputError
from spanbert_fast.json_files import JSON_SUFFIXES, json_records
from spanbert_fast.tasks.glue.config import FileConfig
from spanbert_fast.text_files import content_suffix, open_text

# A row's place, and its cell in each named column.
Cells = tuple[str, list[Any]]

_DELIMITERS = (",", "\t", ";", "|")
_LINES_ABOVE_A_HEADER = 50
_NAME_THEM = "Name the columns with --text-column and --label-column, or a GLUE task with --task"
_FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?\Z)(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


def read_columns(path: Path, names: Sequence[str], config: FileConfig) -> Iterator[Cells]:
    if content_suffix(path) in (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".zip"):
        raise InputError(f"{path}: {content_suffix(path)} files are not read. Save the table as CSV, in UTF-8.")
    if content_suffix(path) in JSON_SUFFIXES:
        for place, record in json_records(path, 'Each line looks like {"text": "A fine film.", "label": "good"}.'):
            if (columns := _find(names, keys := list(record), place)) is None:
                raise InputError(f"{place}: {_lacking(names, keys)}. {_NAME_THEM}.")
            yield place, [record[keys[column]] for column in columns]
        return
    lines = text_lines(path, config.encoding)
    top, delimiter, header, columns = _header(path, lines, names, config)
    for number, cells in _rows(path, lines, top + 1, delimiter, config.quoting, len(header)):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{path}: line {number}: it has {len(cells)} cells between {delimiter!r}, and the header has "
                f"{len(header)}. Put a text that holds {delimiter!r} in double quotes, or name another --delimiter."
            )
        cells += [""] * (len(header) - len(cells))
        # A row like the header is the header of another file, joined on.
        if any(cell.strip() for cell in cells) and any(
            _folded(cells[n]) != _folded(header[n]) for n in range(len(header))
        ):
            yield f"{path}: line {number}", [cells[column] for column in columns]


def text_lines(path: Path, encoding: str) -> list[str]:
    remedy = "Save it as UTF-8, or name its encoding with --encoding, such as cp1252 or utf-16."
    with open_text(path, encoding, remedy=remedy) as file:
        return list(file)


def _header(
    path: Path, lines: list[str], names: Sequence[str], config: FileConfig
) -> tuple[int, str, list[str], list[int]]:
    """The first line that has every name, with the delimiter that makes it so. The extension's is tried first."""
    usual = "\t" if content_suffix(path) in (".tsv", ".tab") else ","
    delimiters = [config.delimiter] if config.delimiter else list(dict.fromkeys([usual, *_DELIMITERS]))
    tried = []
    for number, line in enumerate(lines[:_LINES_ABOVE_A_HEADER]):
        for delimiter in delimiters:
            header = next(
                csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=delimiter not in " \t"), []
            )
            if (columns := _find(names, header, f"{path}: line {number + 1}")) is not None:
                return number, delimiter, header[: max(n for n, name in enumerate(header) if name.strip()) + 1], columns
            tried.append([cell for cell in header if cell.strip()])
    if not any(tried):
        raise InputError(f"{path}: it is empty. Give a table with a header and rows.")
    wanted = set(map(_folded, names))
    likeliest = max(tried, key=lambda header: (len(wanted & set(map(_folded, header))), len(header) > 1))
    raise InputError(
        f"{path}: no line is a header with the columns: {_lacking(names, likeliest)}. {_NAME_THEM}. If the cells are "
        "split wrongly, name the --delimiter."
    )


def _rows(
    path: Path, lines: list[str], first: int, delimiter: str, quoting: bool, width: int
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(
        lines[first:], delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE, strict=True,
        skipinitialspace=delimiter not in " \t",
    )  # fmt: skip
    remedy = "Close it, and double any inside it; or, if quotation marks are only text in this file, add --no-quoting."
    start = first
    try:
        for cells in reader:
            own = lines[start : first + reader.line_num]
            if delimiter == "\t" and len(own) > 1 and width > 1 and all(line.count("\t") >= width - 1 for line in own):
                raise InputError(f"{path}: line {start + 1}: a quotation mark joins {len(own)} whole rows. {remedy}")
            yield start + 1, cells
            start += len(own)
    except csv.Error:
        raise InputError(
            f"{path}: line {start + 1}: a quotation mark opens a cell but does not end it. {remedy}"
        ) from None


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def _find(names: Sequence[str], header: Sequence[str], place: str) -> list[int] | None:
    """In any letter case, unless one is exact."""
    matches = [
        [n for n, own in enumerate(header) if own == name]
        or [n for n, own in enumerate(header) if _folded(own) == _folded(name)]
        for name in names
    ]
    if not all(matches):
        return None
    for name, own in zip(names, matches, strict=True):
        if len(own) > 1:
            raise InputError(f"{place}: {len(own)} columns are named {name!r}. Rename all but one.")
    return [own[0] for own in matches]


def _lacking(names: Sequence[str], header: Sequence[str]) -> str:
    missing = [name for name in names if _folded(name) not in map(_folded, header)]
    found = ", ".join(repr(name[:40]) for name in header[:12]) or "its fields"
    return f"there is no {' or '.join(map(repr, missing))} among {found}"


def numbers_in(cells: Sequence[tuple[str, Any]], name: str) -> list[float]:
    """Each cell comes with its place. A comma is the decimal mark only where the column shows that it must be."""
    texts = [str(cell).strip().replace("\u2212", "-") for _, cell in cells]
    commas = [text for text in texts if "," in text]
    is_decimal = any(not re.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+", text) for text in commas)
    if is_decimal and not any("." in text for text in texts):
        texts = [text.replace(",", ".") for text in texts]
    for (place, cell), text in zip(cells, texts, strict=True):
        if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", text) or len(text) > 40:
            raise InputError(
                f"{place}: the column {name!r} has {str(cell)[:40]!r}, which is not plainly a number. Write it as "
                "1234.5, with no unit and no mark between thousands."
            )
    return [float(text) for text in texts]


def table_bytes(rows: Iterable[Sequence[object]], delimiter: str) -> bytes:
    """A text that a spreadsheet would run as a formula gets an apostrophe before it, and the BOM says it is UTF-8."""
    buffer = io.StringIO()
    safe = ([f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(buffer, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC).writerows(safe)
    return buffer.getvalue().encode("utf-8-sig", errors="replace")


def as_written(cell: Any) -> Any:
    """Undoes the apostrophe of `table_bytes`."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell) else cell

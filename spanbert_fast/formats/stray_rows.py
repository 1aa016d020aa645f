"""The lines of a table that are no examples: titles, units, blank rows and the headers of joined files."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from spanbert_fast.io.data_report import Note

# A row's location, and its cells.
Cells = tuple[str, list[Any]]

# What stands under a column's name to describe it: nothing, a rule, something in brackets, or a type.
_DESCRIPTION = re.compile(
    r"[-=_:\s]*|[(\[<].{0,30}[)\]>]|(free )?text|str(ing)?|n?(var)?char.*|int(eger|\d+)?|float\d*|double|number|"
    r"numeric|bool(ean)?|categor(y|ical)|class|label|factor|nominal|date(time)?|object|units?"
)
_ROWS_TO_JUDGE_BY = 50
_MISSING = ("", "na", "n/a", "nan", "null", "none", "-", "?")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def only_examples(rows: Iterable[Cells], header: Sequence[str], drops_units: bool, note: Note) -> Iterator[Cells]:
    """Each row has at least the header's cells. A row of units does no harm in prediction, and stays there."""
    kept = _without_blanks_and_headers(rows, header, note)
    top = list(islice(kept, _ROWS_TO_JUDGE_BY))
    if len(header) > 1 and len(top) > 2:
        (location, first), below = top[0], zip(*(cells for _, cells in top[1:]), strict=False)
        columns = list(zip(first, below, strict=False))
        describes = all(_is_unit(*column) or _is_description(*column) for column in columns)
        if describes and drops_units:
            note("passed over, since it gives the columns' units or types", location, ",".join(first))
            del top[0]
        elif describes or any(_is_unit(*column) for column in columns):
            note("read as an example, though it may give the columns' units", location, ",".join(first))
    yield from top
    yield from kept


def _without_blanks_and_headers(rows: Iterable[Cells], header: Sequence[str], note: Note) -> Iterator[Cells]:
    names = [folded(name) for name in header]
    blanks: list[str] = []  # Those at the table's end are not worth a word.
    for location, cells in rows:
        if not any(map(str.strip, cells)):
            blanks.append(location)
            continue
        for blank in blanks:
            note("passed over, being blank, and not counted in the rows' numbers", blank)
        blanks.clear()
        is_header = all(len(cell) < 200 and folded(cell) == name for cell, name in zip(cells, names, strict=False))
        if is_header and len(names) > 1:
            note("passed over, being the header again, as in files that were joined", location)
            continue
        if len(names) == 1 and cells[0].strip("\ufeff ") == header[0].strip():
            note("read as a text, though it is the same as the header", location)
        yield location, cells


def _is_description(cell: str, below: Sequence[str]) -> bool:
    return bool(_DESCRIPTION.fullmatch(folded(cell[:100]))) and not (cell.strip() and cell in below)


def _is_unit(cell: str, below: Sequence[str]) -> bool:
    """A word above numbers."""
    is_word = len(cell) < 20 and folded(cell) not in _MISSING and not _NUMBER.fullmatch(cell.strip())
    return is_word and all(_NUMBER.fullmatch(other.strip()) for other in below)

"""The lines of a table that are no examples: titles, units, blank rows and the headers of joined files."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from spanbert_fast.console import Tally
from spanbert_fast.tasks.corrections import corrections_are_on

# A row's place, and its cells.
Cells = tuple[str, list[Any]]

# What stands under a column's name to describe it: nothing, a rule, something in brackets, or a type.
_DESCRIPTION = re.compile(
    r"[-=_:\s]*|[(\[<].{0,30}[)\]>]|(free )?text|str(ing)?|n?(var)?char.*|int(eger|\d+)?|float\d*|double|number|"
    r"numeric|bool(ean)?|categor(y|ical)|class|label|factor|nominal|date(time)?|object|units?"
)
_MISSING = ("", "na", "n/a", "nan", "null", "none", "-", "?")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def only_examples(
    rows: Sequence[Cells], header: Sequence[str], places_above: Sequence[str], is_learned: bool
) -> list[Cells]:
    """Says which it leaves out. Each row has at least the header's cells.

    What looks like a row of units is left out only of what `is_learned`. In prediction it does no harm.
    """
    names, kept = [folded(name) for name in header], []
    last = max((number for number, (_, cells) in enumerate(rows) if any(map(str.strip, cells))), default=-1)
    with Tally("line") as faults:
        for place in places_above:
            faults.add("passed over, being above the header", place)
        for place, cells in rows[: last + 1]:
            if not any(map(str.strip, cells)):
                faults.add("passed over, being blank, and not counted in the rows' numbers", place)
            elif len(names) > 1 and all(
                len(cell) < 200 and folded(cell) == name for cell, name in zip(cells, names, strict=False)
            ):
                faults.add("passed over, being the header again, as in files that were joined", place)
            else:
                if len(names) == 1 and cells[0].strip("\ufeff ") == header[0].strip():
                    faults.add("read as a text, though it is the same as the header", place)
                kept.append((place, cells))
        if len(names) > 1 and len(kept) > 2:
            place, first = kept[0]
            columns = list(zip(first, zip(*(cells for _, cells in kept[1:50]), strict=False), strict=False))
            units = [_is_unit(*column) for column in columns]
            describes = all(is_unit or _is_description(*column) for is_unit, column in zip(units, columns, strict=True))
            if describes and is_learned and corrections_are_on():
                faults.add("passed over, since it gives the columns' units or types", place, ",".join(first))
                del kept[0]
            elif describes or any(units):
                faults.add("read as an example, though it may give the columns' units", place, ",".join(first))
    return kept


def _is_description(cell: str, below: Sequence[str]) -> bool:
    return bool(_DESCRIPTION.fullmatch(folded(cell[:100]))) and not (cell.strip() and cell in below)


def _is_unit(cell: str, below: Sequence[str]) -> bool:
    """A word above numbers."""
    is_word = len(cell) < 20 and folded(cell) not in _MISSING and not _NUMBER.fullmatch(cell.strip())
    return is_word and all(_NUMBER.fullmatch(own.strip()) for own in below)

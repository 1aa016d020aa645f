"""The lines of a table that are no examples: titles, units, blank rows and the headers of joined files."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from spanbert_fast.console import Tally

# A row's place, and its cells.
Cells = tuple[str, list[Any]]

# What stands under a column's name to describe it: nothing, a rule, something in brackets, or a type.
_DESCRIPTION = re.compile(
    r"[-=_:\s]*|[(\[<].{0,30}[)\]>]|(free )?text|str(ing)?|n?(var)?char.*|int(eger|\d+)?|float\d*|double|number|"
    r"numeric|bool(ean)?|categor(y|ical)|class|label|factor|nominal|date(time)?|object|units?"
)
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def only_examples(rows: Sequence[Cells], header: Sequence[str], places_above: Sequence[str]) -> list[Cells]:
    """Says which it leaves out. Each row has at least the header's cells."""
    names, kept = [folded(name) for name in header], []
    last = max((number for number, (_, cells) in enumerate(rows) if any(map(str.strip, cells))), default=-1)
    with Tally("line") as faults:
        for place in places_above:
            faults.add("passed over, being above the header", place)
        for place, cells in rows[: last + 1]:
            if not any(map(str.strip, cells)):
                if len(names) == 1:  # With more columns, it holds no cell that could be missed.
                    faults.add("passed over, being blank, and not counted in the rows' numbers", place)
            elif len(names) > 1 and all(
                len(cell) < 200 and folded(cell) == name for cell, name in zip(cells, names, strict=False)
            ):
                faults.add("passed over, being the header again, as in files that were joined", place)
            else:
                if len(names) == 1 and cells[0].strip("\ufeff ") == header[0].strip():
                    faults.add("read as a text, though it is the same as the header", place)
                kept.append((place, cells))
        if len(names) > 1 and len(kept) > 2 and _describes_columns(kept[0][1], [cells for _, cells in kept[1:50]]):
            faults.add("passed over, since it gives the columns' units or types", kept[0][0], ",".join(kept[0][1]))
            del kept[0]
    return kept


def _describes_columns(first: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether each cell is a description, or a word above numbers; and the other rows are not like that."""

    def is_description(cell: str) -> bool:
        return bool(_DESCRIPTION.fullmatch(folded(cell[:100])))

    def is_unit(cell: str, below: Sequence[str]) -> bool:
        is_new = cell not in below and len(cell) < 20 and not _NUMBER.fullmatch(cell.strip())
        return is_new and all(_NUMBER.fullmatch(own.strip()) for own in below)

    columns = list(zip(first, zip(*others, strict=False), strict=False))
    return all(
        is_unit(cell, below) or (is_description(cell) and not (cell.strip() and cell in below))
        for cell, below in columns
    )

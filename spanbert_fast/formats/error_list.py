"""A model's errors as a page, a table or JSON Lines. templates/errors.html writes the page."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, get_args

from spanbert_fast.documents.comparison import Annotated, Error, ErrorList, Kind
from spanbert_fast.formats.page import template
from spanbert_fast.formats.rows import TABLE_SUFFIXES, Row, Rows, table_bytes
from spanbert_fast.io.json_files import json_lines

SUFFIXES = (".html", *TABLE_SUFFIXES, ".jsonl")
_OF_A_SIDE = {"": str, "_label": str, "_start": int, "_end": int}
_SIDES = ("gold", "predicted")
_LABELS_IN_TABLES, _LABELS_TO_FILTER_BY, _ERRORS_ON_A_PAGE = 25, 200, 20_000


def error_bytes(found: ErrorList, suffix: str) -> Iterable[bytes]:
    if suffix == ".html":
        return _page(found)
    columns: dict[str, type] = {"id": str, "kind": str, "score": float}
    columns |= {side + ending: kind for side in _SIDES for ending, kind in _OF_A_SIDE.items()}
    columns |= {"question": str} if any(error.question for error in found.errors) else {}
    columns |= {"context": str, "location": str}
    rows = ({name: row[name] for name in columns} for row in map(_row, found.errors))
    return table_bytes(Rows(columns, rows), suffix) if suffix in TABLE_SUFFIXES else json_lines(rows)


def _row(error: Error) -> Row:
    document = error.document
    row: Row = {"id": document.id, "kind": error.kind, "score": error.score, "question": error.question}
    for name, side in zip(_SIDES, (error.gold, error.predicted), strict=True):
        offsets = [offset for span in side.spans for offset in span] if side else []
        cells = side and side.text, side and side.label, min(offsets, default=None), max(offsets, default=None)
        row |= {name + ending: cell for ending, cell in zip(_OF_A_SIDE, cells, strict=True)}
    return row | {"context": document.text[slice(*error.context)], "location": document.place}


def _labels_of(error: Error) -> list[str]:
    return list(dict.fromkeys(side.label for side in (error.gold, error.predicted) if side))


def _page(found: ErrorList) -> Iterator[bytes]:
    by_label = Counter(label for error in found.errors for label in _labels_of(error))
    by_label.update({label: 0 for pair in found.confusion for label in pair if label is not None})
    numbers = {label: number for number, (label, _) in enumerate(by_label.most_common(_LABELS_TO_FILTER_BY))}
    by_kind = Counter(error.kind for error in found.errors)
    values: dict[str, Any] = {
        "total": len(found.errors),
        "kinds": {kind: by_kind[kind] for kind in get_args(Kind) if by_kind[kind]},
        "labels": [(label, by_label[label]) for label in numbers if by_label[label]],
        "in_tables": sorted(list(numbers)[:_LABELS_IN_TABLES]),
        "left_out": len(by_label) - _LABELS_IN_TABLES,
        "counts": Counter((_labels_of(error)[0], error.kind) for error in found.errors),
        "confusion": found.confusion,
        "has_none": any(None in pair for pair in found.confusion),
        "errors": [
            (error, [numbers[label] for label in _labels_of(error) if label in numbers], _pieces(error))
            for error in found.errors[:_ERRORS_ON_A_PAGE]
        ],
    }
    yield template("errors.html").render(values).encode()


def _pieces(error: Error) -> list[tuple[str, str]]:
    """The context, cut wherever a span begins or ends. Each piece has the sides that it is in."""
    sides: dict[str, Annotated | None] = {"gold": error.gold, "predicted": error.predicted}
    spans = [(name, *span) for name, side in sides.items() if side for span in side.spans]
    cuts = sorted({*error.context, *(offset for _, *span in spans for offset in span)})
    return [
        (error.document.text[start:end], " ".join({name: 0 for name, first, last in spans if first <= start < last}))
        for start, end in pairwise(cuts)
    ]

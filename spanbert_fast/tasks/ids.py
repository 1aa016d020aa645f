"""Examples' ids: reading one, keeping them distinct, and matching predictions with gold examples by them."""

import json
import math
import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Any, Protocol, TypeVar

from spanbert_fast.io.errors import InputError


class Identified(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def place(self) -> str: ...


_Example = TypeVar("_Example", bound=Identified)
_Answer = TypeVar("_Answer", bound=Identified)


def as_name(value: object) -> str | None:
    """An id or a label as text, the same from a table as from JSON. None if it is empty, or no single value."""
    if isinstance(value, date | Decimal):  # Parquet has these.
        return str(value)
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, int | float):
        return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
    return (unicodedata.normalize("NFC", value.strip()) or None) if isinstance(value, str) else None


def note_id(example: Identified, places: dict[str, str], remedy: str = "Change one.") -> None:
    """Add it to the `places` of the ids so far, unless it is there."""
    if example.id in places:
        raise InputError(f"{example.place}: the id {example.id!r} is also that of {places[example.id]}. {remedy}")
    places[example.id] = example.place


def by_id(examples: Sequence[_Example]) -> dict[str, _Example]:
    places: dict[str, str] = {}
    for example in examples:
        note_id(example, places)
    return {example.id: example for example in examples}


def require_known_ids(predicted: Sequence[Identified], gold: Mapping[str, Identified]) -> None:
    for example in predicted:
        if example.id not in gold:
            raise InputError(
                f"{example.place}: the id {example.id!r} is not in the gold data, whose first is {next(iter(gold))!r}. "
                "Give --pred the predictions for this --gold."
            )


def matched_by_file(
    gold: Sequence[tuple[str | None, _Example]], predicted: Sequence[tuple[str | None, _Answer]]
) -> tuple[list[_Example], list[_Answer]]:
    """Each comes with the file that it is of. If several files use one id, every id gets its file's name before it.

    Predictions for files that are not among the gold ones are then left out.
    """
    if not (_files_share_an_id(gold) or _files_share_an_id(predicted)):
        return [example for _, example in gold], [answer for _, answer in predicted]
    real_path = cache(os.path.realpath)
    gold_names = {real_path(file): file for file, _ in gold if file}
    answers = [
        _in_file(answer, gold_names[real_path(file)])
        for file, answer in predicted
        if file and real_path(file) in gold_names
    ]
    if not answers:
        file, first = predicted[0]
        found = f"is for {file}, which is no gold file" if file else "names no file"
        raise InputError(
            f"{first.place}: several files use the same ids, so predictions are matched by their field 'file' too, and "
            f"this one {found}. Give --gold the files that `predict` read, from the same working directory."
        )
    return [_in_file(example, file) for file, example in gold], answers


def _files_share_an_id(examples: Sequence[tuple[str | None, Identified]]) -> bool:
    return len({(file, example.id) for file, example in examples}) > len({example.id for _, example in examples})


def _in_file(example: Any, file: str | None) -> Any:
    return replace(example, id=f"{file}: {example.id}")

"""Labels: reading one, learning the set, and predicting one."""

import json
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.console import counted, say
from spanbert_fast.errors import InputError


class Labelled(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def label(self) -> object: ...
    @property
    def place(self) -> str: ...


@dataclass(frozen=True)
class Classification:
    label: str | float
    """The likeliest label, or for a model that predicts a number, that."""
    probabilities: dict[str, float]
    """Of every label, the likeliest first. It is empty for a number."""


def classification(logits: NDArray[np.float32], labels: Sequence[str]) -> Classification:
    weights = np.exp(logits.astype(float) - logits.max())
    shares = (weights / weights.sum()).tolist()
    probabilities = {labels[number]: shares[number] for number in np.argsort(-logits, kind="stable").tolist()}
    return Classification(next(iter(probabilities)), probabilities)


def as_name(value: object) -> str | None:
    """A label or an id as text, the same from a table as from JSON. None if it is empty, or no single value."""
    if isinstance(value, date | Decimal):  # Parquet has these.
        return str(value)
    if isinstance(value, float):
        value = int(value) if value.is_integer() else None if value != value else value
    if isinstance(value, int | float):
        return json.dumps(value)
    return (unicodedata.normalize("NFC", value.strip()) or None) if isinstance(value, str) else None


def labels_of(examples: Sequence[Labelled]) -> list[str]:
    counts = Counter(str(example.label) for example in examples)
    if len(counts) < 2:
        raise InputError(
            f"{examples[0].place}: this and every other training example has the label {examples[0].label!r}. Give "
            "examples of at least two labels."
        )
    spellings: dict[str, str] = {}
    for label, _ in counts.most_common():
        if (usual := spellings.setdefault(label.casefold().removesuffix(".0").rstrip("."), label)) != label:
            first = next(example for example in examples if example.label == label)
            say(f"warning: {first.place}: the label {label!r} looks like {usual!r}, but is learned as another.")
    return sorted(counts)


def warn_of_unseen(dev: Sequence[Labelled], labels: Sequence[str]) -> None:
    _warn_of_others(dev, labels, "dev example", "never seen in training")


def warn_of_strays(predicted: Sequence[Labelled], labels: Sequence[str]) -> None:
    _warn_of_others(predicted, labels, "prediction", f"that the gold data, with such as {labels[0]!r}, lacks")


def _warn_of_others(examples: Sequence[Labelled], labels: Sequence[str], noun: str, fault: str) -> None:
    known = set(labels)
    if others := [example for example in examples if example.label not in known]:
        names = list(dict.fromkeys(repr(example.label) for example in others))
        say(
            f"warning: {counted(len(others), noun)} must count as wrong, having a label {fault}: "
            f"{', '.join(names[:20])}{', ...' * (len(names) > 20)}. The first is at {others[0].place}."
        )


def by_id(examples: Sequence[Labelled]) -> dict[str, Labelled]:
    found: dict[str, Labelled] = {}
    for example in examples:
        if (first := found.setdefault(example.id, example)) is not example:
            raise InputError(f"{example.place}: the id {example.id!r} is also that of {first.place}. Change one.")
    return found


def require_known_ids(predicted: Sequence[Labelled], gold: Mapping[str, Labelled]) -> None:
    if stray := next((example for example in predicted if example.id not in gold), None):
        raise InputError(
            f"{stray.place}: the id {stray.id!r} is not in the gold data, whose first is {next(iter(gold))!r}. Give "
            "--pred the predictions for this --gold."
        )

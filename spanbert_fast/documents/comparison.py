"""Predictions beside their gold labels, in one form for every task, and the errors that are found in them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from spanbert_fast.documents.document import Document, Offsets

Kind = Literal["missed", "spurious", "boundary", "type", "link"]
Part = Literal["entities", "relations", "clusters", "answers", "labels", "label", "number"]
"""A field of `Document`. For the last two, `labels` has at most one label, or one number as text."""


class Compared(NamedTuple):
    """Two documents with one text."""

    gold: Document
    predicted: Document
    probabilities: Mapping[str, float] = {}
    """Of the predicted `labels`, and of those that were not predicted."""


class Scored(NamedTuple):
    """What a task's `score` gives."""

    metrics: dict[str, Any]
    part: Part
    compared: Iterable[Compared]
    """Only --errors reads it, so a generator costs nothing otherwise."""


class Annotated(NamedTuple):
    """One side of an error: an entity, a relation, a mention, an answer or a label."""

    label: str
    text: str
    spans: tuple[Offsets, ...] = ()
    score: float | None = None


class Error(NamedTuple):
    document: Document
    kind: Kind
    gold: Annotated | None
    predicted: Annotated | None
    score: float | None
    """How sure the model was."""
    context: Offsets
    question: str | None = None


@dataclass
class ErrorList:
    errors: list[Error] = field(default_factory=list)
    confusion: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)
    """By gold and predicted label, the right ones included. None stands for no label."""

"""What a layout says of one document, before anything is checked. Each layout fills one, and `building` checks it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from spanbert_fast.documents.document import Complete, Offsets
from spanbert_fast.io.errors import InputError


class UnreadLabels(InputError):
    """A record's text can be read, but not what is marked in it. That stops training, but not prediction."""


class Mark(NamedTuple):
    """An entity, a mention or an answer."""

    start: Any
    end: Any
    """Exclusive."""
    label: Any = None
    """An answer's is its question."""
    quote: Any = None
    """What the file says that it covers."""
    key: Any = None
    """What links call it."""
    score: Any = None
    place: str = ""


class Link(NamedTuple):
    subject: Any
    object: Any
    """Both are keys of marks."""
    label: Any
    score: Any = None
    place: str = ""


@dataclass
class Draft:
    text: Any
    id: Any = None
    entities: Sequence[Mark] | None = None
    relations: Sequence[Link] | None = None
    clusters: Sequence[Sequence[Mark]] | None = None
    answers: Sequence[Mark] | None = None
    question: Any = None
    """What is asked of it, even if nobody has marked an answer yet."""
    labels: Sequence[Any] | None = None
    words: Sequence[Offsets] | None = None
    """If there are any, marks count these and not characters."""
    sentences: Sequence[Offsets] | None = None
    complete: Complete | None = None
    """Its ranges count characters."""
    unknown: Sequence[Mark] = ()
    """Stretches that are not labelled. One with a label is an entity that cannot be read."""
    may_be_unopened: bool = False
    """Whether it has no entity, in a layout that looks the same before anyone has labelled it."""
    is_exported: bool = False
    """Whether a tool wrote it. A fault is then counted, where one in a record that a person edits is an error."""

    def unmarked(self) -> "Draft":
        return Draft(self.text, self.id, words=self.words, sentences=self.sentences)

"""What a layout says of one document, before anything is checked. Each layout fills one, and `building` checks it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from spanbert_fast.documents.document import Complete, Offsets
from spanbert_fast.io.errors import InputError

SHAPE = 'A record looks like {"text": "Acme grew.", "entities": [{"start": 0, "end": 4, "label": "ORG"}]}.'


class UnreadLabels(InputError):
    """A record's text can be read, but not what is marked in it. That stops training, but not prediction."""


class Annotation(NamedTuple):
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
    entities: Sequence[Annotation] | None = None
    relations: Sequence[Link] | None = None
    clusters: Sequence[Sequence[Annotation]] | None = None
    answers: Sequence[Annotation] | None = None
    question: Any = None
    """What is asked of it, even if nobody has marked an answer yet."""
    labels: Sequence[Any] | None = None
    words: Sequence[Offsets] | None = None
    """If there are any, marks count these and not characters."""
    sentences: Sequence[Offsets] | None = None
    complete: Complete | None = None
    """Its ranges count characters."""
    unknown: Sequence[Annotation] = ()
    """Stretches that are not labelled. One with a label is an entity that cannot be read."""
    may_be_unopened: bool = False
    """Whether it has no entity, in a layout that looks the same before anyone has labelled it."""
    is_exported: bool = False
    """Whether a tool wrote it. An error is then counted, where one in a record that a person edits is an error."""

    def unmarked(self) -> "Draft":
        return Draft(self.text, self.id, words=self.words, sentences=self.sentences)


def first(record: Mapping[str, Any], *names: str) -> Any:
    """The value of the first that it has. A table's row has null for a field that only other rows have."""
    return next((record[name] for name in names if record.get(name) is not None), None)


def listed(value: Any, name: str, location: str, *kinds: type) -> list[Any]:
    """A list whose items are of the `kinds`; None is an empty one. `name` is the field that it is in."""
    columns = list(value.values()) if isinstance(value, dict) else []
    if columns and all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        value = [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]  # As Hugging Face has it.
    if value is not None and not isinstance(value, list):
        raise unread(value, name, location)
    for item in value or ():
        if not isinstance(item, kinds):
            raise unread(item, name, location)
    return value or []


def unread(value: Any, name: str, location: str) -> UnreadLabels:
    return UnreadLabels(f"{location}: the field {name!r} has {repr(value)[:60]}, and that layout is not read. {SHAPE}")

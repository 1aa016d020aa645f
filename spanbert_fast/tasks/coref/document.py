"""A document in words, with its clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from spanbert_fast.tasks.coref.config import GENRES

# A mention is its first and its last word, counted from 0 through the whole document.
Span = tuple[int, int]
Clusters = list[list[Span]]


@dataclass(frozen=True, kw_only=True)
class Document:
    key: str
    sentences: Sequence[Sequence[str]]
    clusters: Clusters | None = None
    """None if it is unlabelled."""
    speakers: Sequence[str] | None = None
    """One for each word."""
    genre: str | None = None
    header: str | None = field(default=None, repr=False)
    """What follows `#begin document`. The reference scorer matches documents by it."""
    is_named: bool = field(default=True, repr=False)
    """Whether its key is the data's own, and not made of its file's name."""
    text: str | None = field(default=None, repr=False)
    offsets: Sequence[tuple[int, int]] = field(default=(), repr=False)
    """If it was plain text: that, and each word's characters in it."""
    place: str = field(default="", repr=False)

    @cached_property
    def words(self) -> list[str]:
        return [word for sentence in self.sentences for word in sentence]


def genre_of(key: str) -> str | None:
    """OntoNotes's names begin with their genre."""
    return start if (start := key.partition("/")[0]) in GENRES else None

"""A text, and what is marked in it. Offsets count its characters from 0, and leave the end out."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any

from spanbert_fast.documents.clusters import resolved
from spanbert_fast.documents.names import folded

Offsets = tuple[int, int]
WordSpan = tuple[int, int]
"""A first and a last word, counted from 0 through the whole document."""
WordClusters = list[list[WordSpan]]


@dataclass(frozen=True, slots=True)
class Span:
    start: int
    end: int
    text: str
    """Exactly the document's `text[start:end]`."""

    def to_dict(self) -> dict[str, Any]:
        return {"start": self.start, "end": self.end, "text": self.text}


@dataclass(frozen=True, slots=True)
class Mention(Span):
    first_word: int
    last_word: int
    """Words count from 0 through the whole text, and punctuation marks count too."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, slots=True)
class Entity:
    start: int
    end: int
    text: str
    label: str
    score: float | None = None
    """A model's probability. A person's label has none."""

    def to_dict(self) -> dict[str, Any]:
        return _given(start=self.start, end=self.end, text=self.text, label=self.label, score=self.score)


@dataclass(frozen=True, slots=True)
class Relation:
    subject: int
    object: int
    """Both are positions in the document's `entities`."""
    label: str
    score: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return _given(subject=self.subject, object=self.object, label=self.label, score=self.score)


@dataclass(frozen=True, slots=True)
class MarkedAnswer:
    question: str
    start: int | None
    end: int | None
    """Both are None if the text has no answer."""
    text: str
    score: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return _given(question=self.question, start=self.start, end=self.end, text=self.text, score=self.score)


@dataclass(frozen=True, slots=True)
class Complete:
    """What a document is fully labelled for. Outside that, what is not marked is neither right nor wrong."""

    types: tuple[str, ...] | None = None
    """Of entities, of relations, or among a text's several labels. None means all."""
    ranges: tuple[Offsets, ...] | None = None
    """None means the whole text."""

    def has_type(self, label: str) -> bool:
        return self.types is None or folded(label) in map(folded, self.types)

    def has_span(self, start: int, end: int) -> bool:
        return self.ranges is None or any(first <= start and end <= last for first, last in self.ranges)

    def covers(self, label: str, spans: Iterable[Sequence[int]]) -> bool:
        """Whether an entity or a relation that is not marked there is wrong. A span begins with its offsets."""
        return self.has_type(label) and all(self.has_span(*span[:2]) for span in spans)

    def without(self, holes: Iterable[Offsets], length: int) -> "Complete":
        """`length` is the text's."""
        ranges = [(0, length)] if self.ranges is None else list(self.ranges)
        for start, end in holes:
            parts = (part for first, last in ranges for part in ((first, min(last, start)), (max(first, end), last)))
            ranges = [(first, last) for first, last in parts if first < last]
        return replace(self, ranges=tuple(ranges))

    def to_dict(self) -> dict[str, Any]:
        return _given(
            types=None if self.types is None else list(self.types),
            ranges=None if self.ranges is None else list(map(list, self.ranges)),
        )


UNLABELLED = Complete(ranges=())


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a format must know in order to write a document back, or to match it with its prediction."""

    is_named: bool = True
    """Whether the id is the data's own, and not made of its file's name."""
    is_joined: bool = False
    """Whether the text was made by joining words, so that its spacing says nothing."""
    header: str | None = None
    """What follows `#begin document` in CoNLL. The reference scorer matches documents by it."""
    conllu: Sequence[str] | None = None
    """If it was CoNLL-U: its lines."""
    predicted_for: str | None = None
    """If it is a prediction: the file that it says it was read from."""


@dataclass(frozen=True, kw_only=True)
class Document:
    """A part that is None was not looked for. One that is empty was, and the text has none."""

    id: str = ""
    text: str
    entities: Sequence[Entity] | None = None
    """They may nest."""
    relations: Sequence[Relation] | None = None
    clusters: Sequence[Sequence[Span]] | None = None
    """Each holds the mentions of one thing."""
    answers: Sequence[MarkedAnswer] | None = None
    labels: Sequence[str] | None = None
    """Of the whole text."""
    complete: Complete | None = None
    """Left out, it is labelled everywhere and for every type."""
    dropped: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False, compare=False)
    """For "entities" and "relations": the labels of those that its file has, and that could not be read."""
    words: Sequence[Offsets] | None = field(default=None, repr=False, compare=False)
    sentences: Sequence[Offsets] | None = field(default=None, repr=False, compare=False)
    """These two are there if the data came split into them, or was split for coreference."""
    speakers: Sequence[str] | None = field(default=None, repr=False, compare=False)
    """One for each word."""
    genre: str | None = field(default=None, repr=False, compare=False)
    origin: Origin = field(default=Origin(), repr=False, compare=False)
    place: str = field(default="", repr=False, compare=False)
    """Where it was read, for messages."""
    source: str = field(default="", repr=False, compare=False)
    """If it is labelled data: its file, or the folder in which each document has a file."""

    @cached_property
    def word_texts(self) -> list[str]:
        return [self.text[start:end] for start, end in self.words or ()]

    @cached_property
    def sentence_ends(self) -> list[int]:
        """For each sentence, the number of words up to its end."""
        starts = [start for start, _ in self.words or ()]
        return [*(bisect_left(starts, start) for start, _ in (self.sentences or ())[1:]), len(starts)] if starts else []

    @cached_property
    def sentence_words(self) -> list[list[str]]:
        return [self.word_texts[first:end] for first, end in pairwise([0, *self.sentence_ends])]

    def unmarked(self) -> "Document":
        parts: dict[str, Any] = dict.fromkeys(["entities", "relations", "clusters", "answers", "labels", "complete"])
        return replace(self, dropped={}, **parts)

    def excerpt(self, start: int, end: int) -> "Document":
        """With the entities and the relations that lie in it."""
        inside = [(at, e) for at, e in enumerate(self.entities or ()) if start <= e.start and e.end <= end]
        moved = {at: number for number, (at, _) in enumerate(inside)}
        relations = (r for r in self.relations or () if r.subject in moved and r.object in moved)
        return Document(
            id=self.id,
            text=self.text[start:end],
            entities=self.entities and [replace(e, start=e.start - start, end=e.end - start) for _, e in inside],
            relations=self.relations
            and [replace(r, subject=moved[r.subject], object=moved[r.object]) for r in relations],
        )

    def to_dict(self) -> dict[str, Any]:
        """The record that `extract` writes, and that every reader takes."""

        def dicts(items: Sequence[Any] | None) -> list[dict[str, Any]] | None:
            return None if items is None else [item.to_dict() for item in items]

        return _given(
            id=self.id,
            text=self.text,
            entities=dicts(self.entities),
            relations=dicts(self.relations),
            clusters=None if self.clusters is None else list(map(dicts, self.clusters)),
            answers=dicts(self.answers),
            labels=None if self.labels is None else list(self.labels),
            complete=self.complete and self.complete.to_dict(),
        )

    @staticmethod
    def from_dict(record: Mapping[str, Any]) -> "Document":
        """From what `to_dict` gives, or from a record of any other layout that is read."""
        return _from_formats("reading:as_document")(record, "the record")

    def resolved(self) -> str:
        """The text, with each English pronoun of the third person replaced by its cluster's representative."""
        return resolved(self.text, self.clusters or ())

    def to_html(self) -> str:
        """Part of a page, with everything marked in the text. It needs no script and no other file."""
        return _from_formats("page:fragment")(self)

    def _repr_html_(self) -> str:
        return self.to_html()


def _from_formats(name: str) -> Any:
    """Two methods are shortcuts for users. They look their format up when called, so the record depends on none."""
    return resolve_name(f"spanbert_fast.formats.{name}")


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}

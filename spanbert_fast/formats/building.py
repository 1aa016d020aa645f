"""From a layout's draft to a `Document`: every check and correction is here."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

from spanbert_fast.documents import offsets
from spanbert_fast.documents.clusters import Cluster
from spanbert_fast.documents.document import Complete, Document, Entity, MarkedAnswer, Offsets, Relation, Span
from spanbert_fast.documents.names import as_name
from spanbert_fast.formats.draft import Annotation, Draft, Link
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted
from spanbert_fast.io.text_files import without_surrogates

_NEARBY_CHARACTERS = 20


def convention_of(drafts: Sequence[Draft], location: str, note: Note) -> str:
    """How the offsets of a file's drafts are counted."""
    counted_in_characters = (draft for draft in drafts if draft.words is None and isinstance(draft.text, str))
    records = ((draft.text, list(_given_spans(draft))) for draft in counted_in_characters)
    return offsets.convention_of(records, location, note)


def _given_spans(draft: Draft) -> dict[offsets.GivenSpan, None]:
    marks = chain(draft.entities or (), draft.answers or (), *(draft.clusters or ()))
    return dict.fromkeys(filter(None, map(_given_span, marks)))


def _given_span(mark: Annotation) -> offsets.GivenSpan | None:
    span = offsets.as_span(mark.start, mark.end)
    return span and offsets.GivenSpan(*span, mark.quote if isinstance(mark.quote, str) else None)


def built(draft: Draft, unnamed: str, location: str, note: Note, convention: str | None = None) -> Document:
    """`unnamed` is its id if it has none. With no `convention` for its offsets, it is a file of its own."""
    if not isinstance(draft.text, str):
        raise InputError(f"{location}: its text is {_shown(draft.text)}. Give it a string, or remove the record.")
    builder = _Builder(draft, location, note, convention or convention_of([draft], location, note))
    entities, positions = builder.entities(draft.entities or ())
    return Document(
        id=as_name(draft.id) or unnamed,
        text=builder.text,
        entities=None if draft.entities is None else entities,
        relations=None if draft.relations is None else builder.relations(draft.relations, positions),
        clusters=None if draft.clusters is None else list(filter(None, map(builder.cluster, draft.clusters))),
        answers=None if draft.answers is None else list(filter(None, map(builder.answer, draft.answers))),
        labels=None if draft.labels is None else [builder.name(label, "a label") for label in draft.labels],
        complete=builder.complete(),
        dropped=builder.dropped,
        words=None
        if draft.words is None
        else [(start, end) for start, end in draft.words if draft.text[start:end].strip()],
        sentences=draft.sentences,
        place=location,
    )


class _Builder:
    def __init__(self, draft: Draft, location: str, note: Note, convention: str) -> None:
        self.text = without_surrogates(draft.text)
        self._draft, self._location, self._note = draft, location, note
        given = list(_given_spans(draft))
        spans = offsets.realigned(self.text, given, convention if draft.words is None else offsets.OURS)
        self._realigned = dict(zip(given, spans, strict=True))
        self._holes: list[Offsets] = []
        self.dropped: dict[str, list[str]] = {}

    def complete(self) -> Complete | None:
        """Call it last, since a span that is left out makes its place unlabelled."""
        words = self._draft.words
        for mark in self._draft.unknown:
            self._holes.append((words[mark.start][0], words[mark.end - 1][1]) if words else (mark.start, mark.end))
            self._drop("entities", mark.label)
        complete = self._draft.complete
        return (complete or Complete()).without(self._holes, len(self.text)) if self._holes else complete

    def _drop(self, part: str, label: Any) -> None:
        if name := as_name(label):
            self.dropped.setdefault(part, []).append(name)

    def entities(self, marks: Sequence[Annotation]) -> tuple[list[Entity], dict[str | None, int | None]]:
        """In order and each once; and by its key, the index of each mark among them, or None if it is left out."""
        found: dict[tuple[int, int, str], Entity] = {}
        keyed: dict[str | None, tuple[int, int, str] | None] = {}
        for mark in marks:
            key, span = as_name(mark.key), self._span(mark, "an entity")
            identity = None
            if span:
                label = self.name(mark.label, f"the label of the entity {span.text[:40]!r}", mark.place)
                identity = (span.start, -span.end, label)
                found.setdefault(identity, Entity(span.start, span.end, span.text, label, _score(mark.score)))
            if key is not None and keyed.setdefault(key, identity) != identity and self._draft.relations:
                location = mark.place or self._location
                self._note("two entities have one id or span, and its relations go to the first", location, key)
        positions = {identity: number for number, identity in enumerate(sorted(found))}
        return [found[identity] for identity in positions], {key: to and positions[to] for key, to in keyed.items()}

    def relations(self, links: Sequence[Link], positions: dict[str | None, int | None]) -> list[Relation]:
        found: dict[tuple[int, int, str], Relation] = {}
        for link in links:
            location, label = (
                link.place or self._location,
                self.name(link.label, "the label of a relation", link.place),
            )
            unknown = [end for end in (link.subject, link.object) if as_name(end) not in positions]
            if unknown and not self._draft.is_exported:
                raise InputError(
                    f"{location}: an end of the relation {label!r} is {_shown(unknown[0])}, which names none of the "
                    f"{len(positions)} entities. Give an entity's index in their list, counted from 0."
                )
            subject, other = positions.get(as_name(link.subject)), positions.get(as_name(link.object))
            if subject is None or other is None:
                problem = "a relation is left out, since an end of it is missing or is left out"
                self._note(problem, location, label, lost="relations")
                self._drop("relations", label)
            elif subject == other:
                self._note("a relation of an entity with itself is left out", location, label, lost="relations")
                self._drop("relations", label)
            else:
                found.setdefault((subject, other, label), Relation(subject, other, label, _score(link.score)))
        return list(found.values())

    def cluster(self, marks: Sequence[Annotation]) -> list[Span]:
        return Cluster(dict.fromkeys(filter(None, (self._span(mark, "a mention") for mark in marks))))

    def answer(self, mark: Annotation) -> MarkedAnswer | None:
        question = self.name(mark.label, "the question of an answer")
        if mark.start is None and mark.end is None:
            return MarkedAnswer(question, None, None, as_name(mark.quote) or "", _score(mark.score))
        span = self._span(mark, "an answer")
        return MarkedAnswer(question, span.start, span.end, span.text, _score(mark.score)) if span else None

    def name(self, value: Any, what: str, location: str = "") -> str:
        if (name := as_name(value)) is None:
            raise InputError(f"{location or self._location}: {what} is {_shown(value)}. Give it a string.")
        return without_surrogates(name)

    def _span(self, mark: Annotation, what: str) -> Span | None:
        """None if it is left out."""
        location = mark.place or self._location
        if not (found := self._characters(mark, what, location)):
            if what == "an entity":
                self._drop("entities", mark.label)
            return None
        start, end = found
        covered = self.text[start:end]
        if not (trimmed := covered.strip()):
            self._note("a span that is empty or only white space is left out", location)
            return None
        start += len(covered) - len(covered.lstrip())
        is_unproven = self._draft.words is None and not isinstance(mark.quote, str)
        if is_unproven and offsets.cuts_a_word(self.text, (start, start + len(trimmed))):
            self._note(offsets.CUTS_A_WORD, location, trimmed)
        return Span(start, start + len(trimmed), trimmed)

    def _characters(self, mark: Annotation, what: str, location: str) -> Offsets | None:
        words, given = self._draft.words, _given_span(mark)
        if not given:
            shown = f"its start is {_shown(mark.start)} and its end is {_shown(mark.end)}"
            raise InputError(f"{location}: {what} needs whole numbers for offsets, but {shown}. Correct them.")
        start, end = self._realigned[given]
        if words is not None:
            if not 0 <= start < end <= len(words):
                raise InputError(
                    f"{location}: {what} covers the words {start} to {end - 1}, but the document has {len(words)}. "
                    "They count from 0, through all its sentences."
                )
            return words[start][0], words[end - 1][1]
        is_inside = 0 <= start <= end <= len(self.text)
        if is_inside and (not isinstance(mark.quote, str) or offsets.is_same(self.text[start:end], mark.quote)):
            return start, end
        if self._draft.is_exported and isinstance(mark.quote, str):
            return self._nearby(mark.quote, min(start if start >= 0 else given[0], len(self.text)), location)
        if is_inside:
            raise InputError(
                f"{location}: {what} has the text {_shown(mark.quote)}, but the characters {start} to {end} are "
                f"{_shown(self.text[start:end])}. Correct its offsets, or correct or remove its text."
            )
        raise InputError(
            f"{location}: {what} covers the characters {given[0]} to {given[1]}, but the text has "
            f"{counted(len(self.text), 'character')}. They count from 0, and the end is left out."
        )

    def _nearby(self, quote: str, start: int, location: str) -> Offsets | None:
        pattern = re.compile(r"\s+".join(map(re.escape, quote.split())))
        matches = pattern.finditer(self.text, start - _NEARBY_CHARACTERS, start + len(quote) + _NEARBY_CHARACTERS)
        spans = [match.span() for match in matches if offsets.is_whole_words(self.text, match.span())]
        if len(spans) == 1:
            self._note("a span is moved to its quoted text, which is near its offsets", location, quote)
            return spans[0]
        problem = "a span is left out, since its quoted text is not at its offsets"
        self._note(problem, location, quote, lost="entities")
        anywhere = [match.span() for match in pattern.finditer(self.text)] if quote.strip() else []
        self._holes += [(start, start + len(quote)), *anywhere]
        return None


def _score(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None  # NaN fails this too.


def _shown(value: Any) -> str:
    return "missing" if value is None else repr(value)[:40]

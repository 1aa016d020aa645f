"""Documents as HTML. This lays them out, and templates/page.html writes them."""

import re
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from markupsafe import Markup

from spanbert_fast.documents.document import Document, MarkedAnswer, Offsets, Relation
from spanbert_fast.formats.page_marks import Mark, marked, printable
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted

MOST_GROUPS = 200  # Each has a rule. A document's further clusters, and a passage's further relations, do not light up.
_HUES = (255, 150, 55, 330, 200, 100, 20, 295, 175, 125, 355, 228, 78, 275, 38, 312)  # OKLCH's; neighbours differ.
_APART = 35  # Degrees between hues that are easily told apart.
_USUAL = {"PER": 0, "PERSON": 0, "LOC": 1, "LOCATION": 1, "ORG": 2, "MISC": 3, "GPE": 4, "DATE": 5, "FAC": 6, "VEH": 7}
_BREAK = re.compile(r"(?P<line>\n[\r\n]*)|[.!?] +(?=\S)|[\u3002\uff01\uff1f](?=\w)")
_RELATIONS_IN_A_PASSAGE = 6  # With more, a line is broken after a sentence, which keeps their list beside their text.
_PASSAGE_CHARACTERS = 2000  # Lines with no relation are gathered until they have so many.
_LISTED_CLUSTERS = 24
_QUOTED_CHARACTERS = 60
_LONG_TEXT = 20_000  # Of such a text, a browser lays out only the passages in sight.


def nth_hue(number: int) -> int:
    return _HUES[number % len(_HUES)]


class Palette(dict[str, int]):
    """Each label's hue. It follows from the label alone, unless an earlier label has one much like that."""

    def __missing__(self, label: str) -> int:
        first = _USUAL.get(label.upper(), zlib.crc32(label.encode(errors="replace")))
        taken = list(self.values()) if len(self) < len(_HUES) else []

        def room(hue: int) -> int:
            return min([_APART, *(abs((hue - other + 180) % 360 - 180) for other in taken)])

        self[label] = max((nth_hue(first + step) for step in range(len(_HUES))), key=room)
        return self[label]


_FRAGMENT_HUES = Palette()  # A label keeps its colour from one cell of a notebook to the next.


class Chip(NamedTuple):
    text: str
    hue: int | None = None
    tag: str = ""
    times: str = ""
    group: str = ""


class RelationRow(NamedTuple):
    subject: Chip
    label: str
    object: Chip
    title: str
    group: str
    repeats_subject: bool


class Passage(NamedTuple):
    html: Markup
    relations: list[RelationRow]
    too_deep: list[Chip]


def page(documents: Iterable[Document]) -> Iterator[bytes]:
    """A whole page, with one part for each document as it comes."""
    yield _macros().head(MOST_GROUPS).encode()
    legend, count = _Legend(Palette()), 0
    for document in documents:
        count += 1
        yield _macros().article(_View(document, legend)).encode()
    yield _macros().foot(counted(count, "document"), legend.rows()).encode()


def fragment(document: Document) -> str:
    """For a notebook or another page, which its styles leave alone."""
    legend = _Legend(_FRAGMENT_HUES)
    view = _View(document, legend)
    legend.labels.clear()  # The document shows them itself.
    return str(_macros().fragment(view, legend.rows()))


def _macros() -> Any:
    return template("page.html").module


@cache
def template(name: str) -> Any:
    from jinja2 import Environment, PackageLoader

    def finalize(value: Any) -> Any:
        return printable(value) if type(value) is str else value

    loader = PackageLoader("spanbert_fast.formats")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, finalize=finalize)
    return environment.get_template(name)


class _Legend:
    def __init__(self, hues: Palette) -> None:
        self.hues = hues
        self.entities: Counter[str] = Counter()
        self.relations: Counter[str] = Counter()
        self.labels: Counter[str] = Counter()

    def rows(self) -> dict[str, list[Chip]]:
        def chips(counts: Counter[str], has_hues: bool) -> list[Chip]:
            return [
                Chip(label, self.hues[label] if has_hues else None, times=f"{count:,}")
                for label, count in counts.most_common()
            ]

        return {
            "Labels": chips(self.labels, True),
            "Entities": chips(self.entities, True),
            "Relations": chips(self.relations, False),
        }


class _View:
    """What the template shows of one document. Making it adds to the legend."""

    def __init__(self, document: Document, legend: _Legend) -> None:
        _check(document)
        self._document, self.name, self.text = document, document.id, printable(document.text)
        self.document_groups = self.passage_groups = 0
        legend.entities.update(entity.label for entity in document.entities or ())
        legend.relations.update(relation.label for relation in document.relations or ())
        legend.labels.update(document.labels or ())
        self._marks: list[Mark] = []  # Of two with one span, the earlier is drawn around the later.
        self._entities = [
            Mark(e.start, e.end, ["sbf-entity"], e.label, _scored(e.label, e.score), legend.hues[e.label])
            for e in document.entities or ()
        ]
        self.labels = [Chip(label, legend.hues[label]) for label in document.labels or ()]
        self.questions, self.clusters = list(self._questions()), self._clusters()
        self._marks += self._entities
        self.passages = list(self._passages())
        has = {
            "document": True,
            "tagged": document.entities,
            "related": document.relations,
            "long": len(self.text) > _LONG_TEXT,
        }
        self.classes = [f"sbf-{name}" for name, is_so in has.items() if is_so]

    def _new_group(self) -> str:
        if self.document_groups == MOST_GROUPS:
            return ""
        self.document_groups += 1
        return f"sbf-d{self.document_groups - 1}"

    def _questions(self) -> Iterator[tuple[Chip, list[tuple[Chip | None, float | None]]]]:
        """Each with its answers and their scores."""
        by_question: dict[str, list[MarkedAnswer]] = {}
        for answer in dict.fromkeys(self._document.answers or ()):
            by_question.setdefault(answer.question, []).append(answer)
        for number, (question, answers) in enumerate(by_question.items()):
            asked, shown = Chip(question, nth_hue(number), f"Q{number + 1}", group=self._new_group()), []
            for answer in answers:
                chip = None
                if answer.start is not None and answer.end is not None:
                    title, groups = _scored(question, answer.score), asked.group.split()
                    self._marks.append(
                        Mark(answer.start, answer.end, ["sbf-answer"], asked.tag, title, asked.hue, groups)
                    )
                    chip = self._quoted(self._marks[-1])
                shown.append((chip, answer.score))
            yield asked, shown

    def _clusters(self) -> list[Chip | str]:
        """They are numbered as they come, and the largest are listed. A singleton is grey, and has no number."""
        clusters = self._document.clusters or ()
        for [only] in (cluster for cluster in clusters if len(cluster) == 1):
            self._marks.append(Mark(only.start, only.end, ["sbf-mention", "sbf-grey"], "", "mentioned once"))
        numbered = enumerate((cluster for cluster in clusters if len(cluster) > 1), start=1)
        chips: list[Chip | str] = []
        for rank, (number, cluster) in enumerate(sorted(numbered, key=lambda item: -len(item[1]))):
            hue, group, tag = nth_hue(rank), self._new_group(), str(number)
            # The first mention is often a pronoun, and the longest a whole clause.
            name = _shortened(next((span.text for span in cluster if len(span.text) > 4), cluster[0].text))
            title = f"{name}: {len(cluster):,} mentions"
            self._marks += [Mark(s.start, s.end, ["sbf-mention"], tag, title, hue, group.split()) for s in cluster]
            chips.append(Chip(name, hue, tag, f"\u00d7{len(cluster):,}", group))
        if len(chips) > _LISTED_CLUSTERS:
            chips[_LISTED_CLUSTERS:] = [f"and {len(chips) - _LISTED_CLUSTERS:,} more"]
        return chips

    def _passages(self) -> Iterator[Passage]:
        """The text, with each relation beside the lines that hold its ends."""
        relations = sorted(self._document.relations or (), key=self._starts)
        cuts = _cuts(self.text, [(mark.start, mark.end) for mark in self._marks], list(map(self._reach, relations)))
        starts = cuts[:-1]
        marks_of: list[list[Mark]] = [[] for _ in starts]
        relations_of: list[list[Relation]] = [[] for _ in starts]
        for mark in sorted(self._marks, key=lambda mark: (mark.start, -mark.end)):
            marks_of[bisect_right(starts, mark.start) - 1].append(mark)
        for relation in relations:
            relations_of[bisect_right(starts, self._reach(relation)[0]) - 1].append(relation)
        for (start, end), marks, related in zip(pairwise(cuts), marks_of, relations_of, strict=True):
            beside = list(self._relations(related))  # This puts their ends into groups, so it comes first.
            text, too_deep = marked(self.text, start, end, marks)
            yield Passage(Markup(text), beside, [self._quoted(mark)._replace(tag=mark.tag) for mark in too_deep])

    def _starts(self, relation: Relation) -> Offsets:
        return self._entities[relation.subject].start, self._entities[relation.object].start

    def _reach(self, relation: Relation) -> Offsets:
        ends = self._entities[relation.subject], self._entities[relation.object]
        return min(mark.start for mark in ends), max(max(mark.end, mark.start + 1) for mark in ends)

    def _relations(self, relations: Sequence[Relation]) -> Iterator[RelationRow]:
        self.passage_groups = min(max(self.passage_groups, len(relations)), MOST_GROUPS)
        for number, relation in enumerate(relations):
            group = f"sbf-p{number}" if number < MOST_GROUPS else ""
            subject, other = self._entities[relation.subject], self._entities[relation.object]
            subject.groups += group.split()
            other.groups += group.split()
            title = _scored(relation.label, relation.score)
            repeats_subject = number > 0 and relations[number - 1].subject == relation.subject
            yield RelationRow(self._quoted(subject), relation.label, self._quoted(other), title, group, repeats_subject)

    def _quoted(self, mark: Mark) -> Chip:
        return Chip(_shortened(self.text[mark.start : min(mark.end, mark.start + _QUOTED_CHARACTERS + 1)]), mark.hue)


def _check(document: Document) -> None:
    """A program may have made it."""
    name, length, entities = document.id or "the document", len(document.text), document.entities or ()
    mentions = [mention for cluster in document.clusters or () for mention in cluster]
    answers = [(answer.start or 0, answer.end or 0) for answer in document.answers or ()]
    for start, end in [*((e.start, e.end) for e in entities), *((m.start, m.end) for m in mentions), *answers]:
        if not 0 <= start <= end <= length:
            raise InputError(
                f"{name}: a span runs from {start} to {end}, and the text has {counted(length, 'character')}. "
                "Count them from 0, and leave the end out."
            )
    for relation in document.relations or ():
        if not (0 <= relation.subject < len(entities) and 0 <= relation.object < len(entities)):
            raise InputError(
                f"{name}: a relation joins entities {relation.subject} and {relation.object}, of {len(entities)}. "
                "Give their positions in `entities`, from 0."
            )


def _cuts(text: str, spans: Sequence[Offsets], reaches: Sequence[Offsets]) -> list[int]:
    """Where passages begin and end: between lines or sentences, and within no span and no relation's reach."""
    barred = sorted([*spans, *reaches])
    starts, furthest = [start for start, _ in barred], [0, *accumulate((end for _, end in barred), max)]
    relation_starts = sorted(start for start, _ in reaches)

    def relations_between(start: int, end: int) -> int:
        return bisect_left(relation_starts, end) - bisect_left(relation_starts, start)

    breaks = [(match.end(), match["line"]) for match in _BREAK.finditer(text) if match.end() < len(text)]
    free = [(index, ends_line) for index, ends_line in breaks if furthest[bisect_left(starts, index)] <= index]
    line_ends = [*(index for index, ends_line in free if ends_line), len(text)]
    cuts = [0]
    for index, ends_line in free:
        if ends_line:
            next_end = line_ends[bisect_right(line_ends, index)]
            is_wanted = relations_between(cuts[-1], next_end) > 0 or index - cuts[-1] >= _PASSAGE_CHARACTERS
        else:
            is_wanted = relations_between(cuts[-1], index) >= _RELATIONS_IN_A_PASSAGE
        if is_wanted:
            cuts.append(index)
    return [*cuts, len(text)]


def _shortened(text: str) -> str:
    return text if len(text) <= _QUOTED_CHARACTERS else text[: _QUOTED_CHARACTERS - 1] + "\u2026"


def _scored(label: str, score: float | None) -> str:
    return label if score is None else f"{label} ({score:.2f})"

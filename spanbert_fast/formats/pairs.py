"""Reading relations: TACRED's, OpenNRE's and FewRel's JSON, SemEval-2010 task 8's text, and character spans."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, islice
from typing import Any

from spanbert_fast.documents import offsets
from spanbert_fast.documents.characters import UNSPACED
from spanbert_fast.documents.document import UNLABELLED, Document, Entity, Relation
from spanbert_fast.documents.names import as_name
from spanbert_fast.documents.offsets import whole_number
from spanbert_fast.documents.words import check_whole_words, unescaped
from spanbert_fast.formats.opennre import as_pairs
from spanbert_fast.io.data_report import DataReport, Note, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input, open_input
from spanbert_fast.io.json_files import only_fields
from spanbert_fast.io.sources import Source

SHAPE = (
    'Use TACRED\'s JSON, SemEval\'s text, or JSON Lines or Parquet with rows such as {"text": "Ann founded Acme.", '
    '"subject": [0, 3], "object": [12, 16], "relation": "founder_of"}.'
)
_SEMEVAL_SHAPE = (
    'SemEval\'s format has a line such as 1<tab>"<e1>Ann</e1> founded <e2>Acme</e2>.", and its label on the next.'
)
_TAG = re.compile("</?e[12]>")
ROLES = ("subject", "object")
_NEGATIVES = (
    "norelation", "norel", "na", "none", "nil", "null", "unrelated", "notrelated", "other", "o", "false", "ddifalse",
    "negative", "no",
)  # fmt: skip
_VOTERS = 10_000


def pair_document(
    name: str, text: str, ends: Sequence[tuple[int, int, str | None]], label: str | None, location: str
) -> Document:
    """A document with a subject, an object and perhaps their relation. It says nothing of any other entity or pair."""
    entities = [Entity(start, end, text[start:end], kind or "") for start, end, kind in ends]
    for role, entity in zip(ROLES, entities, strict=True):
        if not entity.text.strip():
            raise InputError(f"{location}: its {role} is blank. Make it cover its words.")
    if ends[0][:2] == ends[1][:2]:
        raise InputError(f"{location}: its subject and its object are one span. Correct one.")
    relations = [Relation(0, 1, label)] if label else None
    return Document(id=name, text=text, entities=entities, relations=relations, complete=UNLABELLED, place=location)


def ends_of(pair: Document) -> tuple[Entity, Entity]:
    subject, other = pair.entities or ()
    return subject, other


def negative_among(labels: Collection[str]) -> str | None:
    """The label that means no relation, by the names that data sets give it."""
    by_letters = {re.sub(r"[\W_]", "", label).lower(): label for label in sorted(set(labels))}
    if "positive" in by_letters and len(by_letters) > 2:  # It is then a kind of correlation.
        by_letters.pop("negative", None)
    return next((by_letters[name] for name in _NEGATIVES if name in by_letters), None)


def read_relations(source: Source, needs_labels: bool, report: DataReport | None = None) -> Iterator[Document]:
    with open_input(source, SHAPE) as file:
        yield from relations_in(file, needs_labels, report)


def relations_in(file: Input, needs_labels: bool, report: DataReport | None = None) -> Iterator[Document]:
    if file.has_records:
        relations = relations_of(file.records(SHAPE), is_labelled=needs_labels, report=report)
    elif file.start.strip() and not _TAG.search(file.start):
        raise InputError(f"{file}: this is not JSON or Parquet, and has none of SemEval's tags, such as <e1>. {SHAPE}")
    else:
        relations = _read_semeval(file)
    relation = None
    for relation in relations:
        if needs_labels and not relation.relations:
            raise InputError(
                f"{relation.place}: the field 'relation', its label, is missing or empty. Give a labelled file."
            )
        yield relation
    if relation is None:
        raise InputError(f"{file}: it holds no sentence. {SHAPE}")


def relations_of(
    records: Iterable[tuple[str, Mapping[str, Any]]], is_labelled: bool = False, report: DataReport | None = None
) -> Iterator[Document]:
    """From records with their locations. Their offsets are all read by one convention.

    Labelled records all vote on that together. Others vote in groups, which bounds the memory of prediction.
    """
    numbered = enumerate(as_pairs(records), start=1)
    with noting("example", report) as note:
        while voters := list(islice(numbered, None if is_labelled else _VOTERS)):
            all_spans = [_given_offsets(record) for _, (_, record) in voters]
            given = [[offsets.GivenSpan(*span) for span in spans.values()] for spans in all_spans]
            texts = [str(record.get("text")) for _, (_, record) in voters]
            convention = offsets.convention_of(zip(texts, given, strict=True), voters[0][1][0], note)
            for (number, (location, record)), text, names, spans in zip(voters, texts, all_spans, given, strict=True):
                realigned = offsets.realigned(text, spans, convention)
                relation = _relation({**record, **dict(zip(names, realigned, strict=True))}, location, number, note)
                if cut := [span for span in realigned if offsets.cuts_a_word(relation.text, span)]:
                    note(offsets.CUTS_A_WORD, location, relation.text[slice(*cut[0])])
                yield relation


def _given_offsets(record: Mapping[str, Any]) -> dict[str, offsets.Span]:
    """Of the entities that are given by their characters."""
    spans = {}
    for name in ("subject", "object") if isinstance(record.get("text"), str) and "subj_start" not in record else ():
        match record.get(name):
            case [first, last] if span := offsets.as_span(first, last):
                spans[name] = span
    return spans


def _relation(record: Mapping[str, Any], location: str, number: int, note: Note) -> Document:
    is_tacred = any(f"{role}_{edge}" in record for role in ("subj", "obj") for edge in ("start", "end"))
    is_tacred &= "subj_start" in record or "text" not in record
    if not is_tacred and "subject" not in record and "object" not in record:
        raise InputError(f"{location}: this {only_fields(record)}, and that layout is not read. {SHAPE}")
    fields = ("subj", "obj") if is_tacred else ("subject", "object")
    text, spans = _from_tokens(record, location, note) if is_tacred else _from_characters(record, location)
    ends = [(*span, as_name(record.get(f"{name}_type"))) for span, name in zip(spans, fields, strict=True)]
    return pair_document(
        as_name(record.get("id")) or str(number), text, ends, as_name(record.get("relation")), location
    )


def _from_tokens(record: Mapping[str, Any], location: str, note: Note) -> tuple[str, list[tuple[int, int]]]:
    tokens = record.get("token", record.get("tokens"))
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise InputError(f"{location}: the field 'token' is missing, or is not a list of words. {SHAPE}")
    check_whole_words([tokens], location, note)
    words = [unescaped(token) for token in tokens]
    starts, spans = [0, *accumulate(len(word) + 1 for word in words)], []
    for role in ("subj", "obj"):
        edges = [0]
        for name in (f"{role}_start", f"{role}_end"):
            value = whole_number(record.get(name))
            if value is None or not edges[-1] <= value < len(words):
                raise InputError(
                    f"{location}: the field {name!r} is {_shown(record, name)}, but it must be a whole number from "
                    f"{edges[-1]} to {len(words) - 1}. Positions count tokens from 0, and the end is inclusive."
                )
            edges.append(value)
        spans.append((starts[edges[1]], starts[edges[2] + 1] - 1))
    return " ".join(words), spans


def _from_characters(record: Mapping[str, Any], location: str) -> tuple[str, list[tuple[int, int]]]:
    if not isinstance(text := record.get("text"), str):
        raise InputError(f"{location}: the field 'text' is missing, or is not a text. {SHAPE}")
    spans, given = [], _given_offsets(record)
    for name in ("subject", "object"):
        if name in given and 0 <= given[name][0] < given[name][1] <= len(text):
            spans.append(given[name])
        elif isinstance(words := record.get(name), str) and words.strip():
            pattern = re.escape(words) if UNSPACED.search(text) else rf"(?<!\w){re.escape(words)}(?!\w)"
            found = [match.span() for match in re.finditer(pattern, text)]
            if len(found) != 1:
                raise InputError(
                    f"{location}: the field {name!r} is {_shown(record, name)}, which the text has {len(found)} "
                    "times. Give its characters, as [start, end]."
                )
            spans += found
        else:
            raise InputError(
                f"{location}: the field {name!r} is {_shown(record, name)}, but it must be [start, end] within the "
                f"text's {len(text)} characters. They count from 0, and the end is exclusive."
            )
    return text, spans


def _read_semeval(file: Input) -> Iterator[Document]:
    last = None
    for location, line in numbered_lines(file):
        if last and line.startswith("Comment:"):
            continue
        if last and not last.relations and "\t" not in line and not _TAG.search(line):
            last = replace(last, relations=[Relation(0, 1, str(as_name(line)))])
            continue
        if last:
            yield last
        last = _tagged(line, location)
    if last:
        yield last


def numbered_lines(file: Input) -> Iterator[tuple[str, str]]:
    """Those that are not blank, stripped, with their locations."""
    for number, line in enumerate(file.lines(), start=1):
        if line := line.removeprefix("\ufeff").strip():
            yield f"{file}: line {number}", line


def _tagged(line: str, location: str) -> Document:
    if not (parts := re.fullmatch(r'([^\s"<]+)\s+(?:"(.*)"|([^"].*))', line)):
        raise InputError(f"{location}: this is not an id and a whole sentence. {_SEMEVAL_SHAPE}")
    sentence = parts[2] or parts[3] or ""
    entities = []
    for name in ("e1", "e2"):
        opening, closing = f"<{name}>", f"</{name}>"
        if (
            sentence.count(opening) != 1
            or sentence.count(closing) != 1
            or sentence.find(closing) < sentence.find(opening)
        ):
            raise InputError(
                f"{location}: sentence {parts[1]} needs one {opening} and then one {closing}. {_SEMEVAL_SHAPE}"
            )
        start, end = (len(_TAG.sub("", sentence.partition(tag)[0])) for tag in (opening, closing))
        entities.append((start, end, None))
    return pair_document(parts[1], _TAG.sub("", sentence), entities, None, location)


def _shown(record: Mapping[str, Any], name: str) -> str:
    if name not in record:
        return "missing"
    value = record[name]
    return repr(list(value) if isinstance(value, tuple) else value)[:40]

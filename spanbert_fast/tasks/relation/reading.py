"""Reading relations: TACRED's JSON, SemEval-2010 task 8's text, and JSON Lines with character spans."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from spanbert_fast.console import Tally
from spanbert_fast.data import offsets
from spanbert_fast.data.offsets import whole_number
from spanbert_fast.data.pieces import UNSPACED
from spanbert_fast.errors import InputError
from spanbert_fast.json_files import has_records, json_records, only_fields, text_unless_parquet
from spanbert_fast.tasks.classification.labels import as_name
from spanbert_fast.tasks.corrections import corrections_are_on
from spanbert_fast.tasks.treebank import unescaped
from spanbert_fast.tasks.word_pieces import require_whole_words

SHAPE = (
    'Use TACRED\'s JSON, SemEval\'s text, or JSON Lines or Parquet with rows such as {"text": "Ann founded Acme.", '
    '"subject": [0, 3], "object": [12, 16], "relation": "founder_of"}.'
)
_SEMEVAL_SHAPE = (
    'SemEval\'s format has a line such as 1<tab>"<e1>Ann</e1> founded <e2>Acme</e2>.", and its label on the next.'
)
_TAG = re.compile("</?e[12]>")


class Entity(NamedTuple):
    start: int
    end: int
    type: str | None = None


@dataclass(frozen=True)
class Relation:
    id: str
    text: str
    subject: Entity
    object: Entity
    label: str | None
    place: str = field(default="", repr=False, compare=False)
    fields: tuple[str, str] = field(default=("subject", "object"), repr=False, compare=False)
    """What its format calls the two entities."""


def read_relations(path: Path, needs_labels: bool) -> list[Relation]:
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name the file of relations in it.")
    return relations_in(text_unless_parquet(path, SHAPE), path, needs_labels)


def relations_in(text: str, path: Path, needs_labels: bool) -> list[Relation]:
    if has_records(path, text):
        relations = relations_of(json_records(path, SHAPE, text), drops_doubtful=needs_labels)
    elif text.strip() and not _TAG.search(text):
        raise InputError(f"{path}: this is not JSON or Parquet, and has none of SemEval's tags, such as <e1>. {SHAPE}")
    else:
        relations = _read_semeval(text, path)
    if not relations:
        raise InputError(f"{path}: it holds no sentence. {SHAPE}")
    if needs_labels and (bare := next((relation for relation in relations if relation.label is None), None)):
        raise InputError(f"{bare.place}: the field 'relation', its label, is missing or empty. Give a labelled file.")
    return relations


def relations_of(records: Iterable[tuple[str, Mapping[str, Any]]], drops_doubtful: bool = False) -> list[Relation]:
    """From records with their places. Offsets are read in the way that fits them."""
    placed = list(records)
    given = [_given_offsets(record) for _, record in placed]
    readings = [
        offsets.readings_on_words(record["text"], list(own.values()))
        for (_, record), own in zip(placed, given, strict=True)
        if own
    ]
    choices, relations = zip(readings, offsets.choose_ways(readings, is_proof=False), strict=True), []
    with Tally("example") as faults:
        for number, ((place, record), own) in enumerate(zip(placed, given, strict=True), start=1):
            fits, (way, is_in_doubt) = next(choices) if own and corrections_are_on() else ({}, (None, False))
            if is_in_doubt:
                faults.add(f"{'left out' if drops_doubtful else 'read as they are'}: {offsets.IN_DOUBT}", place)
                if drops_doubtful:
                    continue
            elif way not in (None, offsets.OURS):
                faults.add(offsets.recounted(way), place)
                own = dict(zip(own, fits[way], strict=True))
            relations.append(relation := _relation({**record, **own}, place, number, faults))
            if cut := next((span for span in own.values() if offsets.cuts_a_word(relation.text, span)), None):
                faults.add(offsets.CUTS_A_WORD, place, relation.text[slice(*cut)])
    return relations


def _given_offsets(record: Mapping[str, Any]) -> dict[str, offsets.Span]:
    """Of the entities that are given by their characters."""
    spans = {}
    for name in ("subject", "object") if isinstance(record.get("text"), str) and "subj_start" not in record else ():
        match record.get(name):
            case [first, last] if span := offsets.as_span(first, last):
                spans[name] = span
    return spans


def _relation(record: Mapping[str, Any], place: str, number: int, faults: Tally) -> Relation:
    is_tacred = any(f"{role}_{edge}" in record for role in ("subj", "obj") for edge in ("start", "end"))
    is_tacred &= "subj_start" in record or "text" not in record
    if not is_tacred and "subject" not in record and "object" not in record:
        known = ", as OpenNRE's and FewRel's rows have" * ("h" in record and "t" in record)
        raise InputError(f"{place}: this {only_fields(record)}{known}, and that layout is not read. {SHAPE}")
    fields = ("subj", "obj") if is_tacred else ("subject", "object")
    text, spans = _from_tokens(record, place, faults) if is_tacred else _from_characters(record, place)
    subject, other = (
        Entity(*span, as_name(record.get(f"{name}_type"))) for span, name in zip(spans, fields, strict=True)
    )
    name, label = as_name(record.get("id")) or str(number), as_name(record.get("relation"))
    return _checked(Relation(name, text, subject, other, label, place, fields))


def _from_tokens(record: Mapping[str, Any], place: str, faults: Tally) -> tuple[str, list[tuple[int, int]]]:
    tokens = record.get("token", record.get("tokens"))
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise InputError(f"{place}: the field 'token' is missing, or is not a list of words. {SHAPE}")
    require_whole_words([tokens], place, faults)
    words = [unescaped(token) for token in tokens]
    starts, spans = [0, *accumulate(len(word) + 1 for word in words)], []
    for role in ("subj", "obj"):
        edges = [0]
        for name in (f"{role}_start", f"{role}_end"):
            if (value := whole_number(record.get(name))) is None or not edges[-1] <= value < len(words):
                raise InputError(
                    f"{place}: the field {name!r} is {_shown(record, name)}, but it must be a whole number from "
                    f"{edges[-1]} to {len(words) - 1}. Positions count tokens from 0, and the end is inclusive."
                )
            edges.append(value)
        spans.append((starts[edges[1]], starts[edges[2] + 1] - 1))
    return " ".join(words), spans


def _from_characters(record: Mapping[str, Any], place: str) -> tuple[str, list[tuple[int, int]]]:
    if not isinstance(text := record.get("text"), str):
        raise InputError(f"{place}: the field 'text' is missing, or is not a text. {SHAPE}")
    spans, given = [], _given_offsets(record)
    for name in ("subject", "object"):
        if name in given and 0 <= given[name][0] < given[name][1] <= len(text):
            spans.append(given[name])
        elif isinstance(words := record.get(name), str) and words.strip():
            pattern = re.escape(words) if UNSPACED.search(text) else rf"(?<!\w){re.escape(words)}(?!\w)"
            if len(found := [match.span() for match in re.finditer(pattern, text)]) != 1:
                raise InputError(
                    f"{place}: the field {name!r} is {_shown(record, name)}, which the text has {len(found)} "
                    "times. Give its characters, as [start, end]."
                )
            spans += found
        else:
            raise InputError(
                f"{place}: the field {name!r} is {_shown(record, name)}, but it must be [start, end] within the "
                f"text's {len(text)} characters. They count from 0, and the end is exclusive."
            )
    return text, spans


def _read_semeval(text: str, path: Path) -> list[Relation]:
    relations: list[Relation] = []
    for place, line in numbered_lines(text, path):
        if line.startswith("Comment:") and relations:
            continue
        if "\t" in line or _TAG.search(line) or not relations or relations[-1].label:
            relations.append(_tagged(line, place))
        else:
            relations[-1] = replace(relations[-1], label=as_name(line))
    return relations


def numbered_lines(text: str, path: Path) -> Iterator[tuple[str, str]]:
    """Those that are not blank, stripped, with their places."""
    for number, line in enumerate(text.split("\n"), start=1):
        if line := line.removeprefix("\ufeff").strip():
            yield f"{path}: line {number}", line


def _tagged(line: str, place: str) -> Relation:
    if not (parts := re.fullmatch(r'([^\s"<]+)\s+(?:"(.*)"|([^"].*))', line)):
        raise InputError(f"{place}: this is not an id and a whole sentence. {_SEMEVAL_SHAPE}")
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
                f"{place}: sentence {parts[1]} needs one {opening} and then one {closing}. {_SEMEVAL_SHAPE}"
            )
        start, end = (len(_TAG.sub("", sentence.partition(tag)[0])) for tag in (opening, closing))
        entities.append(Entity(start, end))
    return _checked(Relation(parts[1], _TAG.sub("", sentence), entities[0], entities[1], None, place, ("e1", "e2")))


def _checked(relation: Relation) -> Relation:
    for name, entity in zip(relation.fields, (relation.subject, relation.object), strict=True):
        if not relation.text[entity.start : entity.end].strip():
            raise InputError(f"{relation.place}: the entity {name!r} is blank. Make it cover its words.")
    if relation.subject[:2] == relation.object[:2]:
        raise InputError(
            "{}: the entities {!r} and {!r} are one span. Correct one.".format(relation.place, *relation.fields)
        )
    return relation


def _shown(record: Mapping[str, Any], name: str) -> str:
    return (
        repr(list(value) if isinstance(value := record[name], tuple) else value)[:40] if name in record else "missing"
    )

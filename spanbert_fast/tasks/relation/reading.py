"""Reading relations: TACRED's JSON, SemEval-2010 task 8's text, and JSON Lines with character spans."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

from spanbert_fast.data.pieces import UNSPACED
from spanbert_fast.errors import InputError
from spanbert_fast.json_files import is_json, json_records
from spanbert_fast.tasks.classification.labels import as_name
from spanbert_fast.tasks.treebank import unescaped
from spanbert_fast.text_files import read_text

SHAPE = (
    'Use TACRED\'s JSON, or JSON Lines such as {"text": "Ann founded Acme.", "subject": [0, 3], "object": [12, 16], '
    '"relation": "founder_of"}.'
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
    return relations_in(read_text(path), path, needs_labels)


def relations_in(text: str, path: Path, needs_labels: bool) -> list[Relation]:
    if is_json(path, text):
        records = enumerate(json_records(path, SHAPE, text), start=1)
        relations = [relation_of(record, place, number) for number, (place, record) in records]
    else:
        relations = _read_semeval(text, path)
    if not relations:
        raise InputError(f"{path}: it holds no sentence. {SHAPE}")
    if needs_labels and (bare := next((relation for relation in relations if relation.label is None), None)):
        raise InputError(f"{bare.place}: the field 'relation', its label, is missing or empty. Give a labelled file.")
    return relations


def relation_of(record: Mapping[str, Any], place: str, number: int) -> Relation:
    is_tacred = "subj_start" in record or ("text" not in record and ("token" in record or "tokens" in record))
    fields = ("subj", "obj") if is_tacred else ("subject", "object")
    text, spans = _from_tokens(record, place) if is_tacred else _from_characters(record, place)
    subject, other = (
        Entity(*span, as_name(record.get(f"{name}_type"))) for span, name in zip(spans, fields, strict=True)
    )
    name, label = as_name(record.get("id")) or str(number), as_name(record.get("relation"))
    return _checked(Relation(name, text, subject, other, label, place, fields))


def _from_tokens(record: Mapping[str, Any], place: str) -> tuple[str, list[tuple[int, int]]]:
    tokens = record.get("token", record.get("tokens"))
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise InputError(f"{place}: the field 'token' is missing, or is not a list of words. {SHAPE}")
    words = [unescaped(token) for token in tokens]
    starts, spans = [0, *accumulate(len(word) + 1 for word in words)], []
    for role in ("subj", "obj"):
        lowest = 0
        for name in (f"{role}_start", f"{role}_end"):
            if not _is_whole(value := record.get(name)) or not lowest <= value < len(words):
                raise InputError(
                    f"{place}: the field {name!r} is {_shown(record, name)}, but it must be a whole number from "
                    f"{lowest} to {len(words) - 1}. Positions count tokens from 0, and the end is inclusive."
                )
            lowest = value
        spans.append((starts[record[f"{role}_start"]], starts[lowest + 1] - 1))
    return " ".join(words), spans


def _from_characters(record: Mapping[str, Any], place: str) -> tuple[str, list[tuple[int, int]]]:
    if not isinstance(text := record.get("text"), str):
        raise InputError(f"{place}: the field 'text' is missing, or is not a text. {SHAPE}")
    spans = []
    for name in ("subject", "object"):
        match record.get(name):
            case [start, end] if _is_whole(start) and _is_whole(end) and 0 <= start < end <= len(text):
                spans.append((int(start), int(end)))
            case str(words) if words.strip():
                pattern = re.escape(words) if UNSPACED.search(text) else rf"(?<!\w){re.escape(words)}(?!\w)"
                if len(found := [match.span() for match in re.finditer(pattern, text)]) != 1:
                    raise InputError(
                        f"{place}: the field {name!r} is {_shown(record, name)}, which the text has {len(found)} "
                        "times. Give its characters, as [start, end]."
                    )
                spans += found
            case _:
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


def _is_whole(value: Any) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _shown(record: Mapping[str, Any], name: str) -> str:
    return repr(record[name])[:40] if name in record else "missing"

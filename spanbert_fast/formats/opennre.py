"""OpenNRE's and FewRel's records of one pair of entities, put as TACRED's or as ours."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from spanbert_fast.documents.offsets import Span, as_span
from spanbert_fast.formats.draft import first
from spanbert_fast.io.errors import InputError

_SHAPE = (
    'OpenNRE has "h": {"pos": [start, end]}, with the end left out; FewRel has "h": [name, id, [[its words, counted '
    "from 0]]]."
)


def as_pairs(records: Iterable[tuple[str, Mapping[str, Any]]]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each with its location. A record of another layout stays as it is."""
    for location, record in records:
        if record and all(isinstance(rows, list) for rows in record.values()) and _is_fewrel_file(record):
            for label, rows in record.items():
                for number, row in enumerate(rows, start=1):
                    where = f"{location}, {label[:40]!r}, sentence {number}"
                    yield where, _pair({**row, "relation": label}, ("h", "t"), where)
        else:
            names = _ends_of(record)
            yield location, _pair(record, names, location) if names else record


def _is_fewrel_file(record: Mapping[str, list[Any]]) -> bool:
    """It is one object, with the sentences of each relation."""
    return any(record.values()) and all(
        isinstance(row, dict) and "h" in row for rows in record.values() for row in rows
    )


def _ends_of(record: Mapping[str, Any]) -> tuple[str, str] | None:
    if record.keys() & {"subject", "object", "subj_start"}:
        return None
    if "h" in record and "t" in record:
        return "h", "t"
    match record:
        case {"head": {"indices": _}, "tail": _}:  # The hub's copy of FewRel.
            return "head", "tail"
    return None


def _pair(record: Mapping[str, Any], names: tuple[str, str], location: str) -> dict[str, Any]:
    words = first(record, "token", "tokens")
    counted = record.get("text") if words is None else words
    if not isinstance(counted, str if words is None else list):
        raise InputError(f"{location}: it has no list of words in 'token' or 'tokens', and no 'text'. Give it one.")
    pair = {"token": words} if words is not None else {"text": counted}
    for name, role, short in zip(names, ("subject", "object"), ("subj", "obj"), strict=True):
        entity = record.get(name)
        span = _span(entity)
        if not span or not 0 <= span[0] < span[1] <= len(counted):
            raise InputError(
                f"{location}: the field {name!r} is {repr(entity)[:60]}, which is no span of its {len(counted)} "
                f"{'characters' if words is None else 'words'}. {_SHAPE}"
            )
        kind = entity.get("type") if isinstance(entity, dict) and "pos" in entity else None
        if words is None:
            pair |= {role: list(span), f"{role}_type": kind}
        else:
            pair |= {f"{short}_start": span[0], f"{short}_end": span[1] - 1, f"{short}_type": kind}
    return {**pair, "id": record.get("id"), "relation": record.get("relation")}


def _span(entity: Any) -> Span | None:
    """FewRel lists every mention of an entity, and its own models read the first."""
    match entity:
        case {"pos": [start, end]}:
            return as_span(start, end)
        case [_, _, [[_, *_] as words, *_]] | {"indices": [[_, *_] as words, *_]}:
            span = as_span(words[0], words[-1])
            return span and (span[0], span[1] + 1)
    return None

"""Which layout a record has, and those with offsets into a text: our own, doccano's, spaCy's and Prodigy's."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from spanbert_fast.documents.document import UNLABELLED, Complete
from spanbert_fast.documents.offsets import as_span
from spanbert_fast.formats import label_studio, tokens
from spanbert_fast.formats.draft import SHAPE, Annotation, Draft, Link, UnreadLabels, first, listed, unread
from spanbert_fast.formats.tags import UNTYPED
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.json_files import only_fields

_OF_PAIRS = ({"subject", "object"}, {"subj_start"}, {"h", "t"}, {"head", "tail"})
_MARKED = {"entities", "relations", "ner", "ner_tags", "spans"}


def as_records(values: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each with its location. spaCy's pairs of a text and its labels become one record each."""
    for location, value in values:
        match value:
            case [str(text), dict(labels)]:
                yield location, {"text": text, **labels}
            case {"classes": list(), "annotations": list(pairs)}:
                yield from as_records(
                    (f"{location}, text {number}", pair) for number, pair in enumerate(pairs, 1) if pair
                )
            case _:
                yield location, label_studio.as_task(value)


def is_document(record: Mapping[str, Any]) -> bool:
    """Whether it is marked as a whole, and is not one pair of entities."""
    is_marked = record.keys() & _MARKED or label_studio.is_task(record) or _field_of_spans(record)
    return bool(is_marked) and not any(record.keys() >= names for names in _OF_PAIRS)


def draft_of(record: Mapping[str, Any], location: str, is_labelled: bool, note: Note) -> Draft:
    if label_studio.is_task(record):
        return label_studio.draft_of(record, location, note)
    text, name = first(record, "text", "data"), first(record, "id", "doc_key")
    if counts_words := tokens.counts_words(record, location, is_labelled):
        draft = tokens.text_of(record, location, is_labelled, note)
    elif "text" in record or isinstance(text, str):
        draft = Draft(text)
    else:
        raise InputError(f"{location}: this {only_fields(record)}, and no text. {SHAPE}")
    draft.id = name
    try:
        if draft.words is None and counts_words:
            return draft  # Its labels are of words that its text does not have.
        draft.complete = complete_of(record.get("complete"), location)
        if draft.words is None:
            return _marked(draft, record, location)
        if "sentences" in record:
            return tokens.as_in_dygie(draft, record, location)
        return tokens.with_tags(_marked(draft, record, location), record, location, is_labelled)
    except UnreadLabels:
        if is_labelled:
            raise
        note("only a record's text is read, since its labels are in a layout that is not", location)
        return draft.unmarked()


def _field_of_spans(record: Mapping[str, Any]) -> str | None:
    """doccano has one name for spans and for the labels of a whole text, and an empty list may be either."""
    names = [name for name in ("label", "labels", "annotations") if _has_spans(record.get(name))]
    # doccano exports what was imported with a text beside the corrections, under the name that it came with.
    is_corrected = "label" in names and (record["label"] or ("Comments" in record and "relations" not in record))
    match record.get("entities"):
        case [{"start_offset": _}, *_]:  # Only doccano's own have these.
            return "entities"
    if record.get("entities") is not None and not is_corrected:
        return "entities"
    return next(iter(names), "spans" if _has_spans(record.get("spans")) else None)


def _has_spans(items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, list | dict) for item in items)


def _marked(draft: Draft, record: Mapping[str, Any], location: str) -> Draft:
    """SpERT's records are these too, with offsets that count words."""
    name = _field_of_spans(record)
    if name == "spans" or (name is None and "_input_hash" in record):
        return _as_in_prodigy(draft, record, location)
    if name == "label" and record.get("entities") is not None:
        record = {**record, "relations": None}
    links = listed(record.get("relations"), "relations", location, dict)
    draft.is_exported = any(link.get("from_id") is not None for link in links)  # doccano's name entities by their ids.
    if name:
        marks = [_mark(item, name, location) for item in listed(record[name], name, location, dict, list)]
        draft.entities = marks if draft.is_exported else [mark._replace(key=key) for key, mark in enumerate(marks)]
        draft.may_be_unopened = not marks and draft.words is None and draft.complete is None
    if record.get("relations") is not None:
        draft.relations = [_link(link, location) for link in links]
    if record.get("clusters") is not None:
        clusters = listed(record["clusters"], "clusters", location, list)
        draft.clusters = [[_mention(item, draft, location) for item in items] for items in clusters]
    answers = record.get("answers")
    if isinstance(answers, list) and all(isinstance(item, dict) and "question" in item for item in answers):
        draft.answers = [
            Annotation(item.get("start"), item.get("end"), item["question"], item.get("text"), score=item.get("score"))
            for item in answers
        ]
    labels = first(record, "cats", "labels", "label")
    labels = [labels] if isinstance(labels, str) and labels.strip() else labels
    if draft.words is None and isinstance(labels, list) and all(isinstance(label, str) for label in labels):
        draft.labels = labels
    return draft


def complete_of(value: Any, location: str) -> Complete | None:
    if value is None:
        return None
    if isinstance(value, dict) and value.keys() <= {"types", "ranges"}:
        types, given = value.get("types"), value.get("ranges")
        ranges = [as_span(*item) if len(item) == 2 else None for item in listed(given, "complete", location, list)]
        if all(span and 0 <= span[0] <= span[1] for span in ranges):
            return Complete(
                None if types is None else tuple(listed(types, "complete", location, str)),
                None if given is None else _joined(filter(None, ranges)),
            )
    raise UnreadLabels(
        f"{location}: the field 'complete' is {repr(value)[:60]}. It may have the types that are labelled, and the "
        'characters, as in {"types": ["Disease"], "ranges": [[0, 120]]}.'
    )


def _joined(ranges: Iterable[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    """In order, with those that touch as one."""
    joined: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if joined and start <= joined[-1][1]:
            start, earlier_end = joined.pop()
            end = max(end, earlier_end)
        joined.append((start, end))
    return tuple(joined)


def _as_in_prodigy(draft: Draft, record: Mapping[str, Any], location: str) -> Draft:
    """A relation holds its two spans whole. A task that was not accepted says nothing."""
    draft.entities, draft.is_exported = [], True
    if record.get("answer") not in (None, "accept"):
        draft.complete = UNLABELLED
        return draft

    def keyed(item: Any) -> Annotation:
        mark = _mark(item, "spans", location)
        return mark._replace(key=f"{mark.start} to {mark.end}")

    spans = listed(record.get("spans"), "spans", location, dict, list)
    marks = {(mark.key, str(mark.label)): mark for mark in map(keyed, spans)}
    if record.get("relations") is not None:
        links = listed(record["relations"], "relations", location, dict)
        ends = [(keyed(link.get("head_span")), keyed(link.get("child_span"))) for link in links]
        draft.relations = [Link(a.key, b.key, link.get("label")) for link, (a, b) in zip(links, ends, strict=True)]
        known = {key for key, _ in marks}
        new = (end for pair in ends for end in pair if end.key not in known)
        marks |= {(end.key, str(end.label)): end._replace(label=end.label or UNTYPED) for end in new}
    draft.entities = list(marks.values())
    draft.may_be_unopened = not marks and "answer" not in record and draft.complete is None
    if record.get("_view_id") == "ner" and draft.words is None:  # Only the spans that it shows were judged.
        draft.complete = Complete(ranges=_joined(filter(None, (as_span(m.start, m.end) for m in marks.values()))))
    return draft


def _mark(item: Any, name: str, location: str) -> Annotation:
    match item:
        case [start, end, label]:
            return Annotation(start, end, label)
        case {"start": _} | {"start_offset": _}:
            start, end = first(item, "start", "start_offset"), first(item, "end", "end_offset")
            return Annotation(
                start, end, first(item, "label", "type"), item.get("text"), item.get("id"), item.get("score")
            )
    raise unread(item, name, location)


def _mention(item: Any, draft: Draft, location: str) -> Annotation:
    if isinstance(item, list) and len(item) == 2:
        return Annotation(*item) if draft.words is None else tokens.inclusive(*item)
    return _mark(item, "clusters", location)


def _link(item: Mapping[str, Any], location: str) -> Link:
    ends = first(item, "subject", "from_id", "head"), first(item, "object", "to_id", "tail")
    if ends == (None, None):
        raise unread(item, "relations", location)
    return Link(*ends, first(item, "label", "type"), item.get("score"))

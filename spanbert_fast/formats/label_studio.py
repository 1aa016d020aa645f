"""Label Studio's exports. JSON has a record for each task, and JSON-MIN a flat one for each annotation."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from spanbert_fast.documents.document import UNLABELLED
from spanbert_fast.documents.offsets import as_span
from spanbert_fast.formats.draft import Annotation, Draft, Link, first, listed
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import read_json
from spanbert_fast.io.json_files import only_fields

UNNAMED_RELATION = "RELATED"
_NOT_DATA = {"id", "annotator", "annotation_id", "created_at", "updated_at"}
_ADDRESS = re.compile(r"(/data/(upload|local-files)\b|(s3|gs|azure-blob)://|/tasks/\d+/).*|https?://\S+\.txt(\?\S*)?")


class Task(NamedTuple):
    data: Mapping[str, Any]
    results: list[dict[str, Any]] | None
    """None unless a person has annotated it."""


def is_task(record: Any) -> bool:
    return is_flat(record) or (
        isinstance(record, dict) and isinstance(record.get("data"), dict) and "text" not in record
    )


def as_task(record: Any) -> Any:
    """A storage has a file for each annotation, with its task inside. Any other record stays as it is."""
    match record:
        case {"task": {"data": dict()} as task, "result": list()}:
            return {"id": task.get("id"), "data": task["data"], "annotations": [record]}
    return record


def newest_annotations(files: Iterable[Path]) -> list[Path]:
    """Of a storage's files, which are numbered as they are made: each task's last that was not cancelled."""
    newest: dict[object, Path] = {}
    for file in sorted(files, key=lambda file: int(file.name)):
        match read_json(file, "Label Studio writes an annotation into each file of a storage. Export it again."):
            case {"task": {"id": int(task)}} as annotation:
                if task not in newest or not annotation.get("was_cancelled"):
                    newest[task] = file
            case _:
                newest[file] = file
    return list(newest.values())


def is_flat(record: Any) -> bool:
    return isinstance(record, dict) and "annotation_id" in record and "annotator" in record


def each_task_once(records: Iterable[tuple[str, Any]], note: Note) -> Iterator[tuple[str, Any]]:
    """JSON-MIN lists a task's annotations together, with the newest first."""
    last = None
    for location, value in records:
        record = as_task(value)
        name = record.get("id") if is_flat(record) else None
        if name is None or name != last:
            yield location, record
        else:
            note("an annotation is left out, since its task has a newer one", location)
        last = name


def task_of(record: Mapping[str, Any], location: str, note: Note) -> Task:
    if is_flat(record):
        data = {name: value for name, value in record.items() if name not in _NOT_DATA}
        return Task(data, None if record["annotation_id"] in (None, "") else _annotated_in(record, location))
    annotations = listed(first(record, "annotations", "completions"), "annotations", location, dict)
    done = [item for item in annotations if not (item.get("was_cancelled") or item.get("skipped"))]
    for _ in done[1:]:
        note("an annotation is left out, since its task has a newer one or a ground truth", location)
    if not done:
        return Task(record["data"], None)
    chosen = max(reversed(done), key=lambda item: (bool(item.get("ground_truth")), str(item.get("created_at"))))
    return Task(record["data"], listed(chosen.get("result"), "result", location, dict))


def _annotated_in(row: Mapping[str, Any], location: str) -> list[dict[str, Any]]:
    """JSON-MIN puts the results beside the task's own data, which may have imported suggestions in the same form."""
    results, names = list(results_in(row)), list(row)
    fields = list(dict.fromkeys(result["from_name"] for result in results if "start" in result["value"]))
    # Label Studio writes the data, then the id, and then the results.
    is_in_that_order = "id" in names[1:] and names.index("id") < names.index("annotator")
    kept = [name for name in fields if is_in_that_order and names.index(name) > names.index("id")]
    if not kept and len(fields) > 1 and "label" not in fields:
        raise InputError(
            f"{location}: the fields {' and '.join(map(repr, fields))} both have spans, and one may be of imported "
            "suggestions. Export the project as JSON, and not as JSON-MIN."
        )
    kept = kept or (["label"] if "label" in fields else fields)
    return [result for result in results if "start" not in result["value"] or result["from_name"] in kept]


def results_in(row: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """JSON-MIN keeps only each result's value. It has no relations, and a single choice looks like any other data."""
    for name, values in row.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, dict) and value.keys() & {"start", "choices", "taxonomy"}:
                kind = next((key for key in value if key.endswith(("labels", "choices", "taxonomy"))), "labels")
                yield {"from_name": name, "type": kind, "value": value}


def choices_in(task: Task) -> dict[str, list[Any]]:
    """What was chosen for the whole text, by the name of the control."""
    choices = {}
    for result in task.results or ():
        match result:
            case {"value": {"choices": list(chosen)} as value} if "start" not in value:
                choices[str(result.get("from_name"))] = chosen
    return choices


def field_of_text(task: Task, location: str, note: Note) -> str:
    """An export does not say which field was shown. Its name is usually that of the tag that showed it."""
    texts = {name: value for name, value in task.data.items() if isinstance(value, str)}
    if not texts:
        raise InputError(
            f"{location}: the task's data {only_fields(task.data)}, and no text. Export a project of texts."
        )
    shown = [result.get("to_name") for result in task.results or () if result.get("type") == "labels"]
    for name in (*shown[:1], "text", "context", "passage"):
        if str(name) in texts:
            return str(name)
    longest = max(texts, key=lambda name: len(texts[name]))
    if len(texts) > 1:
        note(f"a task has no field 'text', and its longest, {longest[:40]!r}, is read as the text", location)
    return longest


def refuse_a_path(text: Any, location: str) -> None:
    if isinstance(text, str) and _ADDRESS.fullmatch(text):
        raise InputError(
            f"{location}: the task holds the path of its text, {text[:60]!r}, and not the text. Put each file's text "
            "in the place of its path, or import the texts themselves into Label Studio."
        )


def draft_of(record: Mapping[str, Any], location: str, note: Note) -> Draft:
    task = task_of(record, location, note)
    field = field_of_text(task, location, note)
    draft = Draft(task.data[field], record.get("id"), is_exported=True)
    refuse_a_path(draft.text, location)
    draft.question = task.data.get("question") if field != "question" else None
    if task.results is None:
        draft.complete = UNLABELLED
        return draft
    marks: list[Annotation] = []
    links: list[Link] = []
    shown = next((result.get("to_name") for result in task.results if result.get("type") == "labels"), None)
    for result in task.results:
        match result:
            case {"type": "labels"} if result.get("to_name") != shown:
                note("a span in a second text of its task is left out", location, lost="entities")
            case {"type": "labels", "value": {"start": start, "end": end, "labels": [_, *_] as labels} as value}:
                quote = _quote(value.get("text"), draft.text)
                marks += [Annotation(start, end, label, quote, result.get("id")) for label in labels]
            case {"type": "labels"}:
                note("a span that has no label is left out", location, lost="entities")
                draft.unknown = [*draft.unknown, *_extent(result.get("value"))]
            case {"type": "relation"}:
                links += _links(result, location, note)
            case {"value": {"choices": list()} as value} if "start" not in value:
                pass
            case _:
                note(f"a result of the type {str(result.get('type'))[:40]!r} is not used", location)
    draft.entities, draft.relations = marks, None if is_flat(record) else links
    draft.labels = [label for chosen in choices_in(task).values() for label in chosen] or None
    if isinstance(draft.question, str) and draft.question.strip():
        draft.answers = [mark._replace(label=draft.question) for mark in marks or [Annotation(None, None)]]
    return draft


def _extent(value: Any) -> list[Annotation]:
    span = isinstance(value, dict) and as_span(value.get("start"), value.get("end"))
    return [Annotation(*span)] if span else []


def _quote(quote: Any, text: str) -> Any:
    """A line end in it is spelled out."""
    return quote.replace("\\n", "\n") if isinstance(quote, str) and "\\n" not in text else quote


def _links(result: Mapping[str, Any], location: str, note: Note) -> list[Link]:
    ends, direction = (result.get("from_id"), result.get("to_id")), result.get("direction")
    pairs = [ends[::-1]] if direction == "left" else [ends, ends[::-1]] if direction == "bi" else [ends]
    if not (labels := listed(result.get("labels"), "labels", location, str)):
        note(f"a relation has no label, and is read as {UNNAMED_RELATION!r}", location)
    return [Link(*pair, label) for pair in pairs for label in labels or [UNNAMED_RELATION]]

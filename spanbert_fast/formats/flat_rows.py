"""Exports and our own records, put as the flat rows that question answering and classification read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from spanbert_fast.documents.names import as_name
from spanbert_fast.formats import label_studio
from spanbert_fast.formats.building import built
from spanbert_fast.formats.draft import first
from spanbert_fast.formats.records import draft_of
from spanbert_fast.io.data_report import DataReport, Note, noting
from spanbert_fast.io.errors import InputError

NO_ANNOTATION = object()
"""Stands for the label of a task that nobody has annotated."""
NONE_OR_UNLABELLED: list[str] = []
"""doccano's empty list, which it also gives a text that nobody has opened."""


def with_flat_questions(
    values: Iterable[tuple[str, Any]], report: DataReport | None = None
) -> Iterator[tuple[str, Any]]:
    """Each with its location. A value of another layout stays as it is."""
    with noting("case", report) as note:
        for location, value in label_studio.each_task_once(values, note):
            if not _is_marked_with_answers(value):
                yield location, value
                continue
            draft = draft_of(value, location, True, note)
            draft.entities = draft.relations = None
            if not draft.answers and not as_name(draft.question):
                raise InputError(f"{location}: the task's data has no 'question'. Give its question that name.")
            document = built(draft, "", location, note)
            questions = dict.fromkeys(answer.question for answer in document.answers or ()) or [draft.question]
            for number, question in enumerate(questions, start=1):
                name = f"{document.id}-{number}" if document.id and len(questions) > 1 else document.id
                marked = [answer for answer in document.answers or () if answer.question == question]
                answers = [{"text": answer.text, "answer_start": answer.start} for answer in marked if answer.text]
                row = {"id": name, "question": question, "context": document.text}
                yield location, {**row, "answers": answers if marked else None}


def _is_marked_with_answers(value: Any) -> bool:
    if label_studio.is_flat(value):  # SQuAD's rows may have been its data, and have kept their answers.
        return "answers" not in value or any(label_studio.results_in(value))
    match value:
        case {"question": _} | {"context": _} | {"qas": _} | {"paragraphs": _}:
            return False
        case {"text": _, "answers": [{"question": _}, *_]}:
            return True
    return label_studio.is_task(value)


def with_flat_labels(
    records: Iterable[tuple[str, Any]], texts: Sequence[str], target: str | None, report: DataReport | None = None
) -> Iterator[tuple[str, Any]]:
    """Each with its location, and with the columns `texts` and `target` where it has them in another form."""
    with noting("case", report) as note:
        for location, value in records:
            record = label_studio.as_task(value)
            for name in texts if label_studio.is_task(record) else ():
                label_studio.refuse_a_path(
                    (record if label_studio.is_flat(record) else record["data"]).get(name), location
                )
            if label_studio.is_task(record) and _needs_flattening(record, [*texts, *filter(None, [target])]):
                yield location, _row_of_task(record, texts, target, location, note)
            else:
                yield location, _with_usual_names(record, texts, target) if isinstance(record, dict) else record


def _needs_flattening(record: Mapping[str, Any], names: Sequence[str]) -> bool:
    return any(_lacks(record, name) or isinstance(record.get(name), dict) for name in names)


def _with_usual_names(record: dict[str, Any], texts: Sequence[str], target: str | None) -> dict[str, Any]:
    """Our records have `labels`. doccano's may have `cats`, and older ones have the text in `data`."""
    labels, text = first(record, "labels", "cats"), record.get("data")
    if target == "label" and isinstance(labels, list) and _lacks(record, target):
        record = {**record, target: labels}
    if "Comments" in record:  # It has its own names, whatever the columns of the other files are.
        own = zip([*texts[:1], target], ["text"] * bool(texts) + ["label"], strict=True)
        record = {
            **record,
            **{name: record[usual] for name, usual in own if name and _lacks(record, name) and usual in record},
        }
    if target and "Comments" in record and record.get(target) == []:
        record = {**record, target: NONE_OR_UNLABELLED}
    if "text" in texts and isinstance(text, str) and _lacks(record, "text"):
        record = {**record, "text": text}
    return record


def _row_of_task(
    record: dict[str, Any], texts: Sequence[str], target: str | None, location: str, note: Note
) -> dict[str, Any]:
    """Its data, and a column for each control. If there is one control, its choice is also the `label`."""
    task = label_studio.task_of(record, location, note)
    choices = {name: items[0] if len(items) == 1 else items for name, items in label_studio.choices_in(task).items()}
    row = {"id": record.get("id"), **task.data, **choices}
    for name, usual in zip(texts, ("text", "pair"), strict=False):
        if _lacks(row, name) and usual in row:
            row[name] = row[usual]
    if "text" in texts and _lacks(row, "text"):
        row["text"] = task.data[label_studio.field_of_text(task, location, note)]
    if target and _lacks(row, target) and "label" in choices:  # As `predict --to-label` names it.
        row[target] = choices["label"]
    elif target == "label" and not label_studio.is_flat(record) and len(choices) < 2:
        row[target] = next(iter(choices.values()), NO_ANNOTATION)
    elif target and _lacks(row, target) and (target != "label" or task.results is None):
        row[target] = NO_ANNOTATION
    return row


def _lacks(row: Mapping[str, Any], name: str) -> bool:
    return name.casefold() not in map(str.casefold, row)

"""Scoring what is marked in documents, be it entities or relations: exact matches, over all and by label."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from spanbert_fast.documents.document import UNLABELLED, Document
from spanbert_fast.formats.folders import files_in
from spanbert_fast.formats.reading import documents_in, read_documents
from spanbert_fast.formats.registry import LABELLED_DOCUMENTS
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import aligned, counted, log, warn
from spanbert_fast.io.sources import sources_of
from spanbert_fast.tasks.labels import spelled_alike, warn_of_strays

Marks = Callable[[Document], set[tuple[str, tuple[tuple[Any, ...], ...]]]]
"""Gives each mark's label, and its spans: each a start, an end, and whatever else must agree."""


class Label(NamedTuple):
    id: str
    place: str
    label: tuple[str, ...]


def labels_by_document(documents: Iterable[Document], part: str) -> list[Label]:
    return [Label(d.id, d.place, tuple(mark.label for mark in getattr(d, part) or ())) for d in documents]


def score_marks(
    gold: Sequence[Document], predicted: Sequence[Document], marks: Marks, part: str, table: str
) -> dict[str, Any]:
    """The micro averages, and under the key `table` each label's figures.

    A mark that could not be read is missed. Where the gold is not `complete`, another is neither right nor wrong.
    """
    wanted, given, hits = Counter[str](), Counter[str](), Counter[str]()
    for document, answer in zip(gold, predicted, strict=True):
        key, response = marks(document), marks(answer)
        wanted.update(document.dropped.get(part, ()))
        if complete := document.complete:
            response = {mark for mark in response if mark in key or complete.covers(*mark)}
        for counts, found in ((wanted, key), (given, response), (hits, key & response)):
            counts.update(label for label, _ in found)
    rows = {
        name: precision_recall_f1(hits[name], given[name], hits[name], wanted[name])
        | {"gold": wanted[name], "predicted": given[name]}
        for name in sorted(wanted | given)
    }
    micro = precision_recall_f1(hits.total(), given.total(), hits.total(), wanted.total())
    return micro | {"macro_f1": fmean([row["f1"] for row in rows.values()] or [0]), table: rows}


def log_table(rows: dict[str, dict[str, Any]], noun: str) -> None:
    header = [noun, "precision", "recall", "f1", "gold", "predicted"]
    log(aligned([header, *([name, *row.values()] for name, row in rows.items())]))


def side_by_side(config: Any, part: str) -> tuple[list[Document], list[Document]]:
    """The documents of --gold, and those of --pred for them. They are matched by their texts, which need no ids."""
    gold = documents_in(sources_of(config.gold), part, config)
    waiting: dict[str, deque[Document]] = defaultdict(deque)
    for file in files_in(sources_of(config.pred), LABELLED_DOCUMENTS):
        for document in read_documents(file, is_labelled=True, config=config):
            if getattr(document, part) is None:
                raise InputError(
                    f"{document.place}: it has no field {part!r}. Give --pred what a model found for that."
                )
            waiting[document.text].append(document)
    answers = [waiting[document.text].popleft() if waiting[document.text] else None for document in gold]
    by_text = {answer.text: answer for answer in answers if answer}  # Files for different types may share a text.
    answers = [
        answer or (key.complete and by_text.get(key.text)) or None for key, answer in zip(gold, answers, strict=True)
    ]
    texts = {document.text for document in gold}
    strays = [document for text, documents in waiting.items() if text not in texts for document in documents]
    if strays and not any(answers):
        raise InputError(
            f"{strays[0].place}: neither its text nor any other prediction's is that of a gold document, so offsets "
            "cannot be compared. Give --pred the predictions for this --gold. Columns of tags must have the same "
            "-DOCSTART- lines."
        )
    if strays:
        warn(f"{counted(len(strays), 'prediction')} left out, for no gold text. The first is at {strays[0].place}.")
    if lacking := [
        document
        for document, answer in zip(gold, answers, strict=True)
        if answer is None and document.complete != UNLABELLED
    ]:
        warn(
            f"no prediction for {counted(len(lacking), 'document')} of {len(gold):,}, which lowers the recall. The "
            f"first is at {lacking[0].place}."
        )
    predicted = [answer or replace(key, entities=(), relations=()) for key, answer in zip(gold, answers, strict=True)]
    gold, predicted = spelled_alike(gold, predicted)
    known = sorted({label for document in labels_by_document(gold, part) for label in document.label})
    warn_of_strays(labels_by_document(predicted, part), known, "a part of {}")
    return gold, predicted


def precision_recall_f1(precise: float, predicted: float, recalled: float, gold: float) -> dict[str, float]:
    """In percent, from the two fractions' numerators and denominators. A share of nothing is 0."""
    precision, recall = 100 * precise / predicted if predicted else 0.0, 100 * recalled / gold if gold else 0.0
    return {"precision": precision, "recall": recall, "f1": 2 * precision * recall / (precision + recall or 1)}

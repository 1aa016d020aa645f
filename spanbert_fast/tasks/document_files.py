"""The files of `predict` and `extract` for the models that take documents and give documents."""

import glob
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from spanbert_fast.documents.document import Document, Entity, Relation, Span
from spanbert_fast.documents.passages import PassageCutter
from spanbert_fast.formats import brat
from spanbert_fast.formats.folders import describes_its_folder, files_in
from spanbert_fast.formats.labelling_tools import Project, Suggestion, doubt, doubts_in
from spanbert_fast.formats.page import page
from spanbert_fast.formats.reading import read_documents
from spanbert_fast.formats.registry import DOCUMENT_INPUTS, LABELLED_DOCUMENTS
from spanbert_fast.formats.rows import Rows, rows_of
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import open_input
from spanbert_fast.io.json_files import JSON_LINES
from spanbert_fast.io.sources import Source
from spanbert_fast.tasks.task import Picking, Predicted, TaskFiles, Writer

_ADDED = ("entities", "relations", "clusters", "unknown_share")
_LEAST_CANDIDATE, _LONGEST_TO_LABEL = 0.02, 2000


def _document_of(result: Predicted) -> Document:
    example, record = result
    parts: dict[str, Any] = {
        "entities": [Entity(**fields) for fields in record.get("entities", ())],
        "relations": [Relation(**fields) for fields in record.get("relations", ())],
        "clusters": [[Span(**fields) for fields in cluster] for cluster in record.get("clusters", ())],
    }
    return replace(example.unmarked(), **{name: part for name, part in parts.items() if name in record})


class DocumentFiles(TaskFiles):
    NOUN = "document"
    WRITERS: ClassVar = {".html": Writer(lambda results: page(map(_document_of, results)))}

    def __init__(self, config: Any, loader: str, reads_entities: bool = False) -> None:
        """If it `reads_entities`, a text comes with brat's labels beside it."""
        super().__init__(config, loader)
        self._reads_entities = reads_entities

    def read(self, source: Source, report: DataReport) -> Iterator[Document]:
        is_labelled = self._reads_entities and isinstance(source, Path) and brat.is_brat(source)
        return read_documents(
            source, is_labelled=is_labelled, config=self.config, with_marks=self._reads_entities, report=report
        )

    def record(self, example: Document, result: Document, file: dict[str, str]) -> dict[str, Any]:
        return result.to_dict()

    def table(self, results: Iterator[Predicted]) -> Rows:
        return rows_of(map(_document_of, results), with_entities=not self._reads_entities)

    def picking(self) -> Picking:
        """The predictor also gives candidates that it would not suggest. A long text is offered as its passages."""
        part: Project = "relations" if self._reads_entities else "entities"
        threshold, self.predictor._threshold = (
            self.predictor._threshold,
            min(self.predictor._threshold, _LEAST_CANDIDATE),
        )
        cutter = PassageCutter(_LONGEST_TO_LABEL, False, "en")

        def suggestion(document: Document) -> Suggestion:
            marks, entities = getattr(document, part), document.entities or ()
            texts = (
                m.text if part == "entities" else f"{entities[m.subject].text} {entities[m.object].text}" for m in marks
            )
            doubts = doubts_in(zip(texts, (doubt(mark.score) for mark in marks), strict=True))
            suggested: dict[str, Any] = {part: [mark for mark in marks if mark.score >= threshold]}
            return Suggestion(replace(document, **suggested), doubts)

        def suggestions(result: Predicted) -> Iterator[Suggestion]:
            document = _document_of(result)
            passages = cutter(document) if len(document.text) > _LONGEST_TO_LABEL else [(0, len(document.text))]
            return (suggestion(document.excerpt(*offsets)) for offsets in passages)

        return Picking(part, suggestions)

    def find(self, named: Sequence[Source], on_error: Callable[[OSError], None]) -> list[Source]:
        if self._reads_entities:
            return files_in(named, LABELLED_DOCUMENTS, lambda file: file.is_file() and not self._is_out(file))

        def is_new_input(file: Path) -> bool:
            return self._is_input(file) and not (_is_an_output(file) or describes_its_folder(file))

        with suppress(InputError):  # An earlier output is read only if there is nothing else.
            return files_in(named, DOCUMENT_INPUTS, is_new_input, on_error)
        return files_in(named, DOCUMENT_INPUTS, self._is_input, on_error)

    def _is_input(self, file: Path) -> bool:
        return not self._is_out(file) and super()._is_input(file)

    def _is_out(self, file: Path) -> bool:
        return bool(self.config.out) and file.resolve() == Path(self.config.out).resolve()


def _is_an_output(file: Path) -> bool:
    """Its marks have scores, or its ids are the paths of other files in its folder."""
    with suppress(InputError, OSError, IndexError), open_input(file, "") as opened:
        records = [record for _, record in islice(opened.records(""), 20)] if opened.suffix in JSON_LINES else []
        if {"id", "text"} < records[0].keys() <= {"id", "text", *_ADDED}:
            origin = Path(re.sub(r":\d+$", "", str(records[0]["id"]))).name
            marks = [record.get(part) for record in records for part in ("entities", "relations")]
            has_scores = any(isinstance(m, dict) and "score" in m for ms in marks if isinstance(ms, list) for m in ms)
            return has_scores or (origin not in ("", file.name) and any(file.parent.rglob(glob.escape(origin))))
    return False

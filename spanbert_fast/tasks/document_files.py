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
from spanbert_fast.formats import brat
from spanbert_fast.formats.folders import describes_its_folder, files_in
from spanbert_fast.formats.page import page
from spanbert_fast.formats.reading import read_documents
from spanbert_fast.formats.registry import DOCUMENT_INPUTS, LABELLED_DOCUMENTS
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import open_input
from spanbert_fast.io.json_files import JSON_LINES
from spanbert_fast.io.sources import Source
from spanbert_fast.tasks.task import Predicted, TaskFiles, Writer

_ADDED = ("entities", "relations", "clusters", "unknown_share")


def _document_of(result: Predicted) -> Document:
    example, record = result
    return replace(
        example.unmarked(),
        entities=[Entity(**fields) for fields in record.get("entities", ())],
        relations=[Relation(**fields) for fields in record.get("relations", ())],
        clusters=[[Span(**fields) for fields in cluster] for cluster in record.get("clusters", ())],
    )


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

"""`predict` for the models that take documents and give documents."""

import glob
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from spanbert_fast.documents.clusters import Cluster
from spanbert_fast.documents.document import Document, Entity, Relation, Span
from spanbert_fast.documents.formats import brat
from spanbert_fast.documents.page import is_page, page
from spanbert_fast.documents.reading import ANY, annotated_files, read_documents
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import open_input
from spanbert_fast.io.json_files import JSON_LINES
from spanbert_fast.io.outputs import write_output
from spanbert_fast.io.sources import Source, describes_its_folder, with_folders_opened
from spanbert_fast.tasks.task import Predicted, Prediction

_ADDED = ("entities", "relations", "clusters", "unknown_share")


class DocumentPrediction(Prediction[Document]):
    NOUN = "document"

    def __init__(self, config: Any, reads_entities: bool = False) -> None:
        """If it `reads_entities`, a text comes with brat's labels beside it."""
        super().__init__(config)
        self._reads_entities = reads_entities

    def jobs(self) -> Mapping[Path | None, Sequence[Source]]:
        return self.job(ANY, (".jsonl", ".html"))

    def read(self, source: Source) -> Iterator[Document]:
        is_labelled = self._reads_entities and isinstance(source, Path) and brat.is_brat(source)
        return read_documents(source, is_labelled=is_labelled, config=self.config, with_marks=self._reads_entities)

    def stored(self, result: Document) -> Any:
        return {name: marks for name, marks in result.to_dict().items() if name not in ("id", "text")}

    def restored(self, example: Document, stored: Any) -> Document:
        makers: dict[str, Callable[[Any], Any]] = {
            "entities": lambda fields: Entity(**fields),
            "relations": lambda fields: Relation(**fields),
            "clusters": lambda mentions: Cluster(Span(**fields) for fields in mentions),
        }
        marks: dict[str, Any] = {name: list(map(makers[name], items)) for name, items in stored.items()}
        return replace(example.unmarked(), **marks)

    def record(self, predicted: Predicted) -> dict[str, Any]:
        return predicted.result.to_dict()

    def write(self, predictions: Iterator[Predicted], out: Path | None) -> None:
        if is_page(out):
            write_output(out, page(predicted.result for predicted in predictions))
        else:
            super().write(predictions, out)

    def _opened(self, named: Sequence[Source], kinds: Sequence[tuple[str, ...]]) -> list[Source]:
        if self._reads_entities:
            return [file for file in annotated_files(named) if file in named or not self._is_out(file)]
        companions = (brat.SUFFIX, ".conf")
        opened = partial(with_folders_opened, named, *kinds, on_error=self.skip, companions=companions)
        with suppress(InputError):  # An earlier output is read only if there is nothing else.
            return opened(
                is_input=lambda file: self._is_input(file) and not (_is_an_output(file) or describes_its_folder(file))
            )
        return opened(is_input=self._is_input)

    def _is_input(self, file: Path) -> bool:
        return not self._is_out(file) and super()._is_input(file)

    def _is_out(self, source: Source) -> bool:
        return (
            isinstance(source, Path) and bool(self.config.out) and source.resolve() == Path(self.config.out).resolve()
        )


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

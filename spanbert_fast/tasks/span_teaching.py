"""What entities and whole-document relations share in learning from raw text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from spanbert_fast.documents.document import Document, Entity, Relation
from spanbert_fast.documents.passages import PassageCutter
from spanbert_fast.formats.reading import read_documents
from spanbert_fast.formats.registry import DOCUMENT_INPUTS
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.sources import Source
from spanbert_fast.tasks.teaching import Record, Teaching


class SpanTeaching(Teaching[Document]):
    INPUTS = DOCUMENT_INPUTS
    PART: ClassVar[str]
    """The field of `Document` that is learned."""

    def __init__(self, config: Any, train: Sequence[Document], dev: Sequence[Document]) -> None:
        super().__init__(config, train, dev)
        self._cutter = PassageCutter.like([document.text for document in train or dev], self.language)

    def documents(self, source: Source, report: DataReport) -> Iterator[Document]:
        return read_documents(
            source, is_labelled=False, config=self.config, with_marks=False, in_parts=True, report=report
        )

    def records(self, source: Source, report: DataReport) -> Iterator[Record]:
        for document in self.documents(source, report):
            for start, end in self._cutter(document):
                yield replace(document, relations=None).excerpt(start, end).to_dict()

    def labels_in(self, example: Document) -> Iterable[str]:  # type: ignore[override]
        return (mark.label for mark in getattr(example, self.PART) or ())

    def labelled(self, record: Record, prediction: Record) -> Record:
        marks = ({**mark, "label": self.spelled(mark["label"])} for mark in prediction[self.PART])
        return {**prediction, "id": record["id"], self.PART: [mark for mark in marks if mark["label"]]}

    def example(self, labelled: Record, place: str) -> Document:
        return Document(
            text=labelled["text"],
            entities=[Entity(**fields) for fields in labelled["entities"]],
            relations=[Relation(**fields) for fields in labelled.get("relations", ())],
            place=place,
        )

    def results(self, teacher: Any, examples: Sequence[Document]) -> Iterator[Document]:
        for document in teacher.predict(examples, report=DataReport()):
            yield self.example(self.labelled({"id": "", "text": document.text}, document.to_dict()), "")

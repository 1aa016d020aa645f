"""Coreference from raw text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from spanbert_fast.documents.document import Document, WordClusters
from spanbert_fast.documents.words import mentions_in, word_clusters
from spanbert_fast.formats.coreference import PlainText, as_split_document, read_split_documents
from spanbert_fast.formats.registry import COREF_INPUTS
from spanbert_fast.inference.runtime import groups
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.sources import Source
from spanbert_fast.tasks.teaching import Record, Teaching

_WORDS_IN_A_PART = 1000  # About what a training sample holds.


class CorefTeaching(Teaching[Document]):
    INPUTS = COREF_INPUTS

    def records(self, source: Source, report: DataReport) -> Iterator[Record]:
        plain = PlainText("utf-8-sig", self.language, in_parts=True)
        for document in read_split_documents(source, "", plain, report=report):
            speakers = iter(document.speakers or ())
            for sentences in groups(document.sentence_words, len, _WORDS_IN_A_PART):
                record: Record = {"text": _joined(sentences), "sentences": sentences}
                if document.speakers:
                    record["speakers"] = [[next(speakers) or "-" for _ in sentence] for sentence in sentences]
                yield record | ({"genre": document.genre} if document.genre else {})

    @staticmethod
    def text_of(example: Document) -> str:
        return _joined(example.sentence_words)

    def labelled(self, record: Record, prediction: Record) -> Record:
        return {
            name: prediction[name]
            for name in ("doc_key", "sentences", "speakers", "genre", "clusters")
            if name in prediction
        }

    def example(self, labelled: Record, place: str) -> Document:
        document = as_split_document(labelled, place, self.language)
        return replace(document, clusters=mentions_in(document, labelled["clusters"]))

    def results(self, teacher: Any, examples: Sequence[Document]) -> Iterator[WordClusters]:
        return map(word_clusters, teacher.predict(examples))


def _joined(sentences: Sequence[Sequence[str]]) -> str:
    return "\n".join(map(" ".join, sentences))

"""Relations from raw text in which the entities are marked."""

from collections.abc import Iterator, Mapping
from typing import Any

from spanbert_fast.documents.document import Document
from spanbert_fast.formats import brat
from spanbert_fast.formats.pairs import ROLES, ends_of, pair_document, read_relations
from spanbert_fast.formats.reading import read_documents
from spanbert_fast.formats.registry import LABELLED_DOCUMENTS, PAIR_INPUTS
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.sources import Source, paths_among
from spanbert_fast.tasks.label_teaching import LabelTeaching
from spanbert_fast.tasks.relation.pair_by_pair import with_entities
from spanbert_fast.tasks.span_teaching import SpanTeaching
from spanbert_fast.tasks.teaching import Record


class PairTeaching(LabelTeaching[Document]):
    INPUTS = PAIR_INPUTS

    @staticmethod
    def takes_head(settings: Mapping[str, Any]) -> bool:
        return "rules" not in settings

    def records(self, source: Source, report: DataReport) -> Iterator[Record]:
        for pair in read_relations(source, False, report):
            record: Record = {"id": pair.id, "text": pair.text}
            for role, entity in zip(ROLES, ends_of(pair), strict=True):
                record |= {role: [entity.start, entity.end]} | ({f"{role}_type": entity.label} if entity.label else {})
            yield record

    def labelled(self, record: Record, prediction: Record) -> Record:
        result = self.respelled(prediction["relation"], prediction["probabilities"])
        return record | {"relation": result.label, "probabilities": result.probabilities}

    def example(self, labelled: Record, place: str) -> Document:
        ends = [(labelled[role][0], labelled[role][1], labelled.get(f"{role}_type")) for role in ROLES]
        return pair_document("", labelled["text"], ends, labelled["relation"], place)


class DocumentRelationTeaching(SpanTeaching):
    INPUTS, PART = LABELLED_DOCUMENTS, "relations"

    @staticmethod
    def takes_head(settings: Mapping[str, Any]) -> bool:
        return "rules" in settings

    @property
    def predict_settings(self) -> dict[str, Any]:
        return {"skip_unknown_types": True}

    def documents(self, source: Source, report: DataReport) -> Iterator[Document]:
        is_brat = any(map(brat.is_brat, paths_among([source])))
        return with_entities(read_documents(source, is_labelled=is_brat, config=self.config, report=report), None)

    def records(self, source: Source, report: DataReport) -> Iterator[Record]:
        return (record for record in super().records(source, report) if len(record["entities"]) > 1)

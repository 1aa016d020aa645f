"""Documents whose relations are labelled for some types only."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from spanbert_fast.documents.document import Document, Relation
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.tasks.partial_labels import Marks, PartialLabels
from spanbert_fast.tasks.relation.document_predictor import load_finder


class PartialRelations(PartialLabels):
    PART = "relations"

    def labels_of(self, start: SavedModel) -> Sequence[str]:
        return start.task_settings.get("labels", ()) if "rules" in start.task_settings else ()

    def teacher(self, config: Any, device: Any) -> Any:
        return load_finder(
            config.model, revision=config.revision, device=device, kernels=config.kernels, skip_unknown_types=True
        )

    def additions(self, example: Document, result: Document, labels: Collection[str], teacher: Any) -> Marks:
        taken = {(relation.subject, relation.object) for relation in example.relations or ()}
        return [r.to_dict() for r in result.relations or () if r.label in labels and (r.subject, r.object) not in taken]

    def added(self, example: Document, marks: Marks) -> Document:
        return replace(example, relations=[*(example.relations or ()), *(Relation(**fields) for fields in marks)])

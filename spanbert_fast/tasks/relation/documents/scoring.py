"""A relation is right if its label is, and the offsets and the type of both its entities."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from spanbert_fast.documents.document import Document
from spanbert_fast.tasks.marks import say_table, score_marks, side_by_side
from spanbert_fast.tasks.relation.config import RelationScoreConfig


def score(gold: Sequence[Document], predicted: Sequence[Document]) -> dict[str, Any]:
    """Papers give either F1: that of which the types are a part is called strict, or Rel+."""
    strict, lenient = (
        score_marks(gold, predicted, partial(_relations, typed), "relations", "relations") for typed in (True, False)
    )
    return {"metric": "strict", **strict, "f1_without_types": lenient["f1"]}


def score_files(config: RelationScoreConfig) -> dict[str, Any]:
    metrics = score(*side_by_side(config, "relations"))
    say_table(metrics["relations"], "relation")
    return metrics


def _relations(with_types: bool, document: Document) -> set[tuple[str, Any]]:
    ends = [(entity.start, entity.end, with_types and entity.label) for entity in document.entities or ()]
    return {(relation.label, (ends[relation.subject], ends[relation.object])) for relation in document.relations or ()}

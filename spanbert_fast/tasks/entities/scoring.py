"""An entity is right if its start, its end and its type all are. On flat data, that is seqeval's strict mode."""

from collections.abc import Sequence
from typing import Any

from spanbert_fast.documents.document import Document
from spanbert_fast.tasks.entities.config import EntityScoreConfig
from spanbert_fast.tasks.marks import say_table, score_marks, side_by_side


def score(gold: Sequence[Document], predicted: Sequence[Document]) -> dict[str, Any]:
    return score_marks(gold, predicted, _entities, "entities", "types")


def score_files(config: EntityScoreConfig) -> dict[str, Any]:
    metrics = score(*side_by_side(config, "entities"))
    say_table(metrics["types"], "type")
    return metrics


def _entities(document: Document) -> set[tuple[str, Any]]:
    return {(entity.label, ((entity.start, entity.end),)) for entity in document.entities or ()}

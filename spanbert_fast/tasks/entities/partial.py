"""Entities that are labelled for some types only."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spanbert_fast.documents.document import Document, Entity
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.tasks.entities.predictor import EntityTagger
from spanbert_fast.tasks.partial_labels import Marks, PartialLabels


def fitting(candidates: Sequence[Entity], given: Sequence[Entity], nests: bool) -> list[Entity]:
    """Those that overlap no given entity or, if entities nest, that lie around or inside each one that they overlap."""
    starts, ends = np.array([(entity.start, entity.end) for entity in given], int).reshape(-1, 2).T

    def fits(entity: Entity) -> bool:
        is_apart = (ends <= entity.start) | (entity.end <= starts)
        is_around, is_inside = (
            (entity.start <= starts) & (ends <= entity.end),
            (starts <= entity.start) & (entity.end <= ends),
        )
        return bool((is_apart | (nests & (is_around ^ is_inside))).all())

    return list(filter(fits, candidates))


class PartialEntities(PartialLabels):
    PART = "entities"

    def labels_of(self, start: SavedModel) -> Sequence[str]:
        return start.task_settings.get("types", ())

    def teacher(self, config: Any, device: Any) -> EntityTagger:
        return EntityTagger.from_pretrained(
            config.model, revision=config.revision, device=device, kernels=config.kernels
        )

    def additions(self, example: Document, result: Document, labels: Collection[str], teacher: Any) -> Marks:
        found = [entity for entity in result.entities or () if entity.label in labels]
        return [entity.to_dict() for entity in fitting(found, example.entities or (), teacher._rules.nests)]

    def added(self, example: Document, marks: Marks) -> Document:
        return replace(example, entities=[*(example.entities or ()), *(Entity(**fields) for fields in marks)])

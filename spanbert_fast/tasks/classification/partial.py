"""Texts that may have several labels, and were judged for some only."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from spanbert_fast.formats.labelled_texts import Texts
from spanbert_fast.model.saved import SavedModel
from spanbert_fast.tasks.classification.predictor import TextClassifier
from spanbert_fast.tasks.labels import has_label_sets, labels_in
from spanbert_fast.tasks.partial_labels import Marks, PartialLabels


class PartialLabelSets(PartialLabels):
    PART = "label"

    def applies_to(self, examples: Sequence[Texts]) -> bool:
        return has_label_sets(examples)

    def labels_of(self, start: SavedModel) -> Sequence[str]:
        is_alike = start.problem_type == "multi_label_classification" and not start.other_head(
            "ForSequenceClassification"
        )
        return start.labels if is_alike else ()

    def teacher(self, config: Any, device: Any) -> TextClassifier:
        shared = {name: getattr(config, name) for name in ("revision", "tokenizer", "kernels")}
        return TextClassifier.from_pretrained(config.model, device=device, **shared)

    def additions(self, example: Texts, result: Any, labels: Collection[str], teacher: Any) -> Marks:
        return [label for label in result.label if label in labels]

    def added(self, example: Texts, marks: Marks) -> Texts:
        return replace(example, label=tuple(sorted({*labels_in(example), *marks})))

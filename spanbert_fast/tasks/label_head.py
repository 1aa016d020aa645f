"""The loss of a head that gives each sequence one logit for each label. B counts sequences, and L labels."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.model.batch import TaskBatch
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.model.task_heads import ClassifyingNetwork


class LabelNetwork(ClassifyingNetwork):
    TERMS = ("label",)

    def __init__(self, spec: EncoderSpec, labels: Sequence[str], selected: int = 1) -> None:
        super().__init__(spec, len(labels), selected)
        self.labels = labels

    def head_config(self) -> dict[str, Any]:
        return {
            "id2label": dict(enumerate(self.labels)),
            "label2id": {label: number for number, label in enumerate(self.labels)},
            "problem_type": "single_label_classification",
        }

    def forward(self, batch: TaskBatch) -> Tensor:
        assert batch.targets is not None
        return self.loss(self.logits(batch), batch.targets)[None]

    def loss(self, logits_BL: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(logits_BL, targets, reduction="sum")

"""The encoder with a head that gives each sequence one logit for each label. B counts sequences, and L labels."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanbert_fast.model.batch import TaskBatch
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.network import Network
from spanbert_fast.model.spec import EncoderSpec


class LabelNetwork(Network):
    """The head is linear: on the tanh pooler of [CLS], or on the states of several `selected` tokens side by side."""

    TERMS = ("label",)
    HEADS: ClassVar = {"pooler": "pooling", "classifier": "classification"}

    def __init__(self, spec: EncoderSpec, labels: Sequence[str], selected: int = 1) -> None:
        super().__init__(spec)
        self.labels = labels
        self.pooler = nn.Linear(spec.hidden_size, spec.hidden_size) if selected == 1 else None
        self.classifier = nn.Linear(selected * spec.hidden_size, len(labels))
        initialise(self, spec.initial_std)

    @property
    def architecture(self) -> str:
        return "ForSequenceClassification" if self.pooler else "Model"

    def head_config(self) -> dict[str, Any]:
        return {
            "id2label": dict(enumerate(self.labels)),
            "label2id": {label: number for number, label in enumerate(self.labels)},
            "problem_type": "single_label_classification",
        }

    def logits(self, batch: TaskBatch) -> Tensor:
        """[B, L]. The last layer runs only on the selected tokens."""
        assert batch.queries
        states = self.encoder(batch.tokens, batch.queries, self.chosen_backends())
        states = states.view(batch.queries.sequences.count, -1)
        if self.pooler:
            states = self.pooler(states).tanh()
        with torch.autocast(states.device.type, enabled=False):  # bf16 has too few digits for a predicted number.
            return self.classifier(F.dropout(states.float(), self.spec.dropout, self.training))

    def forward(self, batch: TaskBatch) -> Tensor:
        assert batch.targets is not None
        return self.loss(self.logits(batch), batch.targets)[None]

    def loss(self, logits_BL: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(logits_BL, targets, reduction="sum")

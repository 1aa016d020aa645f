"""The encoder with a head that gives each span a type, or none."""

from typing import ClassVar

import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.model.batch import TaskBatch
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.network import Network
from spanbert_fast.model.spans import SpanScorer, span_loss
from spanbert_fast.model.spec import EncoderSpec

HEAD_WIDTH = 256


class EntityNetwork(Network):
    TERMS = ("entity",)
    HEADS: ClassVar = {"entities": "entity"}

    def __init__(self, spec: EncoderSpec, types: int, width: int) -> None:
        super().__init__(spec)
        self.allowed: Tensor | None
        self.register_buffer("allowed", None, persistent=False)
        self.entities = SpanScorer(spec.hidden_size, width, types, spec.dropout)
        initialise(self, spec.initial_std)

    def logits(self, batch: TaskBatch) -> Tensor:
        """[spans, 1 + types]. The first is for being no entity."""
        assert batch.positions is not None
        states_TD = self.encoder(batch.tokens, None, self.chosen_backends())
        return F.pad(self.entities(states_TD, *batch.positions.T), (1, 0))

    def forward(self, batch: TaskBatch) -> Tensor:
        assert batch.targets is not None
        return span_loss(self.logits(batch), batch.targets, self.allowed)

"""The encoder with a head that gives each pair of spans a relation, or none.

T counts tokens, P pairs, D the hidden size, and H the head's.
"""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanbert_fast.model.batch import TaskBatch
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.network import Network
from spanbert_fast.model.spans import span_loss, span_sums
from spanbert_fast.model.spec import EncoderSpec

HEAD_WIDTH = 128
_FEATURE_STD = 0.2  # The features must be heard from the first step, beside the states.


class PairScorer(nn.Module):
    def __init__(self, hidden_size: int, width: int, features: int, labels: int, dropout: float) -> None:
        super().__init__()
        self.tokens = nn.Linear(hidden_size, 5 * width)
        self.features = nn.Embedding(features, width)
        self.hidden = nn.Linear(2 * width, width)
        self.output = nn.Linear(width, labels)
        self.dropout = dropout

    def forward(self, states_TD: Tensor, positions_P4: Tensor, features: Tensor) -> Tensor:
        """The first two features are the subject's and the object's type."""
        *edges, context_TH = self.tokens(F.dropout(states_TD, self.dropout, self.training)).chunk(5, 1)
        ends = [edge_TH.index_select(0, positions) for edge_TH, positions in zip(edges, positions_P4.T, strict=True)]
        subject_PH = ends[0] + ends[1] + self.features(features[:, 0])
        object_PH = ends[2] + ends[3] + self.features(features[:, 1])
        # From the last token of the earlier one to the first of the later. Nested ones have those the other way round.
        inner = positions_P4[:, 1::2].amin(1), positions_P4[:, ::2].amax(1)
        first_P, last_P = torch.minimum(*inner), torch.maximum(*inner)
        between_PH = span_sums(context_TH, first_P, last_P) / (last_P - first_P + 1)[:, None]
        if torch.compiler.is_exporting():  # There a bag would be a loop over the pairs.
            features_PH = self.features(features[:, 2:]).sum(1)
        else:
            features_PH = F.embedding_bag(features[:, 2:], self.features.weight, mode="sum")
        sum_PH = subject_PH + object_PH + between_PH + features_PH
        return self.output(F.gelu(self.hidden(torch.cat([F.gelu(sum_PH), subject_PH * object_PH], 1))))


class PairNetwork(Network):
    TERMS = ("relation",)
    HEADS: ClassVar = {"pairs": "relation"}

    def __init__(self, spec: EncoderSpec, features: int, labels: int, width: int) -> None:
        super().__init__(spec)
        self.allowed: Tensor | None
        self.register_buffer("allowed", None, persistent=False)
        self.pairs = PairScorer(spec.hidden_size, width, features, 1 + labels, spec.dropout)
        initialise(self, spec.initial_std)
        nn.init.normal_(self.pairs.features.weight, 0, _FEATURE_STD)

    def logits(self, batch: TaskBatch) -> Tensor:
        """[pairs, 1 + labels]"""
        return self.pairs(self.encoder(batch.tokens, None, self.chosen_backends()), batch.positions, batch.features)

    def forward(self, batch: TaskBatch) -> Tensor:
        assert batch.targets is not None
        return span_loss(self.logits(batch).float(), batch.targets, self.allowed)

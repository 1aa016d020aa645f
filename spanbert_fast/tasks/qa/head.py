"""The loss of the start and the end logits. B counts sequences, and L a padded one's tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.model.batch import TaskBatch
from spanbert_fast.model.task_heads import PointingNetwork


class QaNetwork(PointingNetwork):
    TERMS = ("qa",)

    def forward(self, batch: TaskBatch) -> Tensor:
        """The targets are [B, 2]: the places of the answer's first and last token, or of [CLS]."""
        assert batch.targets is not None
        sequences = batch.tokens.sequences
        logits_BL2 = sequences.pad(self.logits(batch)).masked_fill(~sequences.visible[..., None], -torch.inf)
        return F.cross_entropy(logits_BL2, batch.targets, reduction="sum")[None] / 2

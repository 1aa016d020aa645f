"""The loss of the start and the end logits. B counts sequences."""

import torch
from torch import Tensor

from spanbert_fast.model.batch import TaskBatch
from spanbert_fast.model.task_heads import PointingNetwork, by_sequence
from spanbert_fast.ops.cross_entropy import NO_LABEL


class QaNetwork(PointingNetwork):
    TERMS = ("qa",)

    def forward(self, batch: TaskBatch) -> Tensor:
        """The targets are [B, 2 K]: the first and last token of the answer's K occurrences, or [CLS]; then NO_LABEL."""
        assert batch.targets is not None
        positions_BK2 = batch.targets.unflatten(1, (-1, 2))
        logs_BL2 = by_sequence(self.logits(batch), batch.tokens.sequences).log_softmax(1)
        logs_BK = logs_BL2.gather(1, positions_BK2.clamp(min=0)).sum(2)
        return -logs_BK.masked_fill(positions_BK2[..., 0] == NO_LABEL, -torch.inf).logsumexp(1).sum()[None] / 2

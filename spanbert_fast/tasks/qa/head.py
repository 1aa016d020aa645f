"""The loss of the start and the end logits. B counts sequences."""

from torch import Tensor

from spanbert_fast.model.batch import TaskBatch
from spanbert_fast.model.task_heads import PointingNetwork, by_sequence, pointing_loss


class QaNetwork(PointingNetwork):
    TERMS = ("qa",)

    def forward(self, batch: TaskBatch) -> Tensor:
        """The targets are [B, 2]: the places of the answer's first and last token, or of [CLS]."""
        assert batch.targets is not None
        return pointing_loss(by_sequence(self.logits(batch), batch.tokens.sequences), batch.targets)

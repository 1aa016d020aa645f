"""The loss of the start and the end logits. B counts windows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from spanbert_fast.model.batch import TaskBatch
from spanbert_fast.model.task_heads import PointingNetwork, by_sequence
from spanbert_fast.ops.cross_entropy import NO_LABEL


@dataclass(frozen=True)
class QaBatch:
    windows: TaskBatch
    """The targets are [B, 2 K]: the first and last token of the answer's K occurrences, or [CLS]; then NO_LABEL."""
    leaders: Tensor
    """[B]: for each window, the first of those that have its question."""


class QaNetwork(PointingNetwork):
    TERMS = ("qa",)

    def forward(self, inputs: QaBatch) -> Tensor:
        """The spans of a question's windows share one softmax, so their logits compare (Clark and Gardner 2018).

        As in prediction, "no answer" is in it once: as the [CLS] of the first window.
        """
        batch, leaders_B = inputs.windows, inputs.leaders
        assert batch.targets is not None
        is_leader_B = leaders_B == torch.arange(len(leaders_B), device=leaders_B.device)
        is_fellow_BB = leaders_B == leaders_B[:, None]
        logits_BL2 = by_sequence(self.logits(batch), batch.tokens.sequences)
        is_null_L = torch.arange(logits_BL2.shape[1], device=logits_BL2.device) == 0
        logits_BL2 = logits_BL2.masked_fill((is_null_L & ~is_leader_B[:, None])[..., None], -torch.inf)
        all_B = logits_BL2.logsumexp(1).sum(1).where(is_fellow_BB, -torch.inf).logsumexp(1)

        positions_BK2 = batch.targets.unflatten(1, (-1, 2))
        counts_BBK = is_fellow_BB[..., None] & (positions_BK2[..., 0] != NO_LABEL)
        right_B = (
            logits_BL2.gather(1, positions_BK2.clamp(min=0)).sum(2).where(counts_BBK, -torch.inf).logsumexp((1, 2))
        )
        return ((all_B - right_B) * is_leader_B).sum()[None] / 2

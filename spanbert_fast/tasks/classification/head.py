"""The encoder with the head of Transformers' `ForSequenceClassification`, for each of its three kinds of problem."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.model.batch import TaskBatch
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.cross_entropy import NO_LABEL
from spanbert_fast.tasks.classification.decoding import Output
from spanbert_fast.tasks.label_head import LabelNetwork


class ClassifierNetwork(LabelNetwork):
    def __init__(self, spec: EncoderSpec, output: Output) -> None:
        super().__init__(spec, output.labels or ["value"])
        self._output = output

    def head_config(self) -> dict[str, Any]:
        if not self._output.labels:
            return super().head_config() | {"problem_type": "regression"}
        if self._output.is_multi_label:
            return super().head_config() | {"problem_type": "multi_label_classification"}
        return super().head_config()

    def forward(self, batch: TaskBatch) -> Tensor:
        """The `positions`, if there are any, are [B, W]: each text's windows among the sequences, and then NO_LABEL."""
        if batch.positions is None or batch.targets is None:
            return super().forward(batch)
        is_padding_BW1 = (batch.positions == NO_LABEL)[..., None]
        logits_BWL, windows_B1 = self.logits(batch)[batch.positions], (~is_padding_BW1).sum(1)
        if self._output.labels:  # As `Output.pooled`.
            logits_BL = logits_BWL.masked_fill(is_padding_BW1, -torch.inf).logsumexp(1) - windows_B1.log()
        else:
            logits_BL = logits_BWL.masked_fill(is_padding_BW1, 0).sum(1) / windows_B1
        return self.loss(logits_BL, batch.targets)[None]

    def loss(self, logits_BL: Tensor, targets: Tensor) -> Tensor:
        if not self._output.labels:
            return F.mse_loss(logits_BL[:, 0], targets, reduction="sum")
        if self._output.is_multi_label:  # The mean over labels, as in Transformers.
            wanted_BL, weights_BL = (targets == 1).float(), (targets != NO_LABEL).float()
            return F.binary_cross_entropy_with_logits(logits_BL, wanted_BL, weights_BL, reduction="sum") / len(
                self.labels
            )
        return super().loss(logits_BL, targets)

"""The encoder with the head of Transformers' `ForSequenceClassification`, for each of its three kinds of problem."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.tasks.classification.decoding import Output
from spanbert_fast.tasks.labelling.head import LabelNetwork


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

    def loss(self, logits_BL: Tensor, targets: Tensor) -> Tensor:
        if not self._output.labels:
            return F.mse_loss(logits_BL[:, 0], targets, reduction="sum")
        if self._output.is_multi_label:  # The mean over labels, as in Transformers.
            return F.binary_cross_entropy_with_logits(logits_BL, targets.float(), reduction="sum") / len(self.labels)
        return super().loss(logits_BL, targets)

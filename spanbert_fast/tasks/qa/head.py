"""The encoder with a start and an end logit for each token. B counts sequences, L a sequence's tokens and T all."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanbert_fast.model.batch import TaskBatch
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.network import Network
from spanbert_fast.model.spec import EncoderSpec


class QaNetwork(Network):
    TERMS = ("qa",)
    HEADS: ClassVar = {"qa_outputs": "question-answering"}

    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__(spec)
        self.qa_outputs = nn.Linear(spec.hidden_size, 2)
        initialise(self, spec.initial_std)

    @property
    def architecture(self) -> str:
        return "ForQuestionAnswering"

    def logits(self, batch: TaskBatch) -> Tensor:
        """[T, 2]"""
        states_TD = self.encoder(batch.tokens, None, self.chosen_backends())
        with torch.autocast(states_TD.device.type, enabled=False):  # In bf16, rival answers would often tie.
            return self.qa_outputs(states_TD.float())

    def forward(self, batch: TaskBatch) -> Tensor:
        """The targets are [B, 2]: the places of the answer's first and last token, or of [CLS]."""
        assert batch.targets is not None
        sequences = batch.tokens.sequences
        logits_BL2 = sequences.pad(self.logits(batch)).masked_fill(~sequences.visible[..., None], -torch.inf)
        return F.cross_entropy(logits_BL2, batch.targets, reduction="sum")[None] / 2

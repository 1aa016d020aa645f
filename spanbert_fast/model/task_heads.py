"""The heads that Transformers has too, in each family's shape. B counts sequences, T tokens and D the hidden size."""

from collections.abc import Callable
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanbert_fast.model.batch import TaskBatch
from spanbert_fast.model.configs import family_of
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.network import Network
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.model.unfused import UnfusedEncoder, UnfusedHead
from spanbert_fast.ops.cross_entropy import NO_LABEL
from spanbert_fast.ops.sequences import Sequences

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"tanh": torch.tanh, "relu": F.relu, "gelu": F.gelu}


class Pooler(nn.Linear):
    """The layer between the encoder and a classifier."""

    def __init__(self, spec: EncoderSpec) -> None:
        family = family_of(spec)
        super().__init__(spec.hidden_size, spec.hidden_size, bias=not family.has_modern_heads)
        self.activation = family.pooler_activation
        self.norm = nn.LayerNorm(spec.hidden_size, spec.norm_eps, bias=False) if family.has_modern_heads else None

    def forward(self, states: Tensor) -> Tensor:
        states = _ACTIVATIONS[self.activation](super().forward(states))
        return self.norm(states.to(self.norm.weight.dtype)) if self.norm else states


class ClassifyingNetwork(Network):
    """Gives each sequence some logits: from the pooler, or from the states of several `selected` tokens."""

    HEADS: ClassVar = {"pooler": "pooling", "classifier": "classification"}

    def __init__(self, spec: EncoderSpec, outputs: int, selected: int = 1) -> None:
        self._is_standard = selected == 1
        head = UnfusedHead(spec, self.architecture, outputs) if self._is_standard and not spec.is_fused else None
        super().__init__(spec, _encoder_under(head, spec))
        self.pooler = Pooler(spec) if self._is_standard and not head else None
        self.classifier = head or nn.Linear(selected * spec.hidden_size, outputs)
        initialise(self, spec.initial_std)

    @property
    def architecture(self) -> str:
        return "ForSequenceClassification" if self._is_standard else "Model"

    def logits(self, batch: TaskBatch) -> Tensor:
        """[B, outputs]. Unless the mean is pooled, the last layer runs only on the selected tokens."""
        sequences, backends = batch.tokens.sequences, self.chosen_backends()
        if isinstance(self.classifier, UnfusedHead):
            return self.classifier(batch.tokens, "logits")[..., 0]
        if self.pooler and self.spec.pools_mean:
            states = sequences.means(self.encoder(batch.tokens, None, backends), self.pooler.weight.dtype)
        else:
            states = self.encoder(batch.tokens, batch.queries, backends).view(sequences.count, -1)
        if self.pooler:
            states = self.pooler(states)
        with torch.autocast(states.device.type, enabled=False):  # bf16 has too few digits for a predicted number.
            return self.classifier(F.dropout(states.float(), self.spec.dropout, self.training))


class PointingNetwork(Network):
    """Gives each token a logit for being a span's start, and one for being its end."""

    HEADS: ClassVar = {"pooler": "pooling", "qa_outputs": "question-answering"}

    def __init__(self, spec: EncoderSpec) -> None:
        head = None if spec.is_fused else UnfusedHead(spec, self.architecture, 2)
        super().__init__(spec, _encoder_under(head, spec))
        self.pooler = Pooler(spec) if family_of(spec).has_modern_heads else None
        self.qa_outputs = head or nn.Linear(spec.hidden_size, 2)
        initialise(self, spec.initial_std)

    @property
    def architecture(self) -> str:
        return "ForQuestionAnswering"

    def logits(self, batch: TaskBatch) -> Tensor:
        """[T, 2]"""
        if isinstance(self.qa_outputs, UnfusedHead):
            return batch.tokens.sequences.unpad(self.qa_outputs(batch.tokens, "start_logits", "end_logits"))
        states_TD = self.encoder(batch.tokens, None, self.chosen_backends())
        return pointing_logits(self.qa_outputs, self.pooler(states_TD) if self.pooler else states_TD)


class TaggingNetwork(Network):
    """Gives each token a logit for each tag. It runs the token classifiers that Transformers has trained."""

    HEADS: ClassVar = {"pooler": "pooling", "tagger": "token-classification"}

    def __init__(self, spec: EncoderSpec, tags: int) -> None:
        head = None if spec.is_fused else UnfusedHead(spec, self.architecture, tags)
        super().__init__(spec, _encoder_under(head, spec))
        self.pooler = Pooler(spec) if family_of(spec).has_modern_heads else None
        self.tagger = head or nn.Linear(spec.hidden_size, tags)

    @property
    def architecture(self) -> str:
        return "ForTokenClassification"

    def logits(self, batch: TaskBatch) -> Tensor:
        """[T, tags]"""
        if isinstance(self.tagger, UnfusedHead):
            return batch.tokens.sequences.unpad(self.tagger(batch.tokens, "logits")[..., 0])
        states_TD = self.encoder(batch.tokens, None, self.chosen_backends())
        return pointing_logits(self.tagger, self.pooler(states_TD) if self.pooler else states_TD)


def pointing_logits(head: nn.Module, states_TD: Tensor) -> Tensor:
    with torch.autocast(states_TD.device.type, enabled=False):  # In bf16, rival answers would often tie.
        return head(states_TD.float())


def by_sequence(logits_T2: Tensor, sequences: Sequences) -> Tensor:
    """[B, L, 2], where no padding can be pointed at."""
    return sequences.pad(logits_T2).masked_fill(~sequences.visible[..., None], -torch.inf)


def pointing_loss(logits_BL2: Tensor, positions_B2: Tensor) -> Tensor:
    """[1]: the mean of the start's and the end's, summed over the sequences whose places are not NO_LABEL."""
    return F.cross_entropy(logits_BL2, positions_B2.long(), ignore_index=NO_LABEL, reduction="sum")[None] / 2


def _encoder_under(head: UnfusedHead | None, spec: EncoderSpec) -> UnfusedEncoder | None:
    return None if head is None else UnfusedEncoder(spec, head.run.model.base_model)

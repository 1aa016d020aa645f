"""The encoder with either coreference head."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.model.batch import TaskBatch, Tokens, from_ids, to_device
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.network import Network
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.tasks.coref.decoding import Linked
from spanbert_fast.tasks.coref.encoding import Window
from spanbert_fast.tasks.coref.light import LightHead
from spanbert_fast.tasks.coref.linking import Linker
from spanbert_fast.tasks.coref.paper import PaperHead
from spanbert_fast.tasks.coref.shape import HeadShape, SearchLimits


class Head(Protocol):
    """A module. With `singletons`, the training data marks mentions that corefer with no other."""

    shape: HeadShape

    def loss(self, states_TD: Tensor, window: Window, limits: SearchLimits, singletons: bool) -> Tensor: ...

    def linker(self, limits: SearchLimits, singletons: bool) -> Linker:
        """A new one, which remembers nothing."""


HEADS: dict[str, Callable[[int, HeadShape, float], Head]] = {"light": LightHead, "paper": PaperHead}


@dataclass(frozen=True)
class CorefBatch:
    tokens: Tokens
    of_text: Tensor
    """The positions of the tokens that are neither [CLS] nor [SEP]."""
    windows: Sequence[Window]


def batch_of(windows: Sequence[Window], device: torch.device) -> CorefBatch:
    sequences = [sequence for window in windows for sequence in window.sequences]
    is_text = np.concatenate([np.pad(np.ones(len(sequence) - 2, bool), 1) for sequence in sequences])
    of_text = to_device(torch.from_numpy(is_text.nonzero()[0]), device)
    return CorefBatch(from_ids(sequences, None, device), of_text, windows)


class CorefNetwork(Network):
    TERMS = ("coref",)
    HEADS: ClassVar = {"coref": "coreference"}

    def __init__(
        self, spec: EncoderSpec, shape: HeadShape, limits: SearchLimits, singletons: bool, dropout: float = 0.0
    ) -> None:
        super().__init__(spec)
        self.shape, self.limits, self.singletons = shape, limits, singletons
        self.coref = HEADS[shape.kind](spec.hidden_size, shape, dropout)
        initialise(self, spec.initial_std)

    def logits(self, batch: TaskBatch) -> Tensor:
        """[tokens, hidden size]. An export's main graph ends here, since which spans are read depends on scores."""
        return self.encoder(batch.tokens, None, self.chosen_backends())

    def linker(self, runtime: TorchRuntime[Self]) -> Callable[[Sequence[Window]], list[Linked]]:
        """The states stay on the device."""
        link = self.coref.linker(self.limits, self.singletons)

        def linked(windows: Sequence[Window]) -> list[Linked]:
            with runtime.running("lower --window"):
                return link(self.states(batch_of(windows, self.device)), windows)

        return linked

    def states(self, batch: CorefBatch) -> Tensor:
        """[tokens, hidden size], one window after another. Segments are encoded apart."""
        return self.encoder(batch.tokens, None, self.chosen_backends()).index_select(0, batch.of_text)

    def forward(self, batch: CorefBatch) -> Tensor:
        states = self.states(batch).split([len(window.words) for window in batch.windows])
        pairs = zip(states, batch.windows, strict=True)
        return torch.stack([self.coref.loss(*pair, self.limits, self.singletons) for pair in pairs]).sum()[None]

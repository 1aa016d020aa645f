"""The encoder with the coreference head: its loss on windows, and the links in one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from spanbert_fast.inference.runtime import finite
from spanbert_fast.model.batch import Tokens, from_ids, to_device
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.network import Network
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.tasks.coref.config import HeadShape, SearchLimits
from spanbert_fast.tasks.coref.decoding import WindowLinks
from spanbert_fast.tasks.coref.encoding import Window
from spanbert_fast.tasks.coref.ranking import CorefHead, Kept


@dataclass(frozen=True)
class CorefBatch:
    tokens: Tokens
    of_text: Tensor
    """The places of the tokens that are neither [CLS] nor [SEP]."""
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
        self.limits, self.singletons = limits, singletons
        self.coref = CorefHead(spec.hidden_size, shape, dropout)
        initialise(self, spec.initial_std)

    def states(self, batch: CorefBatch) -> Sequence[Tensor]:
        """[tokens, hidden size] for each window. Segments are encoded apart."""
        states = self.encoder(batch.tokens, None, self.chosen_backends()).index_select(0, batch.of_text)
        return states.split([len(window.words) for window in batch.windows])

    def forward(self, batch: CorefBatch) -> Tensor:
        pairs = zip(self.states(batch), batch.windows, strict=True)
        return torch.stack([self.coref.loss(*pair, self.limits, self.singletons) for pair in pairs]).sum()[None]

    def links(self, states: Tensor, window: Window, earlier: Kept | None) -> tuple[WindowLinks, Kept]:
        """A window's best links, and what the next window needs of its spans. `earlier` is that of the one before."""
        spans = self.coref.select(states, window, self.limits)
        links = self.coref.link(*self.coref.represent(states, spans), spans, window, self.limits, earlier)
        best = links.scores.argmax(1, keepdim=True)
        antecedents = links.antecedents.gather(1, (best - 1).clamp(min=0)).where(best > 0, -1)
        firsts, lasts = window.words[spans.starts].tolist(), window.words[spans.starts + spans.widths].tolist()
        are_mentions = (finite(links.kept.scores) > 0).tolist()
        return WindowLinks(
            list(zip(firsts, lasts, strict=True)), antecedents.flatten().tolist(), are_mentions
        ), links.kept

"""The encoder with the coreference head: its loss on passages, and its clusters on a document of any length."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from transformers import BertConfig

from spanbert_fast.model.batch import Tokens, from_rows, to_device
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.network import Network
from spanbert_fast.tasks.coref.config import HeadShape, SearchLimits
from spanbert_fast.tasks.coref.document import Clusters, Span
from spanbert_fast.tasks.coref.head import CorefHead
from spanbert_fast.tasks.coref.segments import Passage, Segmented
from spanbert_fast.tasks.inference import finite


@dataclass(frozen=True)
class CorefBatch:
    tokens: Tokens
    pieces: Tensor
    """The tokens that are neither [CLS] nor [SEP]."""
    passages: Sequence[Passage]


def batch_of(passages: Sequence[Passage], device: torch.device) -> CorefBatch:
    rows = [row for passage in passages for row in passage.rows]
    is_piece = np.concatenate([np.pad(np.ones(len(row) - 2, bool), 1) for row in rows])
    return CorefBatch(
        from_rows(rows, None, device), to_device(torch.from_numpy(is_piece.nonzero()[0]), device), passages
    )


class CorefNetwork(Network):
    TERMS = ("coref",)
    HEADS: ClassVar = {"coref": "coreference"}

    def __init__(
        self, config: BertConfig, shape: HeadShape, limits: SearchLimits, singletons: bool, dropout: float = 0.0
    ) -> None:
        super().__init__(config)
        self.limits, self.singletons = limits, singletons
        self.coref = CorefHead(config.hidden_size, shape, dropout)
        initialise(self, config.initializer_range)

    def states(self, batch: CorefBatch) -> Sequence[Tensor]:
        """[pieces, width] for each passage. Segments are encoded apart."""
        states = self.encoder(batch.tokens, None, self.chosen_backends()).index_select(0, batch.pieces)
        return states.split([len(passage.words) for passage in batch.passages])

    def forward(self, batch: CorefBatch) -> Tensor:
        pairs = zip(self.states(batch), batch.passages, strict=True)
        return torch.stack([self.coref.loss(*pair, self.limits, self.singletons) for pair in pairs]).sum()[None]

    def resolve(self, document: Segmented, on_progress: Callable[[int], None] = lambda _: None) -> Clusters:
        """A window at a time, each with the spans of the one before. `on_progress` is told the words done."""
        clusters: dict[int, list[Span]] = defaultdict(list)
        roots: list[int] = []  # For each kept span, the first of its cluster.
        words: list[Span] = []
        is_mention: list[bool] = []
        earlier = None
        for passage in document.windows(self.limits.window, self.coref.shape.max_span):
            [states] = self.states(batch_of([passage], self.device))
            spans = self.coref.select(states, passage, self.limits)
            links = self.coref.link(*self.coref.represent(states, spans), spans, passage, self.limits, earlier)
            first = len(roots) - (len(earlier.scores) if earlier else 0)
            best = links.scores.argmax(1, keepdim=True)
            chosen = (links.antecedents.gather(1, (best - 1).clamp(min=0)) + first).where(best > 0, -1)
            for antecedent in chosen.flatten().tolist():
                roots.append(len(roots) if antecedent < 0 else roots[antecedent])
            words += zip(*(passage.words[spans.starts + extra].tolist() for extra in (0, spans.widths)), strict=True)
            is_mention += (finite(links.kept.scores) > 0).tolist()
            earlier = links.kept
            on_progress(int(passage.words[-1]) + 1)
        for root, span in zip(roots, words, strict=True):
            clusters[root].append(span)
        return [own for root, own in clusters.items() if len(own) > 1 or (self.singletons and is_mention[root])]

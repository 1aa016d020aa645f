"""The encoder with one label, or one number, for each row. B counts rows, and L labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import BertConfig

from spanbert_fast.model.batch import Reads, Tokens, from_rows, to_device
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.flops import encoder_flops
from spanbert_fast.model.network import Network
from spanbert_fast.ops.rows import Rows
from spanbert_fast.tasks.inference import in_batches
from spanbert_fast.training.step import MicroBatch


class Row(NamedTuple):
    ids: NDArray[np.int32]
    second: int
    """Where the tokens of type 1 begin."""
    reads: tuple[int, ...] = (0,)
    """The tokens whose states the head is given."""
    is_cut: bool = False
    """Whether some of the text did not fit."""


@dataclass(frozen=True)
class RowBatch:
    tokens: Tokens
    reads: Reads
    targets: Tensor | None = None


class ClassifierNetwork(Network):
    """The head is linear: on the tanh pooler of [CLS], or on the states of several tokens side by side."""

    TERMS = ("label",)
    HEADS: ClassVar = {"pooler": "pooling", "classifier": "classification"}

    def __init__(self, config: BertConfig, labels: Sequence[str] | None, reads: int = 1) -> None:
        """With no `labels` it predicts a number."""
        super().__init__(config)
        self.labels = labels
        self.pooler = nn.Linear(config.hidden_size, config.hidden_size) if reads == 1 else None
        self.classifier = nn.Linear(reads * config.hidden_size, len(labels) if labels else 1)
        initialise(self, config.initializer_range)

    @property
    def architecture(self) -> str:
        return "BertForSequenceClassification" if self.pooler else "BertModel"

    def saved_settings(self) -> dict[str, Any]:
        labels = self.labels or ["value"]
        return {
            "id2label": dict(enumerate(labels)),
            "label2id": {label: number for number, label in enumerate(labels)},
            "problem_type": "single_label_classification" if self.labels else "regression",
        }

    def logits(self, batch: RowBatch) -> Tensor:
        """[B, L]. The last layer runs only on the tokens that are read."""
        states = self.encoder(batch.tokens, batch.reads, self.chosen_backends()).view(batch.reads.rows.count, -1)
        states = self.pooler(states).tanh() if self.pooler else states
        with torch.autocast(states.device.type, enabled=False):  # bf16 has too few digits for a predicted number.
            return self.classifier(F.dropout(states.float(), self.config.hidden_dropout_prob, self.training))

    def forward(self, batch: RowBatch) -> Tensor:
        assert batch.targets is not None
        if self.labels:
            return F.cross_entropy(self.logits(batch), batch.targets, reduction="sum")[None]
        return F.mse_loss(self.logits(batch)[:, 0], batch.targets, reduction="sum")[None]

    def row_logits(self, rows: Sequence[Row]) -> list[NDArray[np.float32]]:
        def run(numbers: Sequence[int]) -> Tensor:
            return self.logits(batch_of([rows[number] for number in numbers], self.config, self.device))

        return [own[0] for own in in_batches(run, [len(row.ids) for row in rows], [1] * len(rows), self.device)]


def batch_of(rows: Sequence[Row], bert: BertConfig, device: torch.device, targets: Tensor | None = None) -> RowBatch:
    types = [(np.arange(len(row.ids)) >= row.second).astype(np.int32) for row in rows]
    tokens = from_rows([row.ids for row in rows], types if bert.type_vocab_size > 1 else None, device)
    places = np.array([row.reads for row in rows]) + np.cumsum([0, *(len(row.ids) for row in rows[:-1])])[:, None]
    offsets = to_device(torch.arange(0, places.size + 1, places.shape[1], dtype=torch.int32), device)
    reads = Reads(to_device(torch.from_numpy(places.ravel()), device), Rows(offsets, places.shape[1], places.size))
    return RowBatch(tokens, reads, None if targets is None else to_device(targets, device))


class RowSamples:
    def __init__(self, rows: Sequence[Row], targets: Sequence[float], bert: BertConfig) -> None:
        """The targets are the labels' numbers, as ints, or else floats."""
        self.rows, self.targets, self._bert = rows, torch.tensor(targets), bert

    def __len__(self) -> int:
        return len(self.rows)

    def micro_batch(self, numbers: Sequence[int], device: torch.device, first: int = 0) -> MicroBatch:
        rows = [self.rows[number] for number in numbers]
        lengths, reads = np.array([(len(row.ids), len(row.reads)) for row in rows]).T
        batch = batch_of(rows, self._bert, device, self.targets[list(numbers)])
        return MicroBatch(batch, (len(rows),), int(lengths.sum()), encoder_flops(self._bert, lengths, reads))

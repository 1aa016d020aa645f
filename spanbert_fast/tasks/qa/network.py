"""The encoder with a start and an end logit for each token. B counts rows, L a row's tokens and T all tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import BertConfig

from spanbert_fast.model.batch import Tokens, from_rows
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.network import Network
from spanbert_fast.tasks.inference import TOKENS_AT_ONCE, in_batches, parts
from spanbert_fast.tasks.qa.decoding import Reading, decode
from spanbert_fast.tasks.qa.reading import Question
from spanbert_fast.tasks.qa.windows import Window, WindowCutter

# Questions are answered in groups of about this many batches, which bounds the memory and keeps progress moving.
_BATCHES_IN_A_GROUP, _CHARACTERS_FOR_A_TOKEN = 16, 4


@dataclass(frozen=True)
class QaBatch:
    tokens: Tokens
    targets: Tensor
    """[B, 2]: the places in each row of the answer's first and last piece, or of [CLS]."""


class QaNetwork(Network):
    TERMS = ("qa",)
    HEADS: ClassVar = {"qa_outputs": "question-answering"}

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config)
        self.qa_outputs = nn.Linear(config.hidden_size, 2)
        initialise(self, config.initializer_range)

    @property
    def architecture(self) -> str:
        return "BertForQuestionAnswering"

    def logits(self, tokens: Tokens) -> Tensor:
        """[T, 2]"""
        states_TD = self.encoder(tokens, None, self.chosen_backends())
        with torch.autocast(states_TD.device.type, enabled=False):  # In bf16, rival answers would often tie.
            return self.qa_outputs(states_TD.float())

    def forward(self, batch: QaBatch) -> Tensor:
        rows = batch.tokens.rows
        logits_BL2 = rows.pad(self.logits(batch.tokens)).masked_fill(~rows.visible[..., None], -torch.inf)
        return F.cross_entropy(logits_BL2, batch.targets, reduction="sum")[None] / 2


def tokens_of(windows: Sequence[Window], bert: BertConfig, device: torch.device) -> Tokens:
    types = [window.types() for window in windows] if bert.type_vocab_size > 1 else None
    return from_rows([window.ids() for window in windows], types, device)


def read_passages(
    network: QaNetwork, cutter: WindowCutter, questions: Sequence[Question], longest_answer: int
) -> Iterator[Reading]:
    """In the questions' order. The caller chooses the precision, and turns dropout and gradients off."""
    tokens = TOKENS_AT_ONCE[network.device.type]
    sizes = [len(question.passage) + len(question.text) for question in questions]
    for part in parts(sizes, tokens * _BATCHES_IN_A_GROUP * _CHARACTERS_FOR_A_TOKEN):
        windows = cutter(questions[part])
        logits = iter(window_logits(network, [window for own in windows for window in own]))
        for question, own in zip(questions[part], windows, strict=True):
            yield decode(question.passage, own, [next(logits) for _ in own], longest_answer)


def window_logits(network: QaNetwork, windows: Sequence[Window]) -> list[NDArray[np.float32]]:
    def run(numbers: Sequence[int]) -> Tensor:
        batch = [windows[number] for number in numbers]
        return network.logits(tokens_of(batch, network.config, network.device))[: sum(map(len, batch))]

    lengths = [len(window) for window in windows]
    return in_batches(run, lengths, lengths, network.device)

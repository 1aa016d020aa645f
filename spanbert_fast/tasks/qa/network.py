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

from spanbert_fast.errors import RunError
from spanbert_fast.model.batch import Tokens, from_rows
from spanbert_fast.model.encoder import initialise
from spanbert_fast.model.network import Network
from spanbert_fast.tasks.qa.decoding import Reading, decode
from spanbert_fast.tasks.qa.reading import Question
from spanbert_fast.tasks.qa.windows import Window, WindowCutter

# On a CPU, a batch is quickest while its activations stay in the cache.
_TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 32768}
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
    ARCHITECTURE = "BertForQuestionAnswering"

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config)
        self.qa_outputs = nn.Linear(config.hidden_size, 2)
        initialise(self, config.initializer_range)

    def logits(self, tokens: Tokens) -> Tensor:
        """[T, 2]"""
        return self.qa_outputs(self.encoder(tokens, None, self.chosen_backends())).float()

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
    device = network.qa_outputs.weight.device
    tokens = _TOKENS_AT_ONCE[device.type]
    sizes = [len(question.passage) + len(question.text) for question in questions]
    for part in _parts(sizes, tokens * _BATCHES_IN_A_GROUP * _CHARACTERS_FOR_A_TOKEN):
        windows = cutter(questions[part])
        logits = iter(window_logits(network, [window for own in windows for window in own]))
        for question, own in zip(questions[part], windows, strict=True):
            yield decode(question.passage, own, [next(logits) for _ in own], longest_answer)


def window_logits(network: QaNetwork, windows: Sequence[Window]) -> list[NDArray[np.float32]]:
    """Rows of like length go together, since PyTorch's attention, where it is used, pads them."""
    device = network.qa_outputs.weight.device
    order = sorted(range(len(windows)), key=lambda number: len(windows[number]))
    lengths = [len(windows[number]) for number in order]
    outputs = [
        network.logits(tokens_of([windows[n] for n in order[part]], network.config, device))[: sum(lengths[part])]
        for part in _parts(lengths, _TOKENS_AT_ONCE[device.type])
    ]
    logits_T2 = torch.cat(outputs).cpu().numpy() if outputs else np.empty((0, 2), np.float32)
    if not np.isfinite(logits_T2).all():
        raise RunError("a logit is not finite: the weights are broken, or overflow fp16. Try --device cpu.")
    in_order = np.split(logits_T2, np.cumsum(lengths[:-1], dtype=int))
    return [in_order[place] for place in np.argsort(order)]


def _parts(sizes: Sequence[int], most: int) -> Iterator[slice]:
    """Runs of items whose sizes add up to at most `most`, or single items."""
    first = total = 0
    for number, size in enumerate(sizes):
        if total + size > most and number > first:
            yield slice(first, number)
            first, total = number, 0
        total += size
    if sizes:
        yield slice(first, len(sizes))

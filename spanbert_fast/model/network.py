"""What every network here has: the packed encoder, heads, and a choice of kernels."""

from collections.abc import Collection
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import BertConfig

from spanbert_fast.console import say
from spanbert_fast.model import exchange
from spanbert_fast.model.encoder import Encoder
from spanbert_fast.model.pretrained import check_config, read_config
from spanbert_fast.ops.backend import ENCODER_OPS, Backends
from spanbert_fast.ops.cases import Workload
from spanbert_fast.ops.choice import Choice, automatic_backends, choose
from spanbert_fast.ops.precision import WeightCopies, compute_dtype


def workload_of(config: BertConfig, device: torch.device, dtype: torch.dtype) -> Workload:
    return Workload(
        device,
        dtype,
        config.hidden_size,
        config.num_attention_heads,
        config.intermediate_size,
        config.vocab_size,
        config.hidden_dropout_prob,
        config.attention_probs_dropout_prob,
    )


class Network(nn.Module):
    """`forward` maps a packed batch to one summed loss for each of the TERMS."""

    TERMS: tuple[str, ...]
    HEADS: ClassVar[dict[str, str]]
    """The modules beside the encoder, with their names in messages."""
    OPS: ClassVar[tuple[str, ...]] = ENCODER_OPS

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        check_config(config, "the config")
        self.config = config
        self.encoder = Encoder(config)
        self.backends: Backends | None = None
        """Left as None, the choice follows the weights' device and the precision at each call."""
        self.untrained_heads = list(self.HEADS)
        self.prediction_dtype = torch.float32
        """The precision in which a predictor runs it."""

    @property
    def device(self) -> torch.device:
        return self.encoder.embeddings.pieces.weight.device

    @property
    def architecture(self) -> str:
        """The class of Transformers that opens it."""
        return "BertModel"

    def saved_settings(self) -> dict[str, Any]:
        """What Transformers needs in config.json to build the same heads."""
        return {}

    def multiplied_weights(self) -> list[Tensor]:
        """Those of which the fused ops take a 16-bit copy, if there is one."""
        return self.encoder.multiplied_weights()

    def weight_copies(self, dtype: torch.dtype) -> WeightCopies:
        """Make them once the network is on its device. The plain path has no use for any."""
        return WeightCopies([] if self.backends == Backends() else self.multiplied_weights(), dtype)

    def choose_kernels(self, request: str, device: torch.device, dtype: torch.dtype) -> dict[str, Choice]:
        return choose(request, workload_of(self.config, device, dtype), self.OPS)

    def chosen_backends(self) -> Backends:
        weight = self.encoder.embeddings.pieces.weight
        if weight.is_cpu and weight.dtype != torch.float32:  # The C++ kernels read biases and gains in fp32.
            return self.backends or Backends()
        workload = workload_of(self.config, weight.device, compute_dtype(weight))
        return self.backends or automatic_backends(workload, self.OPS)

    def load(self, name: str, replaced: Collection[str] = ()) -> Self:
        """Take the weights of a hub name or folder but for the `replaced` heads, and say which are new."""
        left = exchange.load_weights(
            self, name, replaced, max(0, self.config.vocab_size - read_config(name).vocab_size)
        )
        for head, is_there in left.items():
            found = (
                f"a {self.HEADS[head]} head for other labels or settings" if is_there else f"no {self.HEADS[head]} head"
            )
            say(f"{name} has {found}, so that head is new and starts untrained.")
        self._note_trained_heads(left)
        return self

    def _note_trained_heads(self, absent: Collection[str]) -> None:
        heads = {head: module for head, module in self.named_children() if head in self.HEADS}
        self.untrained_heads = [head for head, module in heads.items() if head in absent or _is_fresh(module)]

    def add_pieces(self, count: int) -> None:
        """Give the embedding new rows at its end."""
        table = self.encoder.embeddings.pieces
        new = torch.randn(count, table.embedding_dim) * self.config.initializer_range
        table.weight = nn.Parameter(torch.cat([table.weight.detach(), new]))
        table.num_embeddings = self.config.vocab_size = len(table.weight)

    def load_trained(self, name: str) -> list[str]:
        """Take the weights, and return the names of the heads that are absent or were saved untrained."""
        self._note_trained_heads(exchange.load_weights(self, name))
        return [self.HEADS[head] for head in self.untrained_heads]


def _is_fresh(head: nn.Module) -> bool:
    """Biases start at 0 and gains at 1, and the first update moves them. One bias alone is too little to tell by."""
    vectors = [parameter for parameter in head.parameters() if parameter.ndim == 1]
    return len(vectors) > 1 and all(not vector.any() or (vector == 1).all() for vector in vectors)

"""What every network here has: an encoder, heads, and a choice of kernels."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from spanbert_fast.io.messages import log
from spanbert_fast.model import exchange
from spanbert_fast.model.configs import family_of
from spanbert_fast.model.encoder import Encoder
from spanbert_fast.model.saved import TASK_KEY, SavedModel
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.backend import Backends
from spanbert_fast.ops.cases import Workload
from spanbert_fast.ops.choice import Choice, automatic_backends, choose
from spanbert_fast.ops.precision import WeightCopies, compute_dtype


def workload_of(spec: EncoderSpec, device: torch.device, dtype: torch.dtype) -> Workload:
    sizes = (spec.hidden_size, spec.heads, spec.intermediate_size, spec.vocab_size)
    embedding_size = None if spec.embedding_size == spec.hidden_size else spec.embedding_size
    windows = tuple(sorted({window for window in spec.windows if window is not None}))
    return Workload(device, dtype, *sizes, spec.dropout, spec.attention_dropout, embedding_size, windows)


class Network(nn.Module):
    """`forward` maps a packed batch to one summed loss for each of the TERMS."""

    TERMS: tuple[str, ...]
    HEADS: ClassVar[dict[str, str]]
    """The modules beside the encoder, with their names in messages."""
    HEAD_OPS: ClassVar[tuple[str, ...]] = ()

    def __init__(self, spec: EncoderSpec, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.encoder: Encoder = encoder or family_of(spec).encoder(spec)
        self.backends: Backends | None = None
        """Left as None, the choice follows the weights' device and the precision at each call."""
        self.untrained_heads = list(self.HEADS)
        self.saved_spec: EncoderSpec | None = None
        """What `save` writes, if that is not `spec`."""
        self.term_weights: dict[str, float] = {}
        """What training multiplies a term's mean by, where that is not 1."""

    @property
    def device(self) -> torch.device:
        return self.encoder.token_embedding.weight.device

    @property
    def ops(self) -> tuple[str, ...]:
        return (*self.encoder.OPS, *self.HEAD_OPS)

    @property
    def architecture(self) -> str:
        """How the name ends of the Transformers class that opens it."""
        return "Model"

    def head_config(self) -> dict[str, Any]:
        """What Transformers needs in config.json to build the same heads."""
        return {}

    def multiplied_weights(self) -> list[Tensor]:
        """Those of which the fused ops take a 16-bit copy, if there is one."""
        return self.encoder.multiplied_weights()

    def weight_copies(self, dtype: torch.dtype) -> WeightCopies:
        """Make them once the network is on its device. The plain path has no use for any."""
        return WeightCopies([] if self.backends == Backends() else self.multiplied_weights(), dtype)

    def choose_kernels(self, request: str, device: torch.device, dtype: torch.dtype) -> dict[str, Choice]:
        return choose(request, workload_of(self.spec, device, dtype), self.ops)

    def chosen_backends(self) -> Backends:
        weight = self.encoder.token_embedding.weight
        if weight.is_cpu and weight.dtype != torch.float32:  # The C++ kernels read biases and gains in fp32.
            return self.backends or Backends()
        workload = workload_of(self.spec, weight.device, compute_dtype(weight))
        return self.backends or automatic_backends(workload, self.ops)

    def load_for_training(
        self, saved: SavedModel, replaced: Collection[str] = (), rearranged: Mapping[str, exchange.Rows] | None = None
    ) -> Self:
        """Take a model's weights but for the `replaced` heads, and say which heads are new."""
        left = exchange.load_weights(self.state_dict(), saved, replaced, rearranged)
        for head, was_there in left.items():
            kind = f"{self.HEADS[head]} head"
            found = f"a {kind} for other labels or settings" if was_there else f"no {kind}"
            log(f"{saved.name} has {found}, so that head is new and starts untrained.")
        self._note_trained_heads(left)
        return self

    def load_for_prediction(self, saved: SavedModel) -> list[str]:
        """Take a model's weights, and return the names of the heads that it lacks or that were saved untrained."""
        self._note_trained_heads(exchange.load_weights(self.state_dict(), saved))
        return [self.HEADS[head] for head in self.untrained_heads]

    def _note_trained_heads(self, absent: Collection[str]) -> None:
        heads = {head: module for head, module in self.named_children() if head in self.HEADS}
        self.untrained_heads = [head for head, module in heads.items() if head in absent or _is_fresh(module)]

    def without_untrained_heads(self) -> Self:
        """A network that shares this one's other weights."""
        trained = copy.copy(self)
        trained._modules = {name: None if name in self.untrained_heads else m for name, m in self._modules.items()}
        return trained

    def save(self, weights: Mapping[str, Tensor], folder: Path, task_settings: Mapping[str, Any] | None = None) -> None:
        """`weights` are its state dict, or a copy of that."""
        settings = self.head_config() | ({TASK_KEY: task_settings} if task_settings else {})
        exchange.save_weights(weights, self.saved_spec or self.spec, folder, self.architecture, settings)

    def add_tokens(self, count: int) -> None:
        """Give the vocabulary new embeddings at its end."""
        table = self.encoder.token_embedding
        new = torch.randn(count, table.weight.shape[1]) * self.spec.initial_std
        table.weight = nn.Parameter(torch.cat([table.weight.detach(), new]))
        table.num_embeddings = len(table.weight)
        self.spec = replace(self.spec, vocab_size=len(table.weight))


def _is_fresh(head: nn.Module) -> bool:
    """Biases start at 0 and gains at 1, and the first update moves them. One bias alone is too little to tell by."""
    vectors = [parameter for parameter in head.parameters() if parameter.ndim == 1]
    return len(vectors) > 1 and all(not vector.any() or (vector == 1).all() for vector in vectors)

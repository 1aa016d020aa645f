"""What every encoder offers, and the parts that encoders and heads share."""

from typing import ClassVar, Protocol

import torch
from torch import Tensor, nn

from spanbert_fast.model.batch import Queries, Tokens
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.backend import Backends


class Encoder(Protocol):
    """A module. Its parameters' names are keys of a checkpoint's optimiser state, so they must not change."""

    OPS: ClassVar[tuple[str, ...]]
    """The fields of `Backends` that it reads."""
    recomputes: bool
    """Whether to keep only each layer's input, and run the layer again in the backward pass."""

    @property
    def token_embedding(self) -> nn.Embedding: ...

    def __call__(self, tokens: Tokens, queries: Queries | None, backends: Backends) -> Tensor:
        """The last layer's states: of the `queries` alone if given, and else of all tokens."""

    def multiplied_weights(self) -> list[Tensor]:
        """Those that go into a matmul. The kernels read the others in fp32."""


def layer_norm(spec: EncoderSpec, size: int | None = None) -> nn.LayerNorm:
    return nn.LayerNorm(size or spec.hidden_size, spec.norm_eps)


def fix_at_zero(module: nn.Module, name: str) -> None:
    """For a parameter that a family lacks and a kernel reads. It is then neither trained nor saved."""
    zeros = torch.zeros_like(getattr(module, name))
    delattr(module, name)
    module.register_buffer(name, zeros, persistent=False)


@torch.no_grad()
def initialise(model: nn.Module, std: float) -> None:
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Embedding) and isinstance(module.weight, nn.Parameter):
            module.weight.normal_(0, std)
        if isinstance(module, nn.Linear) and module.bias is not None:
            module.bias.zero_()

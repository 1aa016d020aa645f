"""Running the GPU's path with no GPU and no values: to count its memory, and to see that it never reads a value."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from triton.runtime.jit import KernelInterface

from spanbert_fast.kernels import adamw
from spanbert_fast.ops import accumulation
from spanbert_fast.ops import matmul as products
from spanbert_fast.pretraining import run as pretraining_run
from spanbert_fast.training import passes

_attention = F.scaled_dot_product_attention


def _fused_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0, **options: Any
) -> Tensor:
    """The CPU's fused attention keeps what a GPU's does, but is only chosen without dropout."""
    return _attention(query, key, value, attn_mask, **options)


def _dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """As on a GPU, the mask takes one byte for each element."""
    return torch.native_dropout(x, p, True)[0] if training and p else x


def without_values() -> list[Any]:
    """Patches for what asks a real tensor for its value or its address."""
    return [
        patch.object(accumulation, "adds_in_product", lambda *_: True),
        patch.object(passes, "adds_in_product", lambda *_: True),
        patch.object(adamw, "address", lambda _: 0),
        patch.object(adamw, "_table", cache(adamw._table.__wrapped__)),  # No fake tensor may stay in the real caches.
        patch.object(adamw, "_blocks", cache(adamw._blocks.__wrapped__)),
    ]


@contextmanager
def shapes_only() -> Iterator[None]:
    """Tensors are fake, so reading a value raises. The launchers allocate as ever, but launch nothing."""
    patches: list[Any] = [
        patch.object(KernelInterface, "__getitem__", lambda *_: lambda *_, **__: None),
        patch("spanbert_fast.kernels.tiling.multiprocessors", lambda _: 132),
        patch("spanbert_fast.kernels.gelu.multiprocessors", lambda _: 132),
        patch("spanbert_fast.kernels.attention._architecture", lambda: 90),
        patch.object(pretraining_run, "wants_few_shapes", lambda _: True),
        patch.object(products, "library", lambda *_: products.Library.GPU),
        *without_values(),
        patch.object(F, "scaled_dot_product_attention", _fused_attention),
        patch.object(F, "dropout", _dropout),
    ]
    with ExitStack() as stack:
        for change in patches:
            stack.enter_context(change)
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        yield

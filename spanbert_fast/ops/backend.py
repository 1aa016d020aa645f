"""Which implementation each op runs: the PyTorch reference, the Triton kernels, the C++ ones, or a vendor's library."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from functools import cache
from importlib import import_module
from typing import Any, Literal

import torch

Backend = Literal["torch", "triton", "cpp", "blas", "efficient"]
# These draw dropout's mask themselves. "efficient" is PyTorch's memory-efficient attention, with our gathers around it.
PYTORCH_DROPOUT = ("torch", "efficient")


@dataclass(frozen=True)
class Backends:
    linear: Backend = "torch"
    """It has no kernel of ours: "blas" is the library that `matmuls` chooses, with no casts around it."""
    embedding_norm: Backend = "torch"
    attention: Backend = "torch"
    residual_norm: Backend = "torch"
    bias_gelu: Backend = "torch"
    sbo_head: Backend = "torch"
    """The MLM head's GeLU and LayerNorm use the same kernel."""
    cross_entropy: Backend = "torch"
    rotary: Backend = "torch"
    """This and the rest are ModernBERT's."""
    local_attention: Backend = "torch"
    pre_norm: Backend = "torch"
    gated_gelu: Backend = "torch"


OPS = tuple(field.name for field in fields(Backends))


def fused(kernels: Backend) -> Backends:
    """Every op on these kernels."""
    return Backends(**{op: "blas" if op == "linear" else kernels for op in OPS})


def launching_on(device: torch.device) -> AbstractContextManager[object]:
    """Triton launches on the current GPU, wherever the tensors are. Autograd sets it for the backward pass."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


@cache
def launchers(module: str, backend: Backend) -> Any:
    """A module of `kernels`, or its twin for the CPU. Triton is imported only when a kernel is needed."""
    return import_module("spanbert_fast.ops.cpu" if backend == "cpp" else f"spanbert_fast.kernels.{module}")

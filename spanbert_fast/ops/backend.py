"""Which implementation each op runs."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

Backend = Literal["torch", "triton"]


@dataclass(frozen=True)
class Backends:
    attention: Backend = "torch"
    sbo_head: Backend = "torch"
    """The MLM head's GeLU and LayerNorm use the same kernel."""
    cross_entropy: Backend = "torch"


def launchers(op: str) -> Any:
    """An op's module of kernels. Triton is imported only when one is needed."""
    return import_module(f"spanbert_fast.kernels.{op}")

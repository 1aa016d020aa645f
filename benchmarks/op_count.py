"""What the host issues to a GPU, counted: each Triton launch, and each PyTorch op that computes something."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from triton.runtime.jit import KernelInterface

from spanbert_fast.kernels import adamw
from spanbert_fast.kernels.arguments import AdamStep, AdamTensors

TRITON = "Triton"
# These only allocate, or only relabel a tensor.
_IDLE = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "lift_fresh"}
# These do not read what they write to.
_FILLING, _COPYING = {"zero_", "fill_", "new_zeros", "zeros_like", "ones_like"}, {"copy_", "_foreach_copy_"}


@dataclass
class Issued:
    ops: Counter[str] = field(default_factory=Counter)
    bytes_moved: Counter[str] = field(default_factory=Counter)
    """As if each op read each of its inputs once from memory, and wrote each result once."""

    def add(self, name: str, tensors: object) -> None:
        self.ops[name] += 1
        self.bytes_moved[name] += _bytes_of(tensors)


def _bytes_of(tensors: object) -> int:
    """What a broadcast repeats counts once."""
    return sum(
        tensor.itemsize * math.prod(size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
        for tensor in tree_leaves(tensors)
        if isinstance(tensor, torch.Tensor)
    )


class _Counting(TorchDispatchMode):
    def __init__(self, issued: Issued) -> None:
        super().__init__()
        self._issued = issued

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, result = operation.overloadpacket.__name__, operation(*args, **(kwargs or {}))
        if operation.namespace == "aten" and not operation.is_view and name not in _IDLE:
            touched = [args, result]
            if name in _FILLING:
                touched = [result]
            elif name in _COPYING:
                touched = [args]
            elif name == "index_copy_":  # It writes only as many rows as it reads.
                touched = [args[3], args[3]]
            elif name == "_fused_adamw_":  # It returns nothing, and writes the weights and both moments.
                touched = [args, args[0], args[2:4]]
            self._issued.add(name, touched)
        return result


def issued_by(work: Callable[[], object]) -> Issued:
    """Call it inside `shapes_only`. An op on a list of tensors, such as fused AdamW, counts once."""
    issued, update = Issued(), adamw.adamw

    def update_counting_bytes(weights: Sequence[AdamTensors], step: AdamStep) -> None:
        """Its launch is given only addresses."""
        issued.bytes_moved[TRITON] += _bytes_of([(each, each.weight, each.mean, each.square) for each in weights])
        update(weights, step)

    with (
        patch.object(KernelInterface, "__getitem__", lambda *_: lambda *args, **__: issued.add(TRITON, args)),
        patch.object(adamw, "adamw", update_counting_bytes),
        # PyTorch takes its ops on lists for real tensors on a GPU, but not for fake ones.
        patch.object(torch.nn.utils.clip_grad, "_has_foreach_support", lambda *_: True),
        _Counting(issued),
    ):
        work()
    return issued


def count_ops(work: Callable[[], object]) -> Counter[str]:
    return issued_by(work).ops

"""What the host issues to a GPU, counted: each Triton launch, and each PyTorch op that computes something."""

from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from triton.runtime.jit import KernelInterface

TRITON = "Triton"
# These only allocate, or only relabel a tensor.
_IDLE = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "lift_fresh"}


class _Counting(TorchDispatchMode):
    def __init__(self, counts: Counter[str]) -> None:
        super().__init__()
        self._counts = counts

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operation.overloadpacket.__name__
        if operation.namespace == "aten" and not operation.is_view and name not in _IDLE:
            self._counts[name] += 1
        return operation(*args, **(kwargs or {}))


def count_ops(work: Callable[[], object]) -> Counter[str]:
    """Call it inside `shapes_only`. An op on a list of tensors, such as fused AdamW, counts once."""
    counts: Counter[str] = Counter()
    with (
        patch.object(KernelInterface, "__getitem__", lambda *_: lambda *_, **__: counts.update([TRITON])),
        # PyTorch takes its ops on lists for real tensors on a GPU, but not for fake ones.
        patch.object(torch.nn.utils.clip_grad, "_has_foreach_support", lambda *_: True),
        _Counting(counts),
    ):
        work()
    return counts

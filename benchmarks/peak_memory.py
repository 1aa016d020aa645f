"""Peak memory: measured on a GPU, or counted with fake tensors."""

import gc
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CPU, GIB = torch.device("cpu"), 2**30


class LiveBytes(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.now, self.peak, self._seen = 0, 0, weakref.WeakSet[Any]()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if not isinstance(tensor, torch.Tensor):
                continue
            storage = tensor.untyped_storage()
            if storage not in self._seen:
                self._seen.add(storage)
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size: int) -> None:
        self.now += size
        self.peak = max(self.peak, self.now)


def peak_gib(make_step: Callable[[torch.device], Callable[[], object]], counted: bool, is_peer: bool = False) -> float:
    """A peer's optimiser gets its state in the first step, and on a GPU that step compiles, so the second counts."""
    from benchmarks.shapes_only import shapes_only

    gc.collect()
    with shapes_only() if counted else nullcontext(), LiveBytes() if counted else nullcontext() as live:
        before = 0 if counted else torch.cuda.memory_allocated()
        run = make_step(CPU if counted else torch.device("cuda", 0))
        if is_peer or not counted:
            run()
        if not counted:
            torch.cuda.reset_peak_memory_stats()
        run()
        return (live.peak if live else torch.cuda.max_memory_allocated() - before) / GIB

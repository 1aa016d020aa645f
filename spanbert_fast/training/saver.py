"""Saving in the background: the loop waits only while the state is copied."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from spanbert_fast.io.errors import RunError
from spanbert_fast.training.checkpoint import SaveModel, write_checkpoint
from spanbert_fast.training.optimizer import Optimizer
from spanbert_fast.training.run_folder import RunFolder
from spanbert_fast.training.world import World


class Saver:
    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizer,
        world: World,
        folder: RunFolder,
        save_model: SaveModel,
        state: dict[str, Any],
        kept: int,
    ) -> None:
        """`state` is recorded in each checkpoint."""
        self._model, self._optimizer, self._world, self._folder = model, optimizer, world, folder
        self._save_model, self._state, self._kept = save_model, state, kept
        self._thread = ThreadPoolExecutor(1, "checkpoints")
        self._pending: Future[object] | None = None
        # Reused, since fresh pages cost several times more than the copy.
        self._weights: dict[str, Tensor] = {}
        self._moments: dict[str, Tensor] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()  # Whatever ended the run, a save that has begun is finished.

    def save(self, step: int, is_milestone: bool) -> None:
        """Every rank must call this. It first waits for the save before it, if that is still being written."""
        self.wait()
        optimizer_state = self._optimizer.state()
        if self._world.is_main:
            _copy(self._model.state_dict(), self._weights)
            _copy(optimizer_state, self._moments)
            if self._world.device.type == "cuda":
                torch.cuda.current_stream().synchronize()
            self._pending = self._thread.submit(self._write, step, is_milestone)

    def wait(self) -> None:
        if self._pending:
            self._pending.result()

    def raise_failure(self) -> None:
        if self._pending and self._pending.done():
            self.wait()

    def _write(self, step: int, is_milestone: bool) -> None:
        def write(folder: Path) -> None:
            write_checkpoint(folder, self._save_model, self._weights, self._moments, {"step": step, **self._state})

        # In NumPy: PyTorch would give this thread an OpenMP team, which slows the loop's by a tenth on a CPU.
        if not all(np.isfinite(tensor.numpy()).all() for tensor in self._weights.values()):
            raise RunError(
                f"training diverged at or before step {step}: a weight is not finite, so nothing was saved. Start a "
                "new run with a lower learning rate."
            )
        self._folder.add_checkpoint(step, write, is_milestone, self._kept)


def _copy(tensors: Mapping[str, Tensor], copies: dict[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if name not in copies:
            copies[name] = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=tensor.is_cuda)
        copies[name].copy_(tensor, non_blocking=True)

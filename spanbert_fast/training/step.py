"""One optimisation step: accumulation, DDP and the update. It knows nothing of the task."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from spanbert_fast.model.batch import to_device
from spanbert_fast.ops.dropout import generator_of
from spanbert_fast.training.optimizer import Optimizer, Update
from spanbert_fast.training.world import World


@dataclass(frozen=True)
class MicroBatch:
    inputs: Any
    """Already on the device. The model maps it to one summed loss for each term."""
    tokens: int
    counts: tuple[int, ...]
    """For each term, how many things its sum covers."""


class StepResult(NamedTuple):
    losses: Tensor
    """This rank's share of each term's mean; the shares add up over ranks."""
    tokens: Tensor
    """On all ranks together."""
    update: Update


class Stepper:
    def __init__(self, model: nn.Module, optimizer: Optimizer, world: World, dtype: torch.dtype, seed: int) -> None:
        self.optimizer, self._world, self._dtype, self._seed = optimizer, world, dtype, seed
        self._ddp = DistributedDataParallel(model, gradient_as_bucket_view=True) if world.size > 1 else None
        self._model = (self._ddp or model).train()

    def __call__(
        self, step: int, batches: Sequence[MicroBatch], on_micro_batch: Callable[[int], None] = lambda _: None
    ) -> StepResult:
        world = self._world
        own_totals = torch.tensor([[batch.tokens, *batch.counts] for batch in batches]).sum(0)
        totals = world.sum(to_device(own_totals, world.device))
        # Dividing by the global count makes the gradient the same for any split of the batch.
        shares = 1 / totals[1:].clamp(min=1)
        # DDP averages over ranks, where we need their sum.
        weights = shares * self.optimizer.loss_scale * world.size
        sums = torch.zeros_like(shares)
        for number, batch in enumerate(batches, start=1):
            generator_of(world.device).manual_seed(_dropout_seed(self._seed, step, world.rank, number))
            with self._ddp.no_sync() if self._ddp and number < len(batches) else nullcontext():
                with torch.autocast(world.device.type, self._dtype, enabled=self._dtype != torch.float32):
                    losses = self._model(batch.inputs)
                losses.backward(weights)
            sums += losses.detach()
            on_micro_batch(number)
        return StepResult(sums * shares, totals[0], self.optimizer.step())


def _dropout_seed(*parts: int) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())

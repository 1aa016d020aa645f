"""One optimisation step: accumulation and the update. It knows nothing of the task, and never waits for a GPU."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from spanbert_fast.io.errors import Diverged
from spanbert_fast.model.batch import to_device
from spanbert_fast.model.network import Network
from spanbert_fast.ops.dropout import generator_of
from spanbert_fast.runtime.precision import autocast
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.graphs import GraphedPasses
from spanbert_fast.training.optimizer import Optimizer, Update
from spanbert_fast.training.passes import EagerPasses, Passes
from spanbert_fast.training.world import World


@dataclass(frozen=True)
class MicroBatch:
    inputs: Any
    """A frozen dataclass of tensors on the device. The model maps it to one summed loss for each term."""
    counts: tuple[int, ...]
    """For each term, how many things its sum covers."""
    tokens: int
    flops: int


class StepResult(NamedTuple):
    losses: Tensor
    """This rank's share of each term's mean; the shares add up over ranks."""
    work: Tensor
    """The tokens and the FLOPs of all ranks together."""
    update: Update


class Stepper:
    def __init__(
        self, model: Network, optimizer: Optimizer, world: World, dtype: torch.dtype, config: TrainingConfig
    ) -> None:
        self.optimizer, self.dtype, self._world, self._seed = optimizer, dtype, world, config.seed
        passes = GraphedPasses if config.cuda_graphs else EagerPasses
        self._passes: Passes = passes(model.train(), world, dtype, config.compress_gradients)
        self._copies = model.weight_copies(dtype)
        self._model, self._highest_sums = model, torch.zeros((), device=world.device)

    def __call__(
        self, step: int, batches: Sequence[MicroBatch], on_micro_batch: Callable[[int], None] = lambda _: None
    ) -> StepResult:
        """`on_micro_batch` is told how many are done: before the first, and after each."""
        world = self._world
        counts = [(batch.tokens, batch.flops, *batch.counts) for batch in batches]
        rank_totals = [sum(column) for column in zip(*counts, strict=True)]
        totals = world.sum(to_device(torch.tensor(rank_totals), world.device))
        # Dividing by the global count makes the gradient the same for any split of the batch.
        shares = 1 / totals[2:].clamp(min=1)
        # The passes average over ranks, where we need their sum.
        weights = shares * self.optimizer.loss_scale * world.size
        sums = torch.zeros_like(shares)
        on_micro_batch(0)
        for number, batch in enumerate(batches, start=1):
            generator_of(world.device).manual_seed(_dropout_seed(self._seed, step, world.rank, number))
            sums += self._passes.run(batch.inputs, weights, is_last=number == len(batches))
            on_micro_batch(number)
        self._highest_sums = torch.maximum(self._highest_sums, sums)  # It keeps a NaN too.
        update = self.optimizer.step()
        self._copies.refresh()
        return StepResult(sums * shares, totals[:2], update)

    def check_for_divergence(self, step: int) -> None:
        """Every rank must call this. Here the host waits for the device."""
        if self._world.sum((~self._highest_sums.isfinite()).sum()):
            cause = "the loss is not finite"
        elif self.optimizer.diverged:
            cause = "the gradient is not finite, and no lower loss scale is left to try"
        else:
            return
        precision = "Resume with --precision bf16 or fp32, or start" if self.dtype == torch.float16 else "Start"
        raise Diverged(
            f"training diverged at or before step {step}: {cause}",
            f"The checkpoints are from before that. {precision} a new run with a lower --lr or more --warmup-steps; a "
            "checkpoint can be its --model.",
        )

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """The model with no dropout and no gradients, in the run's precision."""
        self._model.eval()
        with torch.no_grad(), autocast(self._world.device, self.dtype):
            yield
        self._model.train()


def _dropout_seed(*parts: int) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())

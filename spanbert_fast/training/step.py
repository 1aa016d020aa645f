"""One optimisation step: accumulation and the update. It knows nothing of the task, and never waits for a GPU."""

import gc
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from spanbert_fast.io.errors import Diverged
from spanbert_fast.model.batch import to_device
from spanbert_fast.model.network import Network
from spanbert_fast.ops.accumulation import clear_gradients
from spanbert_fast.ops.dropout import generator_of
from spanbert_fast.runtime.memory import is_out_of_memory
from spanbert_fast.runtime.precision import autocast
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


class StepTooLarge(torch.OutOfMemoryError):
    pass


class Stepper:
    def __init__(
        self,
        model: Network,
        optimizer: Optimizer,
        world: World,
        dtype: torch.dtype,
        seed: int = 0,
        cuda_graphs: bool = False,
        rank_timeout: float = 600,
    ) -> None:
        self.optimizer, self.dtype, self._world, self._seed = optimizer, dtype, world, seed
        passes = GraphedPasses if cuda_graphs else EagerPasses
        self._new_passes = partial(passes, model.train(), world, dtype, optimizer.compresses)
        self._passes: Passes = self._new_passes()
        self._hosts = world.hosts(rank_timeout)
        self._term_weights = torch.tensor([model.term_weights.get(term, 1.0) for term in model.TERMS]).to(world.device)
        self._copies = model.weight_copies(dtype)
        self._model, self._highest_sums = model, torch.zeros((), device=world.device)
        # A batch uses few of the table's rows, unless a head decodes with all of them.
        table = model.encoder.token_embedding
        is_decoder = any(weight is table.weight for weight in model.multiplied_weights())
        table.sparse = optimizer.takes_sparse_gradients and not is_decoder

    def __call__(
        self, step: int, batches: Sequence[MicroBatch], on_micro_batch: Callable[[int], None] = lambda _: None
    ) -> StepResult:
        """`on_micro_batch` is told how many are done: before the first, and after each.

        If any rank's passes run out of memory, all ranks raise `StepTooLarge`, and nothing has changed.
        """
        counts = [(batch.tokens, batch.flops, *batch.counts) for batch in batches]
        rank_totals = [sum(column) for column in zip(*counts, strict=True)]
        totals = self._world.sum(to_device(torch.tensor(rank_totals), self._world.device))
        # Dividing by the global count makes the gradient the same for any split of the batch.
        term_counts = totals[2:].clamp(min=1)
        weights = self._term_weights * self.optimizer.loss_scale / term_counts
        try:
            sums = self._run_passes(step, batches, weights, on_micro_batch)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            sums = None
        self._agree_on_memory(has_run_out=sums is None)  # Out here, the error no longer holds the activations.
        assert sums is not None
        self._highest_sums = torch.maximum(self._highest_sums, sums)  # It keeps a NaN too.
        return StepResult(sums / term_counts, totals[:2], self.update())

    def update(self) -> Update:
        """Apply the gradients to the weights and to their 16-bit copies."""
        update = self.optimizer.step()
        if not self.optimizer.writes_copies:
            self._copies.refresh()
        return update

    def _run_passes(
        self, step: int, batches: Sequence[MicroBatch], weights: Tensor, on_micro_batch: Callable[[int], None]
    ) -> Tensor:
        world, sums = self._world, torch.zeros_like(weights)
        on_micro_batch(0)
        for number, batch in enumerate(batches, start=1):
            generator_of(world.device).manual_seed(_dropout_seed(self._seed, step, world.rank, number))
            sums += self._passes.run(batch.inputs, weights, is_last=number == len(batches))
            on_micro_batch(number)
        return sums

    def _agree_on_memory(self, has_run_out: bool) -> None:
        """An allocation fails on the host, so no rank waits for its GPU to know."""
        if has_run_out:
            gc.collect()
            clear_gradients(self._model.parameters())
            self._passes.abandon_step()
        if self._world.any(has_run_out, self._hosts):
            clear_gradients(self._model.parameters())
            self._passes.close()
            self._passes = self._new_passes()
            raise StepTooLarge("a step ran out of memory")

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

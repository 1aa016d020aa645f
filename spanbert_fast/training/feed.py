"""Splitting the global batch over ranks and micro-batches, and building batches ahead of the loop."""

import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from spanbert_fast.io.errors import InputError
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.step import MicroBatch
from spanbert_fast.training.world import World

_STEPS_AHEAD = 2


def micro_batch_size(config: TrainingConfig, ranks: int, sequences_that_fit: int, flag: str = "--batch-size") -> int:
    """`flag` is the one by which the user gave the batch size."""
    batch, micro = config.batch_size, config.micro_batch_size
    if batch % ranks:
        raise InputError(
            f"{flag} {batch} cannot be split evenly over {ranks} ranks. It counts the sequences of all ranks "
            f"together, so use a multiple of {ranks}, such as {batch + -batch % ranks}."
        )
    per_rank = batch // ranks
    most = min(per_rank, max(1, micro or sequences_that_fit))
    divisor = _largest_divisor(per_rank, most)
    if micro not in (None, divisor):
        raise InputError(
            f"{flag} {batch} gives each of {ranks} rank(s) {per_rank} sequences, which cannot be split into "
            f"parts of --micro-batch-size {micro}. Use a divisor of {per_rank}, such as {divisor}."
        )
    return divisor


def _largest_divisor(number: int, most: int) -> int:
    return next(size for size in range(most, 0, -1) if number % size == 0)


@dataclass(frozen=True)
class Feed:
    load: Callable[[int, int], MicroBatch]
    """Builds a micro-batch from its first sample's global number and its number of sequences."""
    batch_size: int
    micro_batch_size: int
    world: World

    def halved(self) -> "Feed":
        """The same steps, in micro-batches of at most half the size."""
        size = _largest_divisor(self.batch_size // self.world.size, self.micro_batch_size // 2)
        return replace(self, micro_batch_size=size)

    def step_batches(self, step: int) -> list[MicroBatch]:
        """This rank's part of step `step`, which counts from 1."""
        per_rank = self.batch_size // self.world.size
        first = (step - 1) * self.batch_size + self.world.rank * per_rank
        starts = range(first, first + per_rank, self.micro_batch_size)
        return [self.load(start, self.micro_batch_size) for start in starts]

    def prefetch(self, steps: range) -> Generator[tuple[int, list[MicroBatch], float], None, None]:
        """Yield each step, its batches, and the seconds that were spent waiting for them.

        One thread is enough: the batch builder releases the GIL.
        """
        pending: deque[Future[list[MicroBatch]]] = deque()
        with ThreadPoolExecutor(1, "batches", initializer=self.world.use_device) as pool:
            for index, step in enumerate(steps):
                asked = time.perf_counter()
                for ahead in steps[index + len(pending) : index + 1 + _STEPS_AHEAD]:
                    pending.append(pool.submit(self.step_batches, ahead))
                yield step, pending.popleft().result(), time.perf_counter() - asked

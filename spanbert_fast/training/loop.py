"""The one training loop. It is handed batches and a model that returns summed losses."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from spanbert_fast.console import Progress
from spanbert_fast.errors import RunError
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.feed import Feed
from spanbert_fast.training.metrics import Meter
from spanbert_fast.training.run_folder import RunFolder
from spanbert_fast.training.step import Stepper


@dataclass(frozen=True, kw_only=True)
class Job:
    stepper: Stepper
    feed: Feed
    terms: tuple[str, ...]
    """The names of the model's losses."""
    steps: range
    """The steps still to do; they count from 1."""
    save_model: Callable[[Path], None]
    state: dict[str, Any]
    """Recorded in each checkpoint."""


def train(job: Job, config: TrainingConfig, folder: RunFolder) -> None:
    world, optimizer, last = job.feed.world, job.stepper.optimizer, job.steps.stop - 1
    meter = Meter(job.terms, world, job.stepper.dtype)
    with Progress(last, job.steps.start - 1) as progress, closing(job.feed.prefetch(job.steps)) as feed:

        def show(step: int, parts: int, done: int, figures: str | None = None) -> None:
            progress.update(step - 1 + done / parts, f"step {step:,}/{last:,}", figures)

        for step, batches, waited_s in feed:
            result = job.stepper(step, batches, partial(show, step, len(batches)))
            meter.add(result, waited_s)
            logs = step % config.log_every == 0 or step == last
            saves = step % config.save_every == 0 or step == last
            if logs:
                record = meter.record(step, result)
                if world.is_main:
                    folder.log(record)
                show(step, 1, 1, meter.figures(record))
            if (logs or saves) and optimizer.diverged:
                raise RunError(
                    f"training diverged at or before step {step}: a gradient was not finite, and no lower loss "
                    f"scale could help. The checkpoints in {folder.path} are from before that. Start a new run "
                    "with a lower --lr or more --warmup-steps."
                )
            if saves:
                optimizer_state = optimizer.state()
                if world.is_main:
                    folder.save_checkpoint(step, job.save_model, optimizer_state, job.state)
                del optimizer_state  # With sharding it is a full copy of both moments.
    if world.is_main:
        folder.publish(job.save_model)
    world.wait_for_all()

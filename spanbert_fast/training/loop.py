"""The one training loop. It is handed batches and a model that returns summed losses."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from spanbert_fast.console import Progress
from spanbert_fast.errors import RunError
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.feed import Feed
from spanbert_fast.training.run_folder import RunFolder
from spanbert_fast.training.step import Stepper, StepResult
from spanbert_fast.training.world import World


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
    tokens, since = torch.zeros((), dtype=torch.int64, device=world.device), time.perf_counter()
    with Progress(last, job.steps.start - 1) as progress, closing(job.feed.prefetch(job.steps)) as feed:

        def show(step: int, parts: int, done: int, figures: str | None = None) -> None:
            progress.update(step - 1 + done / parts, f"step {step:,}/{last:,}", figures)

        for step, batches in feed:
            try:
                result = job.stepper(step, batches, partial(show, step, len(batches)))
            except torch.OutOfMemoryError:
                raise RunError(
                    f"out of memory with {job.feed.micro_batch_size} rows at a time. Lower --micro-batch-size, "
                    "which leaves the batch as it is, or --seq-len."
                ) from None
            tokens += result.tokens
            logs = step % config.log_every == 0 or step == last
            saves = step % config.save_every == 0 or step == last
            if logs:
                record = _record(step, result, job.terms, world)
                now = time.perf_counter()
                record |= {"applied_steps": int(optimizer.applied), "tokens_per_s": int(tokens) / (now - since)}
                tokens, since = tokens.zero_(), now
                if world.is_main:
                    folder.log(record)
                show(step, 1, 1, _figures(record, job.terms))
            if (logs or saves) and optimizer.diverged:
                raise RunError(
                    f"training diverged at or before step {step}: a gradient was not finite, and no lower loss "
                    f"scale could help. The checkpoints in {folder.path} are from before that. Start a new run "
                    "with a lower --lr or more --warmup-steps."
                )
            if saves and world.is_main:
                folder.save_checkpoint(step, job.save_model, optimizer, job.state)
    if world.is_main:
        folder.publish(job.save_model)
    world.wait_for_all()


def _record(step: int, result: StepResult, terms: tuple[str, ...], world: World) -> dict[str, Any]:
    """A line of metrics.jsonl. Here the host waits for the device."""
    losses = world.sum(result.losses).tolist()
    named = {"loss": sum(losses)} | {f"{term}_loss": loss for term, loss in zip(terms, losses, strict=True)}
    lr, grad_norm, loss_scale = (value.item() for value in result.update)
    skipped = not math.isfinite(grad_norm)
    return {
        "step": step,
        **{name: loss if math.isfinite(loss) else None for name, loss in named.items()},  # JSON has no NaN.
        "lr": lr,
        "grad_norm": 0.0 if skipped else grad_norm,
        "loss_scale": loss_scale,
        "skipped": skipped,
    }


def _figures(record: dict[str, Any], terms: tuple[str, ...]) -> str:
    losses = {term.upper(): record[f"{term}_loss"] for term in terms}
    parts = [f"{name} {math.nan if loss is None else loss:.3f}" for name, loss in losses.items()]
    parts += [f"lr {record['lr']:.2e}", f"{record['tokens_per_s']:,.0f} tokens/s"]
    if skipped := record["step"] - record["applied_steps"]:
        parts.append(f"{skipped:,} skipped")
    return "  ".join(parts)

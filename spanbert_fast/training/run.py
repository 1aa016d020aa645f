"""A run of any kind, from its folder and its machine to its final model."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from spanbert_fast.console import counted, say
from spanbert_fast.errors import InputError, RunStopped
from spanbert_fast.ops.choice import Choice
from spanbert_fast.settings import flag
from spanbert_fast.training.checkpoint import SaveModel, differences
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.connection import connected
from spanbert_fast.training.feed import Feed
from spanbert_fast.training.interruptions import Interruptions
from spanbert_fast.training.journal import Journal, tensorboard_writer
from spanbert_fast.training.kernels import agree_on_kernels
from spanbert_fast.training.loop import Loop, Validate
from spanbert_fast.training.memory import advice_on_memory, keep_freed_memory
from spanbert_fast.training.metrics import Meter
from spanbert_fast.training.optimizer import Optimizer, Schedule, check_available
from spanbert_fast.training.run_folder import RunFolder
from spanbert_fast.training.saver import Saver
from spanbert_fast.training.step import MicroBatch, Stepper
from spanbert_fast.training.world import DTYPES, World, choose_precision

# These decide the result, so they cannot change on resuming.
_FIXED = ("batch_size", "lr", "warmup_steps", "weight_decay", "clip_norm", "dropout", "seed")
_REPORTED = ("kernels", "optimizer", "log_every", "save_every", "compress_gradients")


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a kind of training supplies."""

    config: TrainingConfig
    """With its rate and warm-up resolved."""
    network: Any
    """A module with its starting or resumed weights, and with a `backends` to set."""
    choices: dict[str, Choice]
    schedule: Schedule
    micro_batch_size: int
    load: Callable[[int, int], MicroBatch]
    terms: tuple[str, ...]
    """The names of the network's losses."""
    validate: Validate | None
    validate_every: int
    save_model: SaveModel
    write_recipe: Callable[[Path], None]
    settings: dict[str, Any]
    """What else cannot change on resuming, by flag."""
    constants: dict[str, Any] = field(default_factory=dict)
    """Added to each training line of metrics.jsonl."""


class Run:
    """Making one refuses what is quick to refuse, and writes nothing."""

    def __init__(self, config: TrainingConfig, path: Path) -> None:
        self._started = time.monotonic()
        self.world = world = World.from_environment()
        world.use_device()
        self.precision = choose_precision(config.precision, world.device)
        self.dtype = DTYPES[self.precision]
        if config.cuda_graphs and world.device.type != "cuda":
            raise InputError("--cuda-graphs needs a GPU, and there is none. Leave the flag out.")
        check_available(config.optimizer, world.device)
        if config.tensorboard:
            tensorboard_writer()
        self.folder = RunFolder(path)
        if world.is_main:
            self.folder.refuse_if_in_use()
        self.checkpoint = self.folder.latest_checkpoint()
        self.done = self.checkpoint.step if self.checkpoint else 0

    def warmup_steps(self, config: TrainingConfig, steps: int) -> int:
        if config.warmup_steps is not None:
            return config.warmup_steps
        # A run that is given more steps keeps the warm-up that it had.
        return self.checkpoint.settings[flag("warmup_steps")] if self.checkpoint else steps // 10

    def train(self, job: Job) -> Path:
        """Returns the final model's folder."""
        config, world, folder, steps = job.config, self.world, self.folder, job.schedule.steps
        settings = job.settings | {flag(name): getattr(config, name) for name in _FIXED}
        free_settings = self._free_settings(job)
        if self.checkpoint:
            self.checkpoint.check_settings(settings)
        keep_freed_memory(world.device)
        with ExitStack() as stack:
            if world.is_main:
                stack.enter_context(folder.claimed(self.done))
            stack.enter_context(connected(world, config.rank_timeout))
            stack.enter_context(advice_on_memory(config, job.micro_batch_size, world.size))
            interruptions = stack.enter_context(Interruptions(config, world, self._started))
            if self._start(job, free_settings):
                return folder.model
            optimizer = Optimizer(job.network.to(world.device), config, job.schedule, world, self.dtype)
            if self.checkpoint:
                optimizer.load_state(self.checkpoint.optimizer_state())
            state = {"settings": settings, "free_settings": free_settings, "kernels": asdict(job.network.backends)}
            saver = Saver(job.network, optimizer, world, folder, job.save_model, state, config.keep_checkpoints)
            loop = Loop(
                config=config,
                stepper=Stepper(job.network, optimizer, world, self.dtype, config),
                feed=Feed(job.load, config.batch_size, job.micro_batch_size, world),
                meter=Meter(job.terms, world, self.dtype, job.constants),
                saver=stack.enter_context(saver),
                interruptions=interruptions,
                journal=stack.enter_context(Journal(folder, self.done, config.tensorboard)) if world.is_main else None,
                validate=job.validate,
                validate_every=job.validate_every,
                step=self.done,
                last_step=steps,
            )
            stop_reason = loop.run()
            if stop_reason is None and world.is_main:
                folder.publish(partial(job.save_model, job.network.state_dict()))
                folder.mark_finished(steps)
            world.wait_for_all()
        if stop_reason:
            raise RunStopped(
                f"Stopped by {stop_reason} after step {loop.step:,} of {steps:,}, which is saved in {folder.path}. "
                "The same command goes on from there."
            )
        return folder.model

    def _start(self, job: Job, free_settings: dict[str, Any]) -> bool:
        """Agree with the other ranks, and say what will happen. Returns whether the run is already finished."""
        world, folder = self.world, self.folder
        views = world.gather((self.done, self.done == job.schedule.steps and folder.is_finished(self.done)))
        if len(resumed_steps := {done for done, _ in views}) > 1:
            raise InputError(
                f"{folder.path}: the ranks see different checkpoints here (steps {sorted(resumed_steps)}). With "
                "several machines, --out must be the same folder on storage that they share."
            )
        if views[0][1]:
            say(f"The run in {folder.path} has already finished at step {self.done:,}, and is left as it is.")
            return True
        rows = counted(job.micro_batch_size, "row")
        say(f"Machine    {world.describe()}, {self.precision}, {rows} at a time on each rank")
        job.network.backends = agree_on_kernels(job.choices, world)
        if self.checkpoint:
            say(f"The run in {folder.path} resumes after step {self.done:,}.")
            self._say_changes(self.checkpoint.free_settings, free_settings, job.schedule)
        if world.is_main:
            with folder.reporting_failure(folder.recipe):
                job.write_recipe(folder.recipe)
        return False

    def _free_settings(self, job: Job) -> dict[str, Any]:
        return {
            "the last step": job.schedule.steps,
            "the number of ranks": self.world.size,
            "--micro-batch-size": job.micro_batch_size,
            "--precision": self.precision,
            **{flag(name): getattr(job.config, name) for name in _REPORTED},
        }

    def _say_changes(self, before: dict[str, Any], now: dict[str, Any], schedule: Schedule) -> None:
        for name, change in differences(before, now).items():
            effect = "The samples and the schedule stay as they were."
            if name == "the last step":
                earlier, done = Schedule(schedule.peak, schedule.warmup_steps, before[name]), torch.tensor(self.done)
                effect = (
                    f"The warm-up stays at {counted(schedule.warmup_steps, 'step')}, and the decay is redrawn to the "
                    f"new end: the rate goes on at {schedule.rate(done):.3g} instead of {earlier.rate(done):.3g}."
                )
            elif name in ("the number of ranks", "--micro-batch-size"):
                effect += " Dropout draws other masks."
            say(f"Changed    {change}. {effect}")

"""A run of any kind, from its folder and its machine to its final model."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch

from spanbert_fast.console import counted, say
from spanbert_fast.errors import InputError, RunStopped
from spanbert_fast.model.sizes import SIZES
from spanbert_fast.ops.faults import advice_on_faults
from spanbert_fast.recipe import write_recipe
from spanbert_fast.settings import flag
from spanbert_fast.training.checkpoint import differences
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.connection import connected, patient_group
from spanbert_fast.training.feed import Feed
from spanbert_fast.training.hardware import DTYPES, choose_precision
from spanbert_fast.training.interruptions import Interruptions
from spanbert_fast.training.job import Job, best_scores, keep_if_best, publish
from spanbert_fast.training.journal import Journal, tensorboard_writer
from spanbert_fast.training.kernels import agree_on_kernels
from spanbert_fast.training.loop import Loop
from spanbert_fast.training.memory import advice_on_memory, keep_freed_memory, remedies
from spanbert_fast.training.metrics import Meter, validation_figures
from spanbert_fast.training.optimizer import Optimizer, Schedule, check_available
from spanbert_fast.training.run_folder import RunFolder
from spanbert_fast.training.saver import Saver
from spanbert_fast.training.step import Stepper
from spanbert_fast.training.world import World

# These decide the result, so they cannot change on resuming.
_FIXED = ("batch_size", "lr", "warmup_steps", "weight_decay", "clip_norm", "dropout", "seed")
_REPORTED = ("kernels", "optimizer", "log_every", "save_every", "compress_gradients")


@contextmanager
def started(config: TrainingConfig, path: Path) -> Iterator["Run"]:
    """The ranks join before they read any data, so that they notice if one of them fails at it."""
    run = Run(config, path)
    with connected(run.world, config.rank_timeout):
        run.patient_group = patient_group(run.world)
        yield run


class Run:
    """Making one refuses what is quick to refuse, and writes nothing."""

    def __init__(self, config: TrainingConfig, path: Path) -> None:
        self._started = time.monotonic()
        self.world = world = World.from_environment(config.device)
        world.use_device()
        self.precision = choose_precision(config.precision, world.device, config.kernels)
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
        # On the CPU, a run that began in fp32 goes on in it, and so resumes exactly.
        began_in_fp32 = self.checkpoint and self.checkpoint.free_settings.get("--precision") == "fp32"
        if began_in_fp32 and config.precision == "auto" and world.device.type == "cpu":
            self.precision = "fp32"
        self.dtype = DTYPES[self.precision]
        self.patient_group: Any = None
        self._starting_scores = self.checkpoint.starting_scores if self.checkpoint else {}

    def schedule(self, config: TrainingConfig, peak: float, steps: int) -> Schedule:
        # A run that is given more steps keeps the warm-up that it had.
        usual = (self.checkpoint.settings if self.checkpoint else {}).get(flag("warmup_steps"), steps // 10)
        return Schedule(peak, usual if config.warmup_steps is None else config.warmup_steps, steps)

    def model_identity(self, name: str | Path) -> str:
        """The same however a folder's path is spelled, and after the folder has gone."""
        path = str(Path(name).resolve())
        was_folder = self.checkpoint and self.checkpoint.settings.get("--model") == path
        return path if was_folder or (name not in SIZES and Path(name).exists()) else str(name)

    def train(self, job: Job) -> Path:
        """Returns the final model's folder."""
        config, world, folder, steps = job.config, self.world, self.folder, job.schedule.steps
        settings = job.settings | {flag(name): getattr(config, name) for name in _FIXED}
        self._check_that_ranks_agree(settings | {"the last step": steps, "the newest checkpoint in --out": self.done})
        if self.checkpoint:
            self.checkpoint.check_settings(settings)
        if self.done > steps:
            raise InputError(
                f"{folder.path} is at step {self.done:,}, past the {steps:,} of these settings. Give --out a new "
                "folder."
            )
        if world.gather(folder.is_finished(steps))[0]:
            folder.check_model(is_best=bool(job.best_by))
            say(f"The run in {folder.path} has already finished at step {steps:,}, and is left as it is.")
            return folder.model
        if job.best_by and folder.model.exists():  # It may stay the best.
            folder.check_model(is_best=True)
        keep_freed_memory(world.device)
        with ExitStack() as stack:
            if world.is_main:
                stack.enter_context(folder.claimed(self.done))
            stack.enter_context(advice_on_memory(*remedies(config, job.micro_batch_size, world.size)))
            stack.enter_context(advice_on_faults(world.device, "training"))
            loop = self._loop(job, settings, stack)
            stop_reason = loop.run()
            if stop_reason is None and loop.journal:
                if not job.best_by:
                    publish(job, folder, loop.journal.last_scores)
                folder.mark_finished(steps)
                self._judge(job, loop.journal.last_scores)
            world.wait_for_all()
        if stop_reason:
            raise RunStopped(
                f"Stopped by {stop_reason} after step {loop.step:,} of {steps:,}, which is saved in {folder.path}. "
                "The same command goes on from there."
            )
        return folder.model

    def _judge(self, job: Job, last_scores: dict[str, Any]) -> None:
        yardstick = job.yardstick
        last = {yardstick.figure: last_scores.get(f"val_{yardstick.figure}")}
        scores = (best_scores(self.folder) or last) if job.best_by else last
        yardstick.judge(scores, self._starting_scores.get(yardstick.data), job.schedule.peak)

    def _check_that_ranks_agree(self, view: dict[str, Any]) -> None:
        first, *others = self.world.gather(view, self.patient_group)
        for rank, other in enumerate(others, start=1):
            if name := next(iter(differences(first, other)), None):
                raise InputError(
                    f"the ranks differ in {name}: rank 0 has {first[name]}, and rank {rank} has {other[name]}. Give "
                    "every machine the same command and the same data, and an --out on storage that they share."
                )

    def _loop(self, job: Job, settings: dict[str, Any], stack: ExitStack) -> Loop:
        config, world, folder, network = job.config, self.world, self.folder, job.network
        interruptions = stack.enter_context(Interruptions(config, world, self._started))
        rows = counted(job.micro_batch_size, "row")
        say(f"Machine    {world.describe()}, {self.precision}, {rows} at a time on each rank")
        network.backends = agree_on_kernels(job.choices, world)
        optimizer = Optimizer(network.to(world.device), config, job.schedule, world, self.dtype, job.groups)
        free_settings = {
            "the last step": job.schedule.steps,
            "the number of ranks": world.size,
            "--micro-batch-size": job.micro_batch_size,
            "--precision": self.precision,
            **{flag(name): getattr(config, name) for name in _REPORTED},
        }
        if self.checkpoint:
            optimizer.load_state(self.checkpoint.optimizer_state())
            say(f"The run in {folder.path} resumes after step {self.done:,}.")
            self._say_changes(self.checkpoint.free_settings, free_settings, job.schedule)
        if world.is_main:
            with folder.reporting_failure(folder.recipe):
                write_recipe(folder.recipe, config)
        stepper = Stepper(network, optimizer, world, self.dtype, config)
        if job.validate and job.yardstick.starts_trained and not self.checkpoint:
            with stepper.evaluating():
                if figures := job.validate(interruptions.stop_reason):
                    say(f"The starting model: validation  {validation_figures(figures)}")
                    self._starting_scores[job.yardstick.data] = figures[job.yardstick.figure]
        state = {
            "settings": settings,
            "free_settings": free_settings,
            "kernels": asdict(network.backends),
            "starting_scores": self._starting_scores,
        }
        saver = Saver(network, optimizer, world, folder, job.save_unscored, state, config.keep_checkpoints)
        return Loop(
            config=config,
            stepper=stepper,
            feed=Feed(job.load, config.batch_size, job.micro_batch_size, world),
            meter=Meter(network.TERMS, world, self.dtype, job.constants),
            saver=stack.enter_context(saver),
            interruptions=interruptions,
            journal=stack.enter_context(Journal(folder, self.done, config.tensorboard)) if world.is_main else None,
            validate=job.validate,
            validate_every=job.validate_every,
            keep_if_best=partial(keep_if_best, job, folder, self._starting_scores.get(job.yardstick.data))
            if job.best_by
            else None,
            step=self.done,
            last_step=job.schedule.steps,
        )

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

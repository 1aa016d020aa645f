"""A run of any kind, from its folder and its machine to its final model."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from spanbert_fast.io.errors import InputError, RunStopped
from spanbert_fast.io.messages import counted, log, warn
from spanbert_fast.io.recipe import write_recipe
from spanbert_fast.model.batch import wants_few_shapes
from spanbert_fast.model.network import workload_of
from spanbert_fast.model.sizes import is_size
from spanbert_fast.ops.choice import Choice, backends_of, choose_one
from spanbert_fast.runtime.faults import advice_on_faults
from spanbert_fast.runtime.memory import advice_on_memory, keep_freed_memory, shorten_matmul_caches
from spanbert_fast.runtime.precision import DTYPES, choose_precision
from spanbert_fast.training.adamw import check_available
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.connection import connected, patient_group
from spanbert_fast.training.feed import Feed
from spanbert_fast.training.final_model import FinalModel
from spanbert_fast.training.interruptions import Interruptions
from spanbert_fast.training.job import Job
from spanbert_fast.training.loop import Loop
from spanbert_fast.training.memory import hints
from spanbert_fast.training.metrics import Meter, validation_summary
from spanbert_fast.training.metrics_log import MetricsLog, tensorboard_writer
from spanbert_fast.training.optimizer import Optimizer, Schedule
from spanbert_fast.training.run_folder import RunFolder
from spanbert_fast.training.saver import Saver
from spanbert_fast.training.settings import differences, in_words, name_of
from spanbert_fast.training.step import Stepper
from spanbert_fast.training.world import World

# These decide the result, so they cannot change on resuming.
_FIXED = ("batch_size", "lr", "warmup_steps", "weight_decay", "clip_norm", "dropout", "seed")
_REPORTED = ("kernels", "optimizer", "log_every", "save_every", "compress_gradients")


@contextmanager
def started(config: TrainingConfig, path: Path) -> Iterator["Run"]:
    """The ranks join before they read any data, so that they notice if one of them fails at it."""
    run = Run(config, path)
    if not wants_few_shapes(run.world.device):
        shorten_matmul_caches()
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
        began_in_fp32 = self.checkpoint and self.checkpoint.free_settings.get("precision") == "fp32"
        if began_in_fp32 and config.precision == "auto" and world.device.type == "cpu":
            self.precision = "fp32"
        self.dtype = DTYPES[self.precision]
        self.patient_group: Any = None
        self._starting_score = self.checkpoint.starting_score if self.checkpoint else None

    def recorded(self, key: str, default: Any = None) -> Any:
        """A setting that the run began with, or the default if it begins now."""
        return self.checkpoint.settings.get(key, default) if self.checkpoint else default

    def complete_settings(self, stored: dict[str, Any]) -> None:
        """A checkpoint lacks the settings that came after it. Its run had them as its stored recipe does."""
        if self.checkpoint:
            self.checkpoint = replace(self.checkpoint, settings=stored | self.checkpoint.settings)

    def schedule(self, config: TrainingConfig, peak: float, steps: int) -> Schedule:
        # A run that is given more steps keeps the warm-up that it had.
        usual = self.recorded("warmup_steps", steps // 10)
        return Schedule(peak, usual if config.warmup_steps is None else config.warmup_steps, steps)

    def go_back_before_decay(self, steps: int) -> None:
        """A run with a stable phase that is given more steps goes on from that phase's end, at the peak rate."""
        if not self.checkpoint or (share := self.recorded("decay_share")) is None:
            return
        earlier = Schedule(0.0, self.recorded("warmup_steps"), self.checkpoint.free_settings["last_step"], share)
        if steps > earlier.steps and self.done > earlier.last_stable_step:
            self.checkpoint = self.folder.checkpoint_from(earlier.last_stable_step, self.checkpoint)
            self.done = self.checkpoint.step

    def model_identity(self, name: str | Path) -> str:
        """The same however a folder's path is spelled, and after the folder has gone."""
        path = str(Path(name).resolve())
        was_folder = self.recorded("model") == path
        return path if was_folder or (not is_size(name) and Path(name).exists()) else str(name)

    def train(self, job: Job) -> Path:
        """Returns the final model's folder."""
        config, world, folder, steps = job.config, self.world, self.folder, job.schedule.steps
        settings = job.settings | {name: getattr(config, name) for name in _FIXED}
        self._check_that_ranks_agree(settings | {"last_step": steps, "newest_checkpoint": self.done})
        if self.checkpoint:
            self.checkpoint.check_settings(settings)
        if self.done > steps:
            raise InputError(
                f"{folder.path} is at step {self.done:,}, past the {steps:,} of these settings. Give --out a new "
                "folder."
            )
        if world.gather(folder.is_finished(steps))[0]:
            folder.check_model(folder.model, is_only_copy=not job.publishes_at_end)
            log(f"The run in {folder.path} has already finished at step {self.done:,}, and is left as it is.")
            return folder.model
        final_model = FinalModel(job, folder)
        if self.checkpoint:
            final_model.check_best()
        keep_freed_memory(world.device)
        with ExitStack() as stack:
            if world.is_main:
                stack.enter_context(folder.claimed(self.done))
            stack.enter_context(advice_on_memory(*hints(config, world.size)))
            stack.enter_context(advice_on_faults(world.device, "training"))
            loop = self._loop(job, settings, final_model, stack)
            stop_reason = loop.run()
            if stop_reason is None and loop.metrics_log:
                scores = final_model.finish(loop.metrics_log.last_scores)
                folder.mark_finished(steps, loop.step)
                job.baseline.judge(scores, self._start(job), job.schedule.peak)
            world.wait_for_all()
        if stop_reason:
            raise RunStopped(
                f"Stopped by {stop_reason} after step {loop.step:,} of {steps:,}, which is saved in {folder.path}. "
                "The same command goes on from there."
            )
        return folder.model

    def _start(self, job: Job) -> dict[str, Any]:
        """The starting model's score, if it was taken on what the run is scored on now."""
        start = self._starting_score
        return start if start and start["scored_on"] == job.baseline.scored_on else {}

    def _check_that_ranks_agree(self, view: dict[str, Any]) -> None:
        first, *others = self.world.gather(view, self.patient_group)
        for rank, other in enumerate(others, start=1):
            for key in differences(first, other):
                raise InputError(
                    f"the ranks differ in {name_of(key)}: rank 0 has {in_words(first[key])}, and rank {rank} has "
                    f"{in_words(other[key])}. Give every machine the same command and the same data, and an --out on "
                    "storage that they share."
                )

    def _loop(self, job: Job, settings: dict[str, Any], final_model: FinalModel, stack: ExitStack) -> Loop:
        config, world, folder, network = job.config, self.world, self.folder, job.network
        deadline = self._started + 60 * (config.stop_after_minutes or math.inf)
        save_every_s = 60 * (config.save_every_minutes or math.inf)
        interruptions = stack.enter_context(Interruptions(world, deadline, save_every_s, config.rank_timeout))
        at_a_time = counted(job.micro_batch_size, "sequence")
        log(f"Machine    {world.describe()}, {self.precision}, {at_a_time} at a time on each rank")
        choices = _agree_on_kernels(job.choices | {"adamw": self._choose_adamw(job)}, world)
        adamw = choices.pop("adamw").backend
        network.backends = backends_of(choices)
        optimizer = Optimizer(network.to(world.device), config, job.schedule, world, self.dtype, job.groups, adamw)
        if optimizer.compresses and world.size > 1:
            log("           Gradients travel between the ranks as fp16")
        free_settings = {
            "last_step": job.schedule.steps,
            "ranks": world.size,
            "micro_batch_size": job.micro_batch_size,
            "precision": self.precision,
            **{name: getattr(config, name) for name in _REPORTED},
        }
        if self.checkpoint:
            optimizer.load_state(self.checkpoint.optimizer_state())
            log(f"The run in {folder.path} resumes after step {self.done:,}.")
            self._log_changes(self.checkpoint.free_settings, free_settings, job.schedule)
        if world.is_main:
            with folder.reporting_failure(folder.recipe):
                write_recipe(folder.recipe, config)
        stepper = Stepper(network, optimizer, world, self.dtype, config.seed, config.cuda_graphs, config.rank_timeout)
        with stepper.evaluating():
            if self.checkpoint:
                final_model.rescore_best(world.is_main)
            elif job.validate and job.baseline.scores_start:
                metrics = job.validate(lambda: None)  # It is not cut short, since a resumed run could not make it up.
                assert metrics
                log(f"The starting model: validation  {validation_summary(metrics)}")
                self._starting_score = {
                    "value": metrics[job.baseline.metric],
                    "scored_on": job.baseline.scored_on,
                    "metrics": {name: metrics[name] for name in job.baseline.shown},
                }
                if world.is_main:
                    final_model.offer_start(metrics)
        state = {
            "settings": settings,
            "free_settings": free_settings,
            "kernels": asdict(network.backends) | {"adamw": adamw},
            "starting_score": self._starting_score,
        }
        saver = Saver(network, optimizer, world, folder, job.save_unscored, state, config.keep_checkpoints)
        return Loop(
            log_every=config.log_every,
            save_every=config.save_every,
            milestone_every=config.milestone_every,
            stepper=stepper,
            feed=Feed(job.load, config.batch_size, job.micro_batch_size, world),
            meter=Meter(network.TERMS, world, self.dtype, job.constants),
            saver=stack.enter_context(saver),
            interruptions=interruptions,
            metrics_log=stack.enter_context(MetricsLog(folder, self.done, config.tensorboard))
            if world.is_main
            else None,
            validate=job.validate,
            validate_every=job.validate_every,
            keep_if_best=partial(final_model.offer, self._start(job).get("value")) if job.best_by else None,
            saves_before_validating=bool(job.best_by) and not job.publishes_at_end,
            stops_early=job.stops_early,
            step=self.done,
            last_step=job.schedule.steps,
            last_stable_step=None if job.schedule.decay_share is None else job.schedule.last_stable_step,
        )

    def _choose_adamw(self, job: Job) -> Choice:
        if job.config.optimizer != "auto":
            return Choice("torch", f"--optimizer {job.config.optimizer}")
        return choose_one("adamw", job.config.kernels, workload_of(job.network.spec, self.world.device, self.dtype))

    def _log_changes(self, before: dict[str, Any], now: dict[str, Any], schedule: Schedule) -> None:
        for key, change in differences(before, now).items():
            effect = "The samples and the schedule stay as they were."
            if key == "last_step" and schedule.decay_share is not None and schedule.is_stable(self.done, before[key]):
                effect = f"The decay now begins after step {schedule.last_stable_step:,}, with no jump in the rate."
            elif key == "last_step":
                earlier, done = replace(schedule, steps=before[key]), torch.tensor(self.done)
                effect = (
                    f"The warm-up stays at {counted(schedule.warmup_steps, 'step')}, and the decay is redrawn to the "
                    f"new end: the learning rate goes on at {schedule.learning_rate(done):.3g} instead of "
                    f"{earlier.learning_rate(done):.3g}."
                )
            elif key in ("ranks", "micro_batch_size"):
                effect += " Dropout draws other masks."
            log(f"Changed    {change}. {effect}")


def _agree_on_kernels(choices: dict[str, Choice], world: World) -> dict[str, Choice]:
    """Get all ranks to run the same kernels, and say which. An op that any rank leaves to PyTorch, all do."""
    plain = torch.tensor([choice.backend == "torch" for choice in choices.values()], dtype=torch.int32)
    agreed: dict[str, Choice] = {}
    for (op, choice), ranks in zip(choices.items(), world.sum(plain.to(world.device)).tolist(), strict=True):
        if choice.is_fallback and not world.is_main and ranks < world.size:
            warn(f"rank {world.rank}: {choice.reason}", on_any_rank=True)
        if ranks and choice.backend != "torch":
            choice = Choice("torch", f"{ranks} other rank(s) cannot run the kernel", is_fallback=True)
        log(f"{'' if agreed else 'Kernels':<11}{op:<16}{choice.backend:<7} {choice.reason}")
        if choice.is_fallback:
            warn(f"{op} falls back to PyTorch, which is slower: {choice.reason}")
        agreed[op] = choice
    return agreed

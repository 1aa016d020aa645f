"""The one training loop. It is handed batches and a model that returns summed losses."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from spanbert_fast.io.messages import counted, log
from spanbert_fast.io.progress import Progress
from spanbert_fast.training.feed import Feed
from spanbert_fast.training.interruptions import Interruptions
from spanbert_fast.training.metrics import Meter, validation_summary
from spanbert_fast.training.metrics_log import MetricsLog
from spanbert_fast.training.saver import Saver
from spanbert_fast.training.step import Stepper, StepResult, StepTooLarge

# Every rank calls it, with a function that says whether to give up. It returns the metrics, or None if any rank did.
Validate = Callable[[Callable[[], object]], dict[str, Any] | None]


@dataclass(kw_only=True)
class Loop:
    log_every: int
    save_every: int
    milestone_every: int | None
    stepper: Stepper
    feed: Feed
    meter: Meter
    saver: Saver
    interruptions: Interruptions
    metrics_log: MetricsLog | None
    validate: Validate | None
    validate_every: int
    keep_if_best: Callable[[dict[str, Any]], None] | None
    """Called on the main rank with each validation's step and metrics."""
    saves_before_validating: bool
    """A folder with a model must have a checkpoint to resume from."""
    step: int
    """The last one done; they count from 1."""
    last_step: int
    stops_early: bool = False
    last_stable_step: int | None = None
    """The last before the decay, if the run can be extended from there. Its checkpoint is a milestone."""

    def run(self) -> str | None:
        """Train to the last step, or else save and return the reason for stopping."""
        self._saved = self.step
        stop_reason = None if self._validate_if_missed() else self.interruptions.agree().stop_reason
        steps = range(self.step + 1, (self.step if stop_reason else self.last_step) + 1)
        wants_save = False
        with Progress(self.last_step, self.step) as progress, closing(self._results(steps, progress)) as results:
            for step, result, waited_s in results:
                self.step, is_last = step, step == self.last_step
                self.meter.add(result, waited_s)
                self.saver.raise_failure()
                stop_reason, is_time_to_save = self.interruptions.agree()
                logs = step % self.log_every == 0 or is_last
                wants_save |= is_time_to_save or step % self.save_every == 0 or self._milestone_is_due()
                validates = self._validation_is_due() and not stop_reason
                if logs:
                    record = self.meter.record(step, result)
                    self._log(record)
                    self._show(progress, step, 1, 1, self.meter.metrics(record))
                if logs or wants_save or validates or stop_reason:
                    self.stepper.check_for_divergence(step)
                # While steps overflow, saving waits, so that it cannot push out the last good checkpoint.
                if is_last or stop_reason or (wants_save and result.update.grad_norm.isfinite()):
                    self._save()
                    wants_save = False
                if validates and not self._validate():
                    stop_reason = self.interruptions.agree().stop_reason
                    self._save()
                if stop_reason or (validates and not is_last and self._has_converged()):
                    break
        self.saver.wait()
        return stop_reason

    def _results(self, steps: range, progress: Progress) -> Generator[tuple[int, StepResult, float], None, None]:
        """Run the steps. One that runs out of memory is run again in smaller micro-batches, as all later ones are."""
        while True:
            try:
                with closing(self.feed.prefetch(steps)) as feed:
                    for step, batches, waited_s in feed:
                        on_micro_batch = partial(self._on_micro_batch, progress, step, len(batches))
                        yield step, self.stepper(step, batches, on_micro_batch), waited_s
                return
            except StepTooLarge:
                if self.feed.micro_batch_size == 1:
                    raise
            self.feed, steps = self.feed.halved(), range(self.step + 1, steps.stop)
            log(
                f"Step {steps.start:,} ran out of memory, so each rank now takes "
                f"{counted(self.feed.micro_batch_size, 'sequence')} at a time. The batch stays as it is."
            )

    def _has_converged(self) -> bool:
        if not self.stops_early or not any(
            self.feed.world.gather(bool(self.metrics_log and self.metrics_log.has_converged()))
        ):
            return False
        log(f"The training loss is next to nothing, so the run ends at step {self.step:,}.")
        return True

    def _on_micro_batch(self, progress: Progress, step: int, parts: int, done: int) -> None:
        if done == parts - 1:  # The vote on stopping travels during the last one, so no rank waits for it.
            self.interruptions.start_vote()
        if done:
            self._show(progress, step, parts, done)

    def _show(self, progress: Progress, step: int, parts: int, done: int, metrics: str | None = None) -> None:
        progress.update(step - 1 + done / parts, f"step {step:,}/{self.last_step:,}", metrics)

    def _log(self, record: dict[str, Any]) -> None:
        if self.metrics_log:
            self.metrics_log.log(record)

    def _milestone_is_due(self) -> bool:
        every, stable = self.milestone_every, self.last_stable_step
        ends_stable_phase = stable is not None and self._saved < stable <= self.step
        return ends_stable_phase or (every is not None and self.step // every > self._saved // every)

    def _save(self) -> None:
        if self._saved < self.step:
            if self.metrics_log:
                self.metrics_log.sync()
            self.saver.save(self.step, self._milestone_is_due())
            self.interruptions.note_save()
            self._saved = self.step

    def _validation_is_due(self) -> bool:
        return bool(
            self.validate and self.step and (self.step % self.validate_every == 0 or self.step == self.last_step)
        )

    def _validate_if_missed(self) -> bool:
        """A step's checkpoint is saved before its validation, which a stop may then have cut off."""
        missed = self.metrics_log is not None and self.metrics_log.last_validated < self.step
        return not (self._validation_is_due() and any(self.feed.world.gather(missed))) or self._validate()

    def _validate(self) -> bool:
        assert self.validate
        if self.saves_before_validating:
            self._save()
        with self.stepper.evaluating():
            metrics = self.validate(self.interruptions.stop_reason)
        if metrics is not None:
            log(f"step {self.step:,}: validation  {validation_summary(metrics)}")
            if self.keep_if_best and self.feed.world.is_main:
                self.saver.wait()
                self.keep_if_best({"step": self.step, **metrics})
            # Last, since a resumed run takes this line to mean that all of the above was done.
            self._log({"step": self.step} | {f"val_{name}": value for name, value in metrics.items()})
        return metrics is not None

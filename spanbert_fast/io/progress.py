"""Progress: a live bar in a terminal, and plain messages in a log or a notebook."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from threading import current_thread, main_thread
from typing import Self

import rich.progress

from spanbert_fast.io import messages


class Progress:
    """Shows how far a job is, a line of metrics, and the time left. Whatever silences messages silences it too."""

    FIRST_LINE_AFTER_S = 2.0
    QUIET_AT_MOST_S = 60.0
    SAMPLE_EVERY_S = 0.25

    def __init__(self, total: float | None, done: int = 0, *, on_any_rank: bool = False, is_shown: bool = True) -> None:
        console, text = messages.console, partial(rich.progress.TextColumn, markup=False)
        is_shown = is_shown and messages.is_shown(logging.INFO, on_any_rank)
        # Several threads' bars on one console would deadlock.
        has_bar = is_shown and console.is_interactive and not console.is_jupyter and current_thread() is main_thread()
        self._bar = rich.progress.Progress(
            text("{task.description}"), rich.progress.BarColumn(30), rich.progress.TimeRemainingColumn(),
            console=console, redirect_stdout=False, speed_estimate_period=3600, disable=not has_bar,
            get_time=time.monotonic,
        )  # fmt: skip
        self._bar.add_task("", total=total, completed=done)
        self._logs_progress, self._is_shown = is_shown and not has_bar, is_shown
        self._next_line, self._owes_estimate = time.monotonic() + self.FIRST_LINE_AFTER_S, False
        self._next_sample = 0.0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def update(self, done: float, heading: str, metrics: str | None = None) -> None:
        """New metrics are always logged. Without a bar, so is mere progress, now and then."""
        [task], now = self._bar.tasks, time.monotonic()
        if now >= self._next_sample or done == task.total:  # Results come in bursts, which are no sign of the speed.
            self._next_sample = now + self.SAMPLE_EVERY_S
            self._bar.update(task.id, completed=done, description=heading)
        seconds = task.time_remaining
        time_left = "" if seconds is None else f"{timedelta(seconds=seconds)} left"
        is_due = now >= self._next_line or (time_left and self._owes_estimate)
        if (metrics and self._is_shown) or (is_due and self._logs_progress):
            self._next_line, self._owes_estimate = now + self.QUIET_AT_MOST_S, not (time_left or metrics)
            messages.log("  ".join(filter(None, [heading, metrics, time_left])), on_any_rank=True)


@contextmanager
def counting(total: int | None, noun: str, is_shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that is told how many are done. A job that is done at its first report shows nothing."""
    progress, has_begun = Progress(total, is_shown=is_shown), False
    whole = f"{noun}s" if total is None else f"of {messages.counted(total, noun)}"
    with ExitStack() as stack:

        def update(done: float) -> None:
            nonlocal has_begun
            if not has_begun and done != total:
                stack.enter_context(progress)
                has_begun = True
            if has_begun:
                progress.update(done, f"{round(done, 2):,.15g} {whole}")

        yield update

"""Messages and progress on standard error: live in a terminal, plain lines anywhere else."""

import os
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

# Paths and users' text are never read as markup.
_console = Console(stderr=True, markup=False, emoji=False, highlight=False)


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def say(message: str, *, on_any_rank: bool = False) -> None:
    if on_any_rank or is_main_process():
        _console.print(message, soft_wrap=True)


def counted(number: float, noun: str) -> str:
    return f"{number:,.15g} {noun}{'' if number == 1 else 's'}"


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """A plain table, with its first column on the left. A character that a terminal would obey is shown escaped."""
    cells = [[f"{cell:.2f}" if isinstance(cell, float) else repr(str(cell))[1:-1] for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])] for name, *rest in cells)
    return "\n".join("  ".join(line).rstrip() for line in lines)


class Progress:
    """Shows how far a job is, a line of figures, and the time left."""

    FIRST_LINE_AFTER_S = 2.0
    QUIET_AT_MOST_S = 60.0

    def __init__(
        self, total: float | None, done: float = 0, *, on_any_rank: bool = False, is_shown: bool = True
    ) -> None:
        self._total, self._done = total, done
        self._heading = self._figures = ""
        self._shown = is_shown and (on_any_rank or is_main_process())
        self._start = (time.monotonic(), done)
        self._warm: tuple[float, float] | None = None
        self._next_line = time.monotonic() + self.FIRST_LINE_AFTER_S
        self._live = None
        if self._shown and _console.is_interactive:
            self._live = Live(console=_console, get_renderable=self._render, redirect_stdout=False)

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def update(self, done: float, heading: str, figures: str | None = None) -> None:
        """Without a terminal, new figures are always printed, and mere progress now and then."""
        now = time.monotonic()
        self._done, self._heading, self._figures = done, heading, figures or self._figures
        self._warm = self._warm or (now, done)
        if self._shown and not self._live and (figures or now >= self._next_line):
            self._next_line = now + self.QUIET_AT_MOST_S
            say("  ".join(filter(None, [heading, figures, self._time_left()])), on_any_rank=True)

    def _time_left(self) -> str:
        # The first piece of work includes compiling and warming up, so it counts only until there is more.
        since, done_then = self._warm if self._warm and self._done > self._warm[1] else self._start
        if self._total is None or self._done <= done_then:
            return ""
        seconds = (time.monotonic() - since) / (self._done - done_then) * max(0, self._total - self._done)
        return f"{timedelta(seconds=round(seconds))} left"

    def _render(self) -> Table:
        line = Table.grid(padding=(0, 2))
        line.add_row(Text(self._heading), ProgressBar(self._total, self._done, width=30), self._time_left())
        lines = Table.grid()
        lines.add_row(line)
        if self._figures:
            lines.add_row(Text(self._figures))
        return lines

"""Messages and progress on standard error: live in a terminal, plain lines anywhere else."""

import os
import time
from collections import Counter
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


class Tally:
    """Counts what is wrong with examples of one kind, and at the end warns once of each fault."""

    def __init__(self, noun: str, *, on_any_rank: bool = False) -> None:
        self._noun, self._on_any_rank = noun, on_any_rank
        self._counts: Counter[str] = Counter()
        self._firsts: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def add(self, fault: str, place: str = "", name: str = "") -> None:
        """`name` is the example's id, or the part of it that is at fault."""
        self._counts[fault] += 1
        if fault not in self._firsts:
            self._firsts[fault] = ", ".join(filter(None, [name and repr(name[:60]), place and f"at {place}"]))

    def __exit__(self, *_: object) -> None:
        for fault, first in self._firsts.items():
            which = f" The first is {first}." if first else ""
            say(f"warning: {counted(self._counts[fault], self._noun)}: {fault}.{which}", on_any_rank=self._on_any_rank)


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
    ESTIMATE_AFTER_S = 1.0

    def __init__(
        self, total: float | None, done: float = 0, *, on_any_rank: bool = False, is_shown: bool = True
    ) -> None:
        self._total, self._done = total, done
        self._heading = self._figures = ""
        self._shown = is_shown and (on_any_rank or is_main_process())
        self._owes_estimate = False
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
        if self._shown and not self._live:
            time_left = self._time_left()
            if figures or now >= self._next_line or (time_left and self._owes_estimate):
                self._next_line, self._owes_estimate = now + self.QUIET_AT_MOST_S, not (time_left or figures)
                say("  ".join(filter(None, [heading, figures, time_left])), on_any_rank=True)

    def _time_left(self) -> str:
        # The wait for the first result never counts: it includes warming up, and many more results may come with it.
        if self._total is None or not self._warm or self._done <= self._warm[1]:
            return ""
        elapsed, to_do = time.monotonic() - self._warm[0], max(0, self._total - self._done)
        if elapsed < self.ESTIMATE_AFTER_S and to_do:
            return ""
        seconds = elapsed / (self._done - self._warm[1]) * to_do
        return f"{timedelta(seconds=round(seconds))} left"

    def _render(self) -> Table:
        line = Table.grid(padding=(0, 2))
        line.add_row(Text(self._heading), ProgressBar(self._total, self._done, width=30), self._time_left())
        lines = Table.grid()
        lines.add_row(line)
        if self._figures:
            lines.add_row(Text(self._figures))
        return lines

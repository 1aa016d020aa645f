"""Messages to the user. They go through the logger `spanbert_fast`, and by default to standard error."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Self

from rich.console import Console

# Paths and users' text are never read as markup.
console = Console(stderr=True, markup=False, emoji=False, highlight=False)
logger = logging.getLogger("spanbert_fast")
_IS_MUTED = ContextVar("is_muted", default=False)
_KEPT_BACK: "ContextVar[list[Fault] | None]" = ContextVar("kept_back", default=None)


def _program_shows_messages() -> bool:
    """Whether it has set up logging to the console, in a format of its own."""
    handlers = [*logger.handlers, *(logging.root.handlers if logger.propagate else [])]
    return any(getattr(handler, "stream", None) in (sys.stderr, sys.stdout) for handler in handlers)


class _ConsoleHandler(logging.Handler):
    """Prints above a live progress bar, or into a notebook's cell."""

    def emit(self, record: logging.LogRecord) -> None:
        if _program_shows_messages():
            return
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        if console.is_jupyter:  # There, rich would put each line in a box of its own.
            print(prefix + record.getMessage(), file=sys.stderr if prefix else sys.stdout, flush=True)
        else:
            console.print(prefix + record.getMessage(), soft_wrap=True)


logger.addHandler(_ConsoleHandler())
logger.setLevel(logger.level or logging.INFO)


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def is_shown(level: int, on_any_rank: bool = False) -> bool:
    # The root's level counts once it is above its default, since a library may have set up logging unasked.
    if logging.root.level > logging.WARNING and level < logging.root.level and _program_shows_messages():
        return False
    return (on_any_rank or is_main_process()) and not _IS_MUTED.get() and logger.isEnabledFor(level)


def say(message: str, *, on_any_rank: bool = False) -> None:
    if is_shown(logging.INFO, on_any_rank):
        logger.info(message, stacklevel=2)


def warn(message: str, *, on_any_rank: bool = False) -> None:
    if is_shown(logging.WARNING, on_any_rank):
        logger.warning(message, stacklevel=2)


@contextmanager
def muted() -> Iterator[None]:
    """For work whose warnings are given at another time."""
    earlier = _IS_MUTED.set(True)
    try:
        yield
    finally:
        _IS_MUTED.reset(earlier)


def counted(number: float, noun: str) -> str:
    return f"{number:,.15g} {noun}{'' if number == 1 else 's'}"


class Fault(NamedTuple):
    noun: str
    what: str
    cases: int
    first: str


class Finding(NamedTuple):
    """One thing that reading corrected, left out or doubts."""

    noun: str
    what: str
    place: str
    name: str
    """The example's id, or the part of it that is at fault."""
    lost: str
    """What is left out, if anything: an "example", or one of its "entities" or "relations"."""

    def as_fault(self) -> Fault:
        first = ", ".join(filter(None, [self.name and repr(self.name[:60]), self.place and f"at {self.place}"]))
        return Fault(self.noun, self.what, 1, first)


class Tally:
    """Notes what is wrong with examples of one kind, in a `report`. With none, it warns of each fault at its end."""

    def __init__(self, noun: str, report: list[Finding] | None = None, *, on_any_rank: bool = False) -> None:
        self._noun, self._report, self._on_any_rank = noun, report, on_any_rank
        self._counts: Counter[str] = Counter()
        self._firsts: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def add(self, fault: str, place: str = "", name: str = "", *, lost: str = "") -> None:
        finding = Finding(self._noun, fault, place, name, lost)
        if self._report is not None:
            self._report.append(finding)
            return
        self._counts[fault] += 1
        if fault not in self._firsts:
            self._firsts[fault] = finding.as_fault().first

    def __exit__(self, *_: object) -> None:
        faults = [Fault(self._noun, fault, self._counts[fault], first) for fault, first in self._firsts.items()]
        if (kept := _KEPT_BACK.get()) is not None and not _IS_MUTED.get():
            kept += faults
        else:
            warn_of(faults, self._on_any_rank)


@contextmanager
def kept_back() -> Iterator[list[Fault]]:
    """For work that is done in parts. A tally that ends inside does not warn, but adds to the list."""
    faults: list[Fault] = []
    earlier, was_muted = _KEPT_BACK.set(faults), _IS_MUTED.set(False)
    try:
        yield faults
    finally:
        _KEPT_BACK.reset(earlier)
        _IS_MUTED.reset(was_muted)


def added_up(faults: Iterable[Fault]) -> list[Fault]:
    sums: dict[tuple[str, str], Fault] = {}
    for fault in faults:
        known = sums.get((fault.noun, fault.what), fault._replace(cases=0))
        sums[fault.noun, fault.what] = known._replace(cases=known.cases + fault.cases)
    return list(sums.values())


def warn_of(faults: Iterable[Fault], on_any_rank: bool = False) -> None:
    for noun, what, cases, first in faults:
        which = f" The first is {first}." if first else ""
        warn(f"{counted(cases, noun)}: {what}.{which}", on_any_rank=on_any_rank)


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """A plain table, with its first column on the left. A character that a terminal would obey is shown escaped."""
    cells = [[f"{cell:.2f}" if isinstance(cell, float) else repr(str(cell))[1:-1] for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])] for name, *rest in cells)
    return "\n".join("  ".join(line).rstrip() for line in lines)

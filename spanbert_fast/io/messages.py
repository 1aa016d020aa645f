"""Messages to the user. They go through the logger `spanbert_fast`, and by default to standard error."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console

# Paths and users' text are never read as markup.
console = Console(stderr=True, markup=False, emoji=False, highlight=False)
logger = logging.getLogger("spanbert_fast")
_IS_SUPPRESSED = ContextVar("is_muted", default=False)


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
    return (on_any_rank or is_main_process()) and not _IS_SUPPRESSED.get() and logger.isEnabledFor(level)


def log(message: str, *, on_any_rank: bool = False) -> None:
    if is_shown(logging.INFO, on_any_rank):
        logger.info(message, stacklevel=2)


def warn(message: str, *, on_any_rank: bool = False) -> None:
    if is_shown(logging.WARNING, on_any_rank):
        logger.warning(message, stacklevel=2)


@contextmanager
def suppressed() -> Iterator[None]:
    """For work that is done twice, and logs the other time."""
    earlier = _IS_SUPPRESSED.set(True)
    try:
        yield
    finally:
        _IS_SUPPRESSED.reset(earlier)


def counted(number: float, noun: str) -> str:
    return f"{number:,.15g} {noun}{'' if number == 1 else 's'}"


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """A plain table, with its first column on the left. A character that a terminal would obey is shown escaped."""
    cells = [[f"{cell:.2f}" if isinstance(cell, float) else repr(str(cell))[1:-1] for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])] for name, *rest in cells)
    return "\n".join("  ".join(line).rstrip() for line in lines)

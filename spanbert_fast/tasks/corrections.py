"""Whether readers correct offsets, leave out rows of units and refuse word pieces.

The first release did none of that. A run that it began goes on with the examples that it began with.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ARE_ON = ContextVar("corrections", default=True)


def corrections_are_on() -> bool:
    return _ARE_ON.get()


@contextmanager
def corrections(are_on: bool) -> Iterator[None]:
    earlier = _ARE_ON.set(are_on)
    try:
        yield
    finally:
        _ARE_ON.reset(earlier)

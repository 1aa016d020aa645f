"""What runs a network for a predictor: sequences in, logits out, both in NumPy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.io.errors import RunError
from spanbert_fast.model.sequence import TokenSequence, outputs_of

Logits = NDArray[np.float32]
_T = TypeVar("_T")


class Runtime(Protocol):
    """Threads may share one. It can be pickled, and works in a forked process."""

    @property
    def batch_tokens(self) -> int:
        """How many it takes at a time. A predictor gives it several times as many, which it sorts by length."""

    def logits(self, sequences: Sequence[TokenSequence]) -> list[Logits]:
        """For each, a row for each of its outputs."""


def groups(items: Iterable[_T], size_of: Callable[[_T], int], most: int) -> Iterator[list[_T]]:
    """Runs of items whose sizes add up to at most `most`, or single items. It reads at most one item ahead."""
    group: list[_T] = []
    total = 0
    for item in items:
        size = size_of(item)
        if group and total + size > most:
            yield group
            group, total = [], 0
        group.append(item)
        total += size
    if group:
        yield group


def by_length(sequences: Sequence[TokenSequence], run: Callable[[list[TokenSequence]], Logits]) -> list[Logits]:
    """`run` gets them from short to long, and gives all their outputs end to end."""
    if not sequences:
        return []
    order = sorted(range(len(sequences)), key=lambda number: len(sequences[number]))
    ordered = [sequences[number] for number in order]
    parts = np.split(run(ordered), np.cumsum([outputs_of(sequence) for sequence in ordered[:-1]], dtype=int))
    return [parts[index] for index in np.argsort(order)]


def require_finite(logits: Logits, hint: str) -> Logits:
    if not np.isfinite(logits).all():
        raise RunError(f"a logit is not finite: the weights are broken{hint}")
    return logits

"""One input of a fine-tuned model. It is NumPy, so that any runtime can take it."""

import sys
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class TokenSequence(Protocol):
    def __len__(self) -> int: ...

    @property
    def ids(self) -> NDArray[np.int32]:
        """With the special tokens."""

    @property
    def second_start(self) -> int:
        """Where the tokens of type 1 begin."""

    @property
    def selected(self) -> tuple[int, ...] | None:
        """The positions whose states give the sequence one output. With None, each token has an output."""


@dataclass(frozen=True, slots=True)
class EncodedText:
    """A `TokenSequence` with one output."""

    ids: NDArray[np.int32]
    second_start: int
    selected: tuple[int, ...] = (0,)
    is_cut: bool = False
    """Whether some of the text did not fit."""

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, slots=True)
class SpannedText:
    """A `TokenSequence` of one text, with an output for each of its spans, or for each of its pairs of spans."""

    ids: NDArray[np.int32]
    positions: NDArray[np.int32] | None = None
    """[outputs, 2 or 4]: the first and the last position of each span. With None, each token has an output."""
    features: NDArray[np.int32] | None = None
    """[outputs, any]: entries in the head's table of embeddings."""
    second_start: int = sys.maxsize
    selected: None = None

    def __len__(self) -> int:
        return len(self.ids)


def outputs_of(sequence: TokenSequence) -> int:
    if isinstance(sequence, SpannedText) and sequence.positions is not None:
        return len(sequence.positions)
    return len(sequence) if sequence.selected is None else 1


def token_types(sequence: TokenSequence) -> NDArray[np.int32]:
    return (np.arange(len(sequence)) >= sequence.second_start).astype(np.int32)

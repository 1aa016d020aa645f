"""One input of a fine-tuned model. It is NumPy, so that any runtime can take it."""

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


def token_types(sequence: TokenSequence) -> NDArray[np.int32]:
    return (np.arange(len(sequence)) >= sequence.second_start).astype(np.int32)

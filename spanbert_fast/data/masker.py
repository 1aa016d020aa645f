"""The public face of the C++ span masker."""

import operator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spanbert_fast.data.tokenizer import HfTokenizer, piece_classes
from spanbert_fast.native import native


@dataclass(frozen=True)
class MaskedBatch:
    input_ids: NDArray[np.int64]
    """[rows, length]: the corrupted ids."""
    spans: NDArray[np.int64]
    """[spans, 3]: row, first position and last position (inclusive), in reading order."""


MaskerArguments = tuple[NDArray[np.uint8], NDArray[np.float64], int, int, str]


def masker_arguments(
    tokenizer: HfTokenizer, seed: int, piece_counts: ArrayLike | None, vector_path: str = "auto"
) -> MaskerArguments:
    classes = piece_classes(tokenizer)
    counts = np.ones(len(classes)) if piece_counts is None else np.array(piece_counts, np.float64)
    return classes, counts, tokenizer.mask_token_id, _key_part("seed", seed), vector_path


class SpanMasker:
    """Masks spans of whole words as SpanBERT does. Make one with `from_tokenizer`.

    A row's mask is a pure function of its ids, the seed, the epoch and its sample id.
    """

    def __init__(self, _arguments: MaskerArguments) -> None:
        self._arguments, self._masker = _arguments, native.Masker(*_arguments)

    def __reduce__(self) -> tuple[type[Self], tuple[MaskerArguments]]:
        return type(self), (self._arguments,)  # Loader workers may be sent a copy.

    @classmethod
    def from_tokenizer(cls, tokenizer: HfTokenizer, *, seed: int = 0, piece_counts: ArrayLike | None = None) -> Self:
        """Random replacements follow `piece_counts`, one for each id, or are uniform without it."""
        return cls(masker_arguments(tokenizer, seed, piece_counts))

    def __call__(self, token_ids: ArrayLike, sample_ids: ArrayLike, epoch: int = 0) -> MaskedBatch:
        """Mask [rows, length] ids that already have their special tokens and padding."""
        ids, samples = _integers("token_ids", token_ids), _integers("sample_ids", sample_ids)
        return MaskedBatch(*self._masker.mask_padded(ids, samples, _key_part("epoch", epoch)))


def _integers(name: str, values: ArrayLike) -> NDArray[np.integer]:
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    return array


def _key_part(name: str, value: int) -> int:
    if not 0 <= operator.index(value) < 2**64:
        raise ValueError(f"{name} must be between 0 and 2**64 - 1, not {value}")
    return operator.index(value)

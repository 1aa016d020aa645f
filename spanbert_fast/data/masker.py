"""The public face of the C++ span masker."""

import operator
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spanbert_fast.data.config import MaskingConfig
from spanbert_fast.data.token_classes import token_classes
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.runtime.native import native


@dataclass(frozen=True)
class MaskedBatch:
    input_ids: NDArray[np.int64]
    """[batch, length]: the corrupted ids."""
    spans: NDArray[np.int64]
    """[spans, 3]: sequence, first position and last position (inclusive), in reading order."""


def masker_arguments(
    tokenizer: HfTokenizer,
    seed: int,
    token_counts: ArrayLike | None,
    vector_path: str = "auto",
    masking: MaskingConfig = MaskingConfig(),  # noqa: B008 (It is frozen.)
) -> dict[str, Any]:
    classes = token_classes(tokenizer)
    return {
        "classes": classes,
        "counts": np.ones(len(classes)) if token_counts is None else np.array(token_counts, np.float64),
        "mask_id": tokenizer.mask_token_id,
        "seed": _key_part("seed", seed),
        "vector_path": vector_path,
        **{field.name: getattr(masking, field.name) for field in fields(MaskingConfig)},
    }


class SpanMasker:
    """Masks spans of whole words as SpanBERT does. Make one with `from_tokenizer`.

    A sequence's mask is a pure function of its ids, the seed, the epoch and its sample id.
    """

    def __init__(self, _arguments: dict[str, Any]) -> None:
        self._arguments, self._masker = _arguments, native.Masker(**_arguments)

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, Any]]]:
        return type(self), (self._arguments,)  # Loader workers may be sent a copy.

    @classmethod
    def from_tokenizer(
        cls, tokenizer: HfTokenizer, *, seed: int = 0, piece_counts: ArrayLike | None = None, **settings: Any
    ) -> Self:
        """Random replacements follow `piece_counts`, one for each id, or are uniform without it.

        The `settings` are masking, mask_rate, geometric_p, longest_span, mask_share and random_share.
        """
        masking = MaskingConfig(**settings)
        return cls(masker_arguments(tokenizer, seed, piece_counts, masking=masking))

    def __call__(
        self,
        token_ids: ArrayLike,
        sample_ids: ArrayLike,
        epoch: int = 0,
        *,
        word_starts: ArrayLike | None = None,
        phrases: ArrayLike | None = None,
    ) -> MaskedBatch:
        """Mask [batch, length] ids that already have their special tokens and padding.

        `word_starts`, of the same shape, replaces the vocabulary's word boundaries. `phrases` is laid out like
        the result's `spans`, and is for masking="phrases".
        """
        if (phrases is None) == (self._arguments["masking"] == "phrases"):
            raise ValueError('`phrases` and masking="phrases" go together: give both or neither')
        ids, samples = _integers("token_ids", token_ids), _integers("sample_ids", sample_ids)
        starts = None if word_starts is None else np.asarray(word_starts, bool)
        spans = None if phrases is None else _integers("phrases", phrases)
        return MaskedBatch(*self._masker.mask_padded(ids, samples, _key_part("epoch", epoch), starts, spans))


def _integers(name: str, values: ArrayLike) -> NDArray[np.integer]:
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    return array


def _key_part(name: str, value: int) -> int:
    if not 0 <= operator.index(value) < 2**64:
        raise ValueError(f"{name} must be between 0 and 2**64 - 1, not {value}")
    return operator.index(value)

"""Span masking as a collator, for Transformers' `Trainer` or any `DataLoader`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from spanbert_fast.data.masker import SpanMasker
from spanbert_fast.data.tokens import HfTokenizer

_IGNORED_LABEL = -100  # As in Transformers.


class SpanMaskingCollator:
    """Pads examples, masks spans in them, and gives `input_ids`, `attention_mask` and `labels`.

    An example is a sequence of ids, or a dict with `input_ids`. Masks are drawn from PyTorch's generator, which a
    `DataLoader` seeds anew for each worker and epoch. The other arguments are those of `SpanMasker.from_tokenizer`.
    """

    def __init__(
        self,
        tokenizer: HfTokenizer,
        *,
        pad_to_multiple_of: int | None = None,
        piece_counts: ArrayLike | None = None,
        **settings: Any,
    ) -> None:
        if settings.get("masking") == "phrases":
            raise ValueError('masking="phrases" needs each sequence\'s phrases: use `pretrain`, or call `SpanMasker`')
        self._masker = SpanMasker.from_tokenizer(tokenizer, piece_counts=piece_counts, **settings)
        self._pad_id = tokenizer.sep_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        self._multiple = pad_to_multiple_of or 1

    def __call__(self, examples: Sequence[Mapping[str, Any] | ArrayLike]) -> dict[str, Tensor]:
        features: list[Any] = [item if isinstance(item, Mapping) else {"input_ids": item} for item in examples]
        if not features or not all("input_ids" in feature for feature in features):
            raise ValueError("each example needs `input_ids`: tokenise the data set first")
        longest = max(len(feature["input_ids"]) for feature in features)
        shape = (len(features), longest + -longest % self._multiple)
        ids = _padded([feature["input_ids"] for feature in features], shape, self._pad_id)
        masks = [feature.get("attention_mask", [1] * len(feature["input_ids"])) for feature in features]
        real = _padded(masks, shape, 0)
        key = int(torch.randint(2**62, ()))
        masked = self._masker(np.where(real, ids, self._pad_id), np.arange(len(features)), key)
        # In running text with no [CLS] or [SEP], a span at either end of a sequence has no boundary to predict from.
        sequence, first, last = masked.spans.T
        bounded = np.pad(real, ((0, 0), (1, 1)))
        has_boundaries = (bounded[sequence, first] != 0) & (bounded[sequence, last + 2] != 0)
        sequence, first, last = masked.spans[has_boundaries].T
        edges = np.zeros(shape, np.int8)
        edges[sequence, first], edges[sequence, last + 1] = 1, -1
        chosen = edges.cumsum(axis=1) > 0
        batch = {
            "input_ids": np.where(chosen, masked.input_ids, ids),
            "attention_mask": real,
            "labels": np.where(chosen, ids, _IGNORED_LABEL),
        }
        if all("token_type_ids" in feature for feature in features):
            batch["token_type_ids"] = _padded([feature["token_type_ids"] for feature in features], shape, 0)
        return {name: torch.from_numpy(values) for name, values in batch.items()}


def _padded(sequences: Sequence[Any], shape: tuple[int, int], padding: int) -> NDArray[np.int64]:
    padded = np.full(shape, padding, np.int64)
    for target, sequence in zip(padded, sequences, strict=True):
        target[: len(sequence)] = sequence
    return padded

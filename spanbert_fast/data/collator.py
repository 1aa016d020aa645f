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
            raise ValueError('masking="phrases" needs each row\'s phrases: use `pretrain`, or call `SpanMasker`')
        self._masker = SpanMasker.from_tokenizer(tokenizer, piece_counts=piece_counts, **settings)
        self._pad_id = tokenizer.sep_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        self._multiple = pad_to_multiple_of or 1

    def __call__(self, examples: Sequence[Mapping[str, Any] | ArrayLike]) -> dict[str, Tensor]:
        rows: list[Any] = [example if isinstance(example, Mapping) else {"input_ids": example} for example in examples]
        if not rows or not all("input_ids" in row for row in rows):
            raise ValueError("each example needs `input_ids`: tokenise the data set first")
        longest = max(len(row["input_ids"]) for row in rows)
        shape = (len(rows), longest + -longest % self._multiple)
        ids = _padded([row["input_ids"] for row in rows], shape, self._pad_id)
        real = _padded([row.get("attention_mask", [1] * len(row["input_ids"])) for row in rows], shape, 0)
        key = int(torch.randint(2**62, ()))
        masked = self._masker(np.where(real, ids, self._pad_id), np.arange(len(rows)), key)
        # In a row cut from running text, with no [CLS] or [SEP], a span at either end has no boundary to predict from.
        row, first, last = masked.spans.T
        bounded = np.pad(real, ((0, 0), (1, 1)))
        row, first, last = masked.spans[(bounded[row, first] != 0) & (bounded[row, last + 2] != 0)].T
        edges = np.zeros(shape, np.int8)
        edges[row, first], edges[row, last + 1] = 1, -1
        chosen = edges.cumsum(axis=1) > 0
        batch = {
            "input_ids": np.where(chosen, masked.input_ids, ids),
            "attention_mask": real,
            "labels": np.where(chosen, ids, _IGNORED_LABEL),
        }
        if all("token_type_ids" in row for row in rows):
            batch["token_type_ids"] = _padded([row["token_type_ids"] for row in rows], shape, 0)
        return {name: torch.from_numpy(values) for name, values in batch.items()}


def _padded(rows: Sequence[Any], shape: tuple[int, int], filler: int) -> NDArray[np.int64]:
    padded = np.full(shape, filler, np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded

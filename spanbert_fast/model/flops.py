"""The matrix-product FLOPs that a batch needs, after the savings. Padding and recomputation do not count."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.model.heads import SPAN_POSITION_SIZE, SPAN_POSITIONS
from spanbert_fast.model.spec import EncoderSpec

# Two FLOPs for each multiply-add, and two products backward for each one forward.
_FLOPS_FOR_A_MULTIPLY_ADD = 6


def training_flops(spec: EncoderSpec, arrays: Mapping[str, NDArray[np.int32]], sbo: bool = True) -> int:
    """Of pre-training, forward and backward, for the batch builder's arrays."""
    lengths, queries = (np.diff(arrays[name]).astype(np.int64) for name in ("sequence_offsets", "query_offsets"))
    targets, spans = int(arrays["span_offsets"][-1]), int(np.count_nonzero(np.diff(arrays["span_offsets"])))
    size = spec.hidden_size
    mlm = targets * spec.embedding_size * (size + spec.vocab_size)
    boundaries = mlm + size * (2 * spans * size + SPAN_POSITIONS * SPAN_POSITION_SIZE) if sbo else 0
    pointing = int(lengths.sum()) * size * 2 if "answers" in arrays else 0
    nsp = len(arrays.get("next_labels", ())) * size * (size + 2)
    heads = _FLOPS_FOR_A_MULTIPLY_ADD * (mlm + boundaries + nsp + pointing)
    return encoder_flops(spec, lengths, queries) + heads


def encoder_flops(spec: EncoderSpec, lengths: NDArray[np.int64], last_queries: NDArray[np.int64]) -> int:
    """Forward and backward, for sequences of these lengths whose last layer has so many queries."""
    size, tokens = spec.hidden_size, int(lengths.sum())
    for_each_query = size * (2 * size + (3 if spec.is_gated else 2) * spec.intermediate_size)

    def layer(queries: NDArray[np.int64], window: int | None) -> int:
        pairs = round(float(queries @ _keys_of_a_query(lengths, window)))
        return 2 * size**2 * tokens + for_each_query * int(queries.sum()) + 2 * size * pairs

    *windows, last_window = spec.windows or [None] * spec.layers
    earlier = sum(count * layer(lengths, window) for window, count in Counter(windows).items())
    projection = 0 if spec.embedding_size == size else tokens * spec.embedding_size * size
    return _FLOPS_FOR_A_MULTIPLY_ADD * (projection + earlier + layer(last_queries, last_window))


def _keys_of_a_query(lengths: NDArray[np.int64], window: int | None) -> NDArray[np.number]:
    """The mean in each sequence. Tokens near its ends see fewer than a whole window."""
    if window is None:
        return lengths
    reach = np.minimum(window, lengths - 1)
    return 2 * reach + 1 - reach * (reach + 1) / lengths.clip(min=1)

"""The matrix-product FLOPs that a batch needs, after the savings. Filler and recomputation do not count."""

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
    mlm = targets * (spec.hidden_size + spec.vocab_size)
    boundaries = mlm + 2 * spans * spec.hidden_size + SPAN_POSITIONS * SPAN_POSITION_SIZE if sbo else 0
    nsp = len(arrays.get("next_labels", ())) * (spec.hidden_size + 2)
    heads = _FLOPS_FOR_A_MULTIPLY_ADD * spec.hidden_size * (mlm + boundaries + nsp)
    return encoder_flops(spec, lengths, queries) + heads


def encoder_flops(spec: EncoderSpec, lengths: NDArray[np.int64], last_queries: NDArray[np.int64]) -> int:
    """Forward and backward, for sequences of these lengths whose last layer has so many queries."""
    size = spec.hidden_size

    def layer(queries: NDArray[np.int64]) -> int:
        for_each_query = 2 * size * (size + spec.intermediate_size)
        return int(2 * size**2 * lengths.sum() + for_each_query * queries.sum() + 2 * size * (queries @ lengths))

    return _FLOPS_FOR_A_MULTIPLY_ADD * ((spec.layers - 1) * layer(lengths) + layer(last_queries))

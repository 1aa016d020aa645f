"""The matrix-product FLOPs that a batch needs, after the savings. Filler and recomputation do not count."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from transformers import BertConfig

from spanbert_fast.model.heads import SPAN_POSITION_WIDTH, SPAN_POSITIONS


def training_flops(config: BertConfig, arrays: Mapping[str, NDArray[np.int32]], sbo: bool = True) -> int:
    """Forward and backward, for the batch builder's arrays."""
    lengths, reads = (np.diff(arrays[name]).astype(np.int64) for name in ("row_offsets", "read_offsets"))
    targets, spans = int(arrays["span_offsets"][-1]), np.count_nonzero(np.diff(arrays["span_offsets"]))
    width = config.hidden_size

    mlm = targets * (width + config.vocab_size)
    boundaries = mlm + 2 * int(spans) * width + SPAN_POSITIONS * SPAN_POSITION_WIDTH
    nsp = len(arrays.get("next_labels", ())) * (width + 2)
    return encoder_flops(config, lengths, reads) + 6 * width * (mlm + sbo * boundaries + nsp)


def encoder_flops(config: BertConfig, lengths: NDArray[np.int64], reads: NDArray[np.int64]) -> int:
    """Forward and backward, for rows of these lengths whose last layer has so many queries."""
    width = config.hidden_size

    def layer(queries: NDArray[np.int64]) -> int:
        for_each_query = 2 * width * (width + config.intermediate_size)
        return int(2 * width**2 * lengths.sum() + for_each_query * queries.sum() + 2 * width * (queries @ lengths))

    # Two FLOPs for each multiply-add, and two products backward for each one forward.
    return 6 * ((config.num_hidden_layers - 1) * layer(lengths) + layer(reads))

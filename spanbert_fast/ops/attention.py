"""Softmax attention over packed rows. T counts keys, Q queries, H heads and D a head's width."""

import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.ops.rows import Rows


def attention(projected: Tensor, rows: Rows, dropout: float, queries: tuple[Tensor, Rows] | None = None) -> Tensor:
    """Return [Q, H, D]. Filler queries get zeros.

    `projected` is [T, 3, H, D]: queries, keys and values. Where only some tokens ask, it is
    [T, 2, H, D], and `queries` holds their [Q, H, D] and their rows.
    """
    query_QHD, query_rows = queries or (None, rows)
    *own_queries, key, value = (part.transpose(1, 2) for part in rows.pad(projected).unbind(2))
    query = own_queries[0] if query_QHD is None else query_rows.pad(query_QHD).transpose(1, 2)
    # Padding around the call works with every back end, the V100's memory-efficient one included.
    mask = None if rows.are_full else rows.visible[:, None, None, :]
    output = F.scaled_dot_product_attention(query, key, value, mask, dropout_p=dropout)
    return query_rows.unpad(output.transpose(1, 2))

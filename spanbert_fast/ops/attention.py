"""Softmax attention over packed sequences. T counts keys, Q queries and H heads; D is a head's size."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.kernels.arguments import Dropout, Layout
from spanbert_fast.ops.backend import Backend, launchers
from spanbert_fast.ops.dropout import draw_dropout, probability_of
from spanbert_fast.ops.sequences import Sequences


def attention(
    projected: Tensor,
    sequences: Sequences,
    dropout: float | Dropout,
    backend: Backend,
    queries: tuple[Tensor, Sequences] | None = None,
) -> Tensor:
    """Return [Q, H, D]. Filler queries get zeros.

    `projected` is [T, 3, H, D]: queries, keys and values. Where only some tokens ask, it is
    [T, 2, H, D], and `queries` holds their [Q, H, D] and their sequences. Dropout's matrix is [H Q, H T].
    """
    query_QHD, query_sequences = queries or (None, sequences)
    if backend != "torch":
        return _Attention.apply(projected, query_QHD, sequences, query_sequences, dropout, backend)
    *projected_queries, key, value = (part.transpose(1, 2) for part in sequences.pad(projected).unbind(2))
    query = projected_queries[0] if query_QHD is None else query_sequences.pad(query_QHD).transpose(1, 2)
    # Padding around the call works with every back end, the V100's memory-efficient one included.
    mask = None if sequences.are_full else sequences.visible[:, None, None, :]
    output = F.scaled_dot_product_attention(query, key, value, mask, dropout_p=probability_of(dropout))
    return query_sequences.unpad(output.transpose(1, 2))


def _split(projected: Tensor, query: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    return projected[:, 0] if query is None else query, projected[:, -2], projected[:, -1]


class _Attention(torch.autograd.Function):
    """Takes the projections as one tensor, so that their gradients are written side by side with no copy."""

    @staticmethod
    def forward(
        ctx: Any,
        projected: Tensor,
        query: Tensor | None,
        sequences: Sequences,
        query_sequences: Sequences,
        dropout: float | Dropout,
        backend: Backend,
    ) -> Tensor:
        ctx.kernels = launchers("attention", backend)
        projected, query = projected.contiguous(), None if query is None else query.contiguous()
        q, k, v = _split(projected, query)
        ctx.dropout = draw_dropout(dropout, q.shape[1] * q.shape[0], k.shape[1] * k.shape[0], q.device)
        ctx.layout = Layout(query_sequences.offsets, sequences.offsets, query_sequences.longest, sequences.longest)
        out = q.new_empty(q.shape)
        lse = ctx.kernels.attention_forward(q, k, v, out, ctx.layout, ctx.dropout)
        ctx.save_for_backward(projected, query, out, lse)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        projected, query, out, lse = ctx.saved_tensors
        d_projected = torch.empty_like(projected)
        d_query = None if query is None else torch.empty_like(query)
        ctx.kernels.attention_backward(
            _split(projected, query),
            _split(d_projected, d_query),
            out,
            d_out.contiguous(),
            lse,
            ctx.layout,
            ctx.dropout,
        )
        return d_projected, d_query, None, None, None, None

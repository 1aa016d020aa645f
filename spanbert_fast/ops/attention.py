"""Softmax attention over packed sequences. T counts keys, Q queries and H heads; D is a head's size."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.kernels.arguments import Dropout, Layout
from spanbert_fast.ops.backend import Backend, launchers
from spanbert_fast.ops.dropout import draw_dropout, probability_of
from spanbert_fast.ops.efficient_attention import EfficientAttention
from spanbert_fast.ops.sequences import PaddedSequences, Sequences


def attention(
    projected: Tensor,
    sequences: Sequences,
    dropout: float | Dropout,
    backend: Backend,
    queries: tuple[Tensor, Sequences] | None = None,
) -> Tensor:
    """Return [Q, H, D]. Padding queries get zeros.

    `projected` is [T, 3, H, D]: queries, keys and values. Where only some tokens ask, it is
    [T, 2, H, D], and `queries` holds their [Q, H, D] and their sequences. Dropout's matrix is [H Q, H T].
    """
    query_QHD, query_sequences = queries or (None, sequences)
    if backend == "efficient":
        return EfficientAttention.apply(projected, query_QHD, sequences, query_sequences, probability_of(dropout))
    if backend != "torch":
        return _Attention.apply(projected, query_QHD, _layout(query_sequences, sequences), dropout, backend)
    mask = None if sequences.are_full else sequences.visible[:, None, None, :]
    return _padded(projected, sequences, queries, mask, probability_of(dropout))


def _padded(
    projected: Tensor,
    sequences: Sequences,
    queries: tuple[Tensor, Sequences] | None,
    mask: Tensor | None,
    dropout: float,
) -> Tensor:
    """Padding around the call works with every back end of PyTorch's."""
    query_QHD, query_sequences = queries or (None, sequences)
    *projected_queries, key, value = (part.transpose(1, 2) for part in sequences.pad(projected).unbind(2))
    query = projected_queries[0] if query_QHD is None else query_sequences.pad(query_QHD).transpose(1, 2)
    output = F.scaled_dot_product_attention(query, key, value, mask, dropout_p=dropout)
    return query_sequences.unpad(output.transpose(1, 2))


def local_attention(
    projected: Tensor,
    sequences: Sequences,
    window: int,
    dropout: float | Dropout,
    backend: Backend,
    queries: tuple[Tensor, Sequences] | None = None,
    query_tokens: Tensor | None = None,
) -> Tensor:
    """`attention` to the keys that are at most `window` tokens away, in time and memory linear in the length.

    With `queries`, `query_tokens` says which packed token each of them is. No token may be two queries.
    """
    query_QHD, query_sequences = queries or (None, sequences)
    if backend != "torch":
        query_tokens = None if query_tokens is None else query_tokens.int().contiguous()
        layout = _layout(query_sequences, sequences)._replace(window=window, query_tokens=query_tokens)
        return _Attention.apply(projected, query_QHD, layout, dropout, backend)
    if isinstance(sequences, PaddedSequences):  # An exported graph has one way for all lengths.
        keys = torch.arange(sequences.longest)
        asking = keys[None] if query_tokens is None else query_sequences.pad(query_tokens) % sequences.longest
        apart = (asking[:, None, :, None] - keys).abs()
        mask = ((apart <= window) & sequences.visible[:, None, None, :]) | (apart == 0)  # Padding must see something.
        return _padded(projected, sequences, queries, mask, probability_of(dropout))
    if sequences.longest <= window + 1:
        return attention(projected, sequences, dropout, backend, queries)
    if query_QHD is None:
        output = _banded(projected, sequences, window, probability_of(dropout))
    else:
        # Every token asks, most of them with zeros: only the device knows how many queries a block has.
        assert query_tokens is not None
        positions_Q = query_tokens.long().where(query_sequences.are_real, sequences.tokens)
        query = query_QHD.new_zeros(sequences.tokens + 1, *query_QHD.shape[1:]).index_copy(0, positions_Q, query_QHD)
        projected = torch.cat([query[:-1].unsqueeze(1), projected], 1)
        output = _banded(projected, sequences, window, probability_of(dropout)).index_select(0, query_tokens)
    return output.where(query_sequences.are_real.view(-1, 1, 1), 0) if query_sequences.padding else output


def _banded(projected: Tensor, sequences: Sequences, window: int, dropout: float) -> Tensor:
    """Cuts the packed tokens into blocks, each of which attends to itself and its two neighbours, through a mask."""
    tokens, block = sequences.tokens, max(16, window + -window % 16)
    padding = (block, block + -tokens % block)
    query, key, value = F.pad(projected, (0, 0, 0, 0, 0, 0, *padding)).unbind(1)
    query = query[block:-block].unflatten(0, (-1, block)).transpose(1, 2)
    key, value = (part.unfold(0, 3 * block, block).transpose(2, 3) for part in (key, value))

    # The padding and the padding count as two more sequences, so that every query sees at least itself.
    numbers = F.pad(sequences.slots // sequences.longest, padding, value=-1)
    in_same_sequence = numbers[block:-block].view(-1, block, 1) == numbers.unfold(0, 3 * block, block).unsqueeze(1)
    index = torch.arange(3 * block, device=projected.device)
    mask = in_same_sequence & ((index[block:-block].unsqueeze(1) - index).abs() <= window)
    output = F.scaled_dot_product_attention(query, key, value, mask.unsqueeze(1), dropout_p=dropout)
    return output.transpose(1, 2).flatten(0, 1)[:tokens]


def _layout(query_sequences: Sequences, sequences: Sequences) -> Layout:
    return Layout(query_sequences.offsets, sequences.offsets, query_sequences.longest, sequences.longest)


def _split(projected: Tensor, query: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    return projected[:, 0] if query is None else query, projected[:, -2], projected[:, -1]


class _Attention(torch.autograd.Function):
    """Takes the projections as one tensor, so that their gradients are written side by side with no copy."""

    @staticmethod
    def forward(
        ctx: Any, projected: Tensor, query: Tensor | None, layout: Layout, dropout: float | Dropout, backend: Backend
    ) -> Tensor:
        ctx.kernels, ctx.layout = launchers("attention", backend), layout
        projected, query = projected.contiguous(), None if query is None else query.contiguous()
        q, k, v = _split(projected, query)
        ctx.dropout = draw_dropout(dropout, q.shape[1] * q.shape[0], k.shape[1] * k.shape[0], q.device)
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
        return d_projected, d_query, None, None, None

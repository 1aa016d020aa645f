"""PyTorch's memory-efficient attention on packed sequences, for the GPUs on which Triton has no tensor cores.

That kernel takes padded [count, longest, heads, size] tensors. Full sequences already are such, so they go in and come
out as views, and their gradients are written side by side. Others take one gather each way.

The kernel can also take offsets and no padding, but under dropout its two passes would then draw different masks.
"""

from typing import Any

import torch
from torch import Tensor

from spanbert_fast.ops.backend import launchers
from spanbert_fast.ops.sequences import Sequences

HEAD_MULTIPLE = 8  # Of the head sizes that it takes.
_NOT_CAUSAL = 0
_aten = torch.ops.aten


class EfficientAttention(torch.autograd.Function):
    """Takes the arguments of `attention`. It is the kernel that `scaled_dot_product_attention` calls there."""

    @staticmethod
    def forward(
        ctx: Any, projected: Tensor, query: Tensor | None, sequences: Sequences, query_sequences: Sequences,
        dropout: float,
    ) -> Tensor:  # fmt: skip
        projected = _padded(projected, sequences)
        query = None if query is None else _padded(query, query_sequences)
        q, k, v = _split(projected, query)
        bias = None if sequences.are_full else sequences.key_bias(q.dtype).expand(-1, q.shape[2], q.shape[1], -1)
        out, lse, seed, offset, *_ = _aten._efficient_attention_forward(
            q, k, v, bias, None, None, None, None, dropout, _NOT_CAUSAL, any(ctx.needs_input_grad)
        )
        ctx.save_for_backward(projected, query, bias, out, lse, seed, offset)
        ctx.sequences, ctx.query_sequences, ctx.dropout = sequences, query_sequences, dropout
        return _packed(out, query_sequences)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        projected, query, bias, out, lse, seed, offset = ctx.saved_tensors
        sequences, (q, k, v) = ctx.sequences, _split(projected, query)
        d_q, d_k, d_v, _ = _aten._efficient_attention_backward(
            _padded(d_out, ctx.query_sequences), q, k, v, bias, out, None, None, q.shape[1], k.shape[1], lse,
            ctx.dropout, seed, offset, _NOT_CAUSAL, False, shared_storage_dqdkdv=query is None,
        )  # fmt: skip
        if query is None:  # The three are slices of one tensor, which is laid out as `projected` is.
            return _packed(d_q.as_strided(projected.shape, projected.stride()), sequences), None, None, None, None
        d_projected = projected.new_empty(sequences.tokens, *projected.shape[2:])
        for padded, packed in zip((d_k, d_v), d_projected.unbind(1), strict=True):
            _gather(padded.flatten(0, 1), sequences.slots, packed)
        return d_projected, _packed(d_q, ctx.query_sequences), None, None, None


def _split(projected: Tensor, query: Tensor | None) -> tuple[Tensor, ...]:
    return projected.unbind(2) if query is None else (query, *projected.unbind(2))


def _padded(packed: Tensor, sequences: Sequences) -> Tensor:
    grid = packed.contiguous() if sequences.are_full else _gather(packed, sequences.tokens_in_slots)
    return grid.unflatten(0, (sequences.count, sequences.longest))


def _packed(padded: Tensor, sequences: Sequences) -> Tensor:
    grid = padded.flatten(0, 1)
    return grid if sequences.are_full else _gather(grid, sequences.slots)


def _gather(source: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    out = source.new_empty(index.shape[0], *source.shape[1:]) if out is None else out
    launchers("gather", "triton").gather_rows(source.contiguous(), index, out)
    return out

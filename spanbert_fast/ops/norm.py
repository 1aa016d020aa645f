"""The encoder's LayerNorms with what is around them. T counts tokens, and D is the hidden size."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanbert_fast.kernels.arguments import Dropout, Normalised
from spanbert_fast.ops.backend import Backend, launchers
from spanbert_fast.ops.dropout import draw_dropout, probability_of
from spanbert_fast.ops.sums import gradients_of, index_for

# For tokens, positions and token types. With no type ids, every token is of type 0.
Tables = tuple[Tensor, Tensor, Tensor]
Ids = tuple[Tensor, Tensor, Tensor | None]


def residual_norm(
    x_TD: Tensor, bias_D: Tensor, residual_TD: Tensor, norm: nn.LayerNorm, dropout: float | Dropout, backend: Backend,
    sums: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """LayerNorm(residual + dropout(x + bias)). `sums` is the bias's, gain's and shift's place from `sum_later`."""
    if backend != "torch":
        return _ResidualNorm.apply(x_TD, bias_D, residual_TD, norm.weight, norm.bias, norm.eps, dropout, backend, sums)
    return norm(residual_TD + F.dropout(x_TD + bias_D, probability_of(dropout))).to(x_TD.dtype)


def embedding_norm(
    tables: Tables, ids: Ids, norm: nn.LayerNorm, dropout: float | Dropout, dtype: torch.dtype, backend: Backend,
    sparse: bool = False,
) -> Tensor:  # fmt: skip
    """dropout(LayerNorm(token + position + type)), as `dtype`. With `sparse`, the tokens' table's gradient is."""
    if backend != "torch":
        return _EmbeddingNorm.apply(*tables, norm.weight, norm.bias, ids, norm.eps, dropout, dtype, backend, sparse)
    types = tables[2][0] if ids[2] is None else F.embedding(ids[2], tables[2])
    x_TD = norm(F.embedding(ids[0], tables[0], sparse=sparse) + F.embedding(ids[1], tables[1]) + types)
    return F.dropout(x_TD, probability_of(dropout)).to(dtype)


def pre_norm(
    x_TD: Tensor, stream_TD: Tensor, norm: nn.LayerNorm, dropout: float | Dropout, backend: Backend,
    sums: Tensor | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """stream + dropout(x) in fp32, and its LayerNorm in x's type, with no shift. `sums` is the gain's place."""
    if backend != "torch":
        return _PreNorm.apply(x_TD, stream_TD, norm.weight, norm.eps, dropout, backend, sums)
    stream_TD = stream_TD + F.dropout(x_TD, probability_of(dropout))
    return stream_TD, plain_norm(stream_TD, norm).to(x_TD.dtype)


def plain_norm(x_TD: Tensor, norm: nn.LayerNorm) -> Tensor:
    """With no shift, and in the input's type even if the gain has fewer bits."""
    return F.layer_norm(x_TD, x_TD.shape[1:], norm.weight.to(x_TD.dtype), None, norm.eps)


def _start(
    ctx: Any, tokens: int, gain: Tensor, dtype: torch.dtype, dropout: float | Dropout, backend: Backend
) -> Normalised:
    """Allocate a forward pass's results, and keep what the backward pass needs."""
    ctx.kernels, ctx.dropout = launchers("norm", backend), draw_dropout(dropout, tokens, gain.shape[0], gain.device)
    out, normal = (gain.new_empty(tokens, gain.shape[0], dtype=dtype) for _ in range(2))
    factors = gain.new_empty(tokens, dtype=torch.float32)
    ctx.save_for_backward(normal, factors, gain)
    return Normalised(out, normal, factors)


def _finish(ctx: Any, d_out: Tensor, d_x: Tensor, d_residual: Tensor | None) -> Sequence[Any]:
    """Fill d_x and d_residual. Return d_x summed over tokens, and the gradients of the gain and the shift."""
    normal, factors, gain = ctx.saved_tensors
    sums = index_for(ctx, 3, gain)
    ctx.kernels.norm_backward(normal, factors, gain, d_out, d_x, d_residual, sums, ctx.dropout)
    return gradients_of(ctx, sums)


class _ResidualNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, bias: Tensor, residual: Tensor, gain: Tensor, shift: Tensor, eps: float,
        dropout: float | Dropout, backend: Backend, sums: Tensor | None,
    ) -> Tensor:  # fmt: skip
        ctx.sums = sums
        x, bias, residual, gain, shift = (tensor.contiguous() for tensor in (x, bias, residual, gain, shift))
        result = _start(ctx, x.shape[0], gain, x.dtype, dropout, backend)
        ctx.kernels.residual_norm_forward(x, bias, residual, gain, shift, result, eps, ctx.dropout)
        return result.out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        d_out = d_out.contiguous()
        d_x, d_residual = torch.empty_like(d_out), torch.empty_like(d_out)
        d_bias, d_gain, d_shift = _finish(ctx, d_out, d_x, d_residual)
        return d_x, d_bias, d_residual, d_gain, d_shift, None, None, None, None


class _PreNorm(torch.autograd.Function):
    """Keeps the normalised rows in x's type, and so not the fp32 stream."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, stream: Tensor, gain: Tensor, eps: float, dropout: float | Dropout, backend: Backend,
        sums: Tensor | None,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        ctx.sums = sums
        x, stream, gain = (tensor.contiguous() for tensor in (x, stream, gain))
        new_stream, result = torch.empty_like(stream), _start(ctx, x.shape[0], gain, x.dtype, dropout, backend)
        ctx.kernels.pre_norm_forward(x, stream, gain, new_stream, result, eps, ctx.dropout)
        ctx.set_materialize_grads(False)
        return new_stream, result.out

    @staticmethod
    def backward(ctx: Any, d_new_stream: Tensor | None, d_out: Tensor) -> tuple[Tensor | None, ...]:
        normal, factors, gain = ctx.saved_tensors
        if d_new_stream is None:  # Nothing reads the stream after the final norm.
            d_new_stream = torch.zeros_like(normal, dtype=torch.float32)
        d_out, d_new_stream = d_out.contiguous(), d_new_stream.contiguous()
        d_x, d_stream, sums = torch.empty_like(d_out), torch.empty_like(d_new_stream), index_for(ctx, 1, gain)
        ctx.kernels.pre_norm_backward(normal, factors, gain, d_out, d_new_stream, d_x, d_stream, sums, ctx.dropout)
        return d_x, d_stream, *gradients_of(ctx, sums), None, None, None, None


class _EmbeddingNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, tokens: Tensor, positions: Tensor, types: Tensor, gain: Tensor, shift: Tensor, ids: Ids, eps: float,
        dropout: float | Dropout, dtype: torch.dtype, backend: Backend, sparse: bool,
    ) -> Tensor:  # fmt: skip
        ctx.sparse = (sparse, False, False)
        *tables, gain, shift = (tensor.contiguous() for tensor in (tokens, positions, types, gain, shift))
        ctx.ids = tuple(None if index is None else index.int().contiguous() for index in ids)
        ctx.table_sizes, ctx.sums = [table.shape[0] for table in tables], None
        result = _start(ctx, ids[0].shape[0], gain, dtype, dropout, backend)
        ctx.kernels.embedding_norm_forward(tuple(tables), ctx.ids, gain, shift, result, eps, ctx.dropout)
        return result.out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        # In fp32: the norm multiplies the gradient of small embeddings by about 30, which fp16 may not hold.
        d_sum = d_out.new_empty(d_out.shape, dtype=torch.float32)
        total, d_gain, d_shift = _finish(ctx, d_out.contiguous(), d_sum, None)
        # PyTorch's scatter sorts the ids, so unlike atomics it is reproducible.
        d_tables = [
            F.pad(total[None], (0, 0, 0, size - 1))
            if index is None
            else torch.ops.aten.embedding_backward(d_sum, index, size, -1, False, sparse)
            for index, size, sparse in zip(ctx.ids, ctx.table_sizes, ctx.sparse, strict=True)
        ]
        return *d_tables, d_gain, d_shift, None, None, None, None, None, None

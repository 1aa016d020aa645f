"""The heads' work between their matmuls. R counts queries, S spans, M targets; D is the hidden size."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanbert_fast.kernels.arguments import Lookup
from spanbert_fast.ops.backend import Backend, launchers
from spanbert_fast.ops.matmul import matmul_fp32


@dataclass(frozen=True)
class Spans:
    """All int32. Padding spans hold no target, and padding targets must get no gradient."""

    left_queries: Tensor
    """[S]: the read just before each span."""
    right_queries: Tensor
    """[S]: the read just after it."""
    offsets: Tensor
    """[S + 1]: span s holds targets offsets[s] to offsets[s + 1]."""
    target_spans: Tensor
    """[M]: each target's span."""
    target_positions: Tensor
    """[M]: its place in that span, from 0."""


def gather_boundaries(states_RD: Tensor, spans: Spans, backend: Backend) -> Tensor:
    """Return [S, 2 D]: each span's left and right boundary states, side by side."""
    if backend != "torch":
        return _GatherBoundaries.apply(states_RD, spans, backend)
    return torch.cat([states_RD.index_select(0, side) for side in (spans.left_queries, spans.right_queries)], dim=1)


def gelu_norm(x_MD: Tensor, bias_D: Tensor, norm: nn.LayerNorm, backend: Backend) -> Tensor:
    """LayerNorm(GeLU(x + bias))."""
    if backend != "torch":
        return _GeluNorm.apply(x_MD, None, bias_D, norm.weight, norm.bias, norm.eps, None, backend)
    return norm(F.gelu(x_MD + bias_D)).to(x_MD.dtype)


def span_gelu_norm(
    span_SD: Tensor, table_PD: Tensor, spans: Spans, bias_D: Tensor, norm: nn.LayerNorm, backend: Backend
) -> Tensor:
    """`gelu_norm` of each target's span vector plus its position's embedding. Late positions share the last one."""
    if backend != "torch":
        return _GeluNorm.apply(span_SD, table_PD, bias_D, norm.weight, norm.bias, norm.eps, spans, backend)
    # In the bias's type, so that the backward pass adds an embedding's many gradients in fp32.
    position_MD = table_PD.to(bias_D.dtype).index_select(0, _table_indices(spans, table_PD))
    x_MD = span_SD.to(bias_D.dtype).index_select(0, spans.target_spans) + position_MD
    return gelu_norm(x_MD, bias_D, norm, backend).to(span_SD.dtype)


def _table_indices(spans: Spans, table_PD: Tensor) -> Tensor:
    return spans.target_positions.clamp(max=table_PD.shape[0] - 1)


class _GatherBoundaries(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states_RD: Tensor, spans: Spans, backend: Backend) -> Tensor:
        ctx.kernels = launchers("sbo_head", backend)
        ctx.sides, ctx.states = (spans.left_queries, spans.right_queries), states_RD.shape[0]
        return ctx.kernels.gather_boundaries(states_RD.contiguous(), *ctx.sides)

    @staticmethod
    def backward(ctx: Any, d_pairs: Tensor) -> tuple[Tensor, None, None]:
        return ctx.kernels.scatter_boundaries(d_pairs.contiguous(), *ctx.sides, ctx.states), None, None


class _GeluNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, table: Tensor | None, bias: Tensor, gain: Tensor, shift: Tensor, eps: float, spans: Spans,
        backend: Backend,
    ) -> Tensor:  # fmt: skip
        x, bias, gain, shift = (tensor.contiguous() for tensor in (x, bias, gain, shift))
        table = None if table is None else table.contiguous()
        ctx.save_for_backward(x, table, bias, gain)
        ctx.kernels, ctx.eps, ctx.spans = launchers("sbo_head", backend), eps, spans
        return ctx.kernels.gelu_norm_forward(x, _lookup(table, spans), bias, gain, shift, eps)

    @staticmethod
    def backward(ctx: Any, d_out_MD: Tensor) -> tuple[Tensor | None, ...]:
        x, table, bias, gain = ctx.saved_tensors
        kernels, spans = ctx.kernels, ctx.spans
        d_input_MD, *d_parameters = kernels.gelu_norm_backward(
            x, _lookup(table, spans), bias, gain, ctx.eps, d_out_MD.contiguous()
        )
        if table is None:
            return d_input_MD, None, *d_parameters, None, None, None
        # A few embeddings collect every target's gradient: a small product does that without contention.
        uses_PM = torch.arange(table.shape[0], device=table.device)[:, None] == _table_indices(spans, table)
        d_table = matmul_fp32(uses_PM.to(d_input_MD.dtype), d_input_MD)
        return kernels.sum_by_span(d_input_MD, spans.offsets), d_table, *d_parameters, None, None, None


def _lookup(table: Tensor | None, spans: Spans) -> Lookup | None:
    return None if table is None else Lookup(table, spans.target_spans, spans.target_positions)

"""The pair scorer's hidden layer, a chunk of pairs at a time. N counts pairs; G is a span's width and H the layer's."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.ops.dropout import draw_dropout
from spanbert_fast.ops.matmul import matmul_fp32
from spanbert_fast.ops.precision import compute_dtype

_VALUES_AT_ONCE = {"cpu": 2**22, "cuda": 2**26}


def pair_scores(
    spans_JG: Tensor, pairs_N2: Tensor, table_RH: Tensor, terms_N3: Tensor, weight_HG: Tensor, out_H: Tensor,
    dropout: float,
) -> Tensor:  # fmt: skip
    """[N]: out . dropout(relu(weight (one span * the other) + three rows of the table))."""
    dtype = compute_dtype(weight_HG)
    spans_JG, table_RH, weight_HG = spans_JG.to(dtype), table_RH.to(dtype), weight_HG.to(dtype).contiguous()
    return _PairScores.apply(spans_JG, pairs_N2, table_RH, terms_N3, weight_HG, out_H, dropout)


def _chunks(pairs: int, weight_HG: Tensor) -> Iterator[slice]:
    size = max(1, _VALUES_AT_ONCE[weight_HG.device.type] // max(weight_HG.shape))
    return (slice(first, first + size) for first in range(0, pairs, size))


class _PairScores(torch.autograd.Function):
    """Keeps only which units were active, a byte each, and recomputes no product.

    Given those, a unit's share of the score is `out` times something linear in the weight and the table. So the
    gradients of these two, taken before `out` is applied, also give the gradient of `out`.
    """

    @staticmethod
    def forward(
        ctx: Any, spans_JG: Tensor, pairs_N2: Tensor, table_RH: Tensor, terms_N3: Tensor, weight_HG: Tensor,
        out_H: Tensor, probability: float,
    ) -> Tensor:  # fmt: skip
        dropout = draw_dropout(probability, len(pairs_N2), len(out_H), out_H.device)
        scores_N, active = out_H.new_empty(len(pairs_N2)), []
        for chunk in _chunks(len(pairs_N2), weight_HG):
            one, other = (spans_JG.index_select(0, side) for side in pairs_N2[chunk].T)
            hidden = F.embedding_bag(terms_N3[chunk], table_RH, mode="sum").addmm_(one.mul_(other), weight_HG.T).relu_()
            if dropout.row_salts is not None and dropout.column_salts is not None:
                hidden *= dropout.row_salts[chunk, None] * dropout.column_salts >= dropout.threshold
            scores_N[chunk] = hidden @ out_H.to(hidden.dtype)
            if any(ctx.needs_input_grad):
                active.append(hidden.bool())
        ctx.keep_scale = dropout.keep_scale
        ctx.save_for_backward(spans_JG, pairs_N2, table_RH, terms_N3, weight_HG, out_H, *active)
        return scores_N * dropout.keep_scale

    @staticmethod
    def backward(ctx: Any, d_scores_N: Tensor) -> tuple[Tensor | None, ...]:
        spans_JG, pairs_N2, table_RH, terms_N3, weight_HG, out_H, *active = ctx.saved_tensors
        d_spans, d_table, d_weight = (out_H.new_zeros(tensor.shape) for tensor in (spans_JG, table_RH, weight_HG))
        through_HG = (weight_HG * out_H[:, None]).to(weight_HG.dtype)
        for chunk, is_active in zip(_chunks(len(pairs_N2), weight_HG), active, strict=True):
            d_hidden = is_active * (d_scores_N[chunk, None] * ctx.keep_scale)
            for term in terms_N3[chunk].T:
                d_table.index_add_(0, term, d_hidden)
            d_hidden, sides = d_hidden.to(weight_HG.dtype), pairs_N2[chunk].T
            one, other = (spans_JG.index_select(0, side) for side in sides)
            d_weight += matmul_fp32(d_hidden.T, one * other)
            d_product = matmul_fp32(d_hidden, through_HG)
            d_spans.index_add_(0, sides[0], d_product * other).index_add_(0, sides[1], d_product * one)
        d_out_H = (d_weight * weight_HG).sum(1) + (d_table * table_RH).sum(0)
        return d_spans, None, d_table * out_H, None, d_weight * out_H[:, None], d_out_H, None

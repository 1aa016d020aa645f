"""The feed-forward layer after its first matmul. T counts tokens; F and D are the intermediate and hidden sizes."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.kernels.arguments import Dropout
from spanbert_fast.ops.accumulation import weight_gradient
from spanbert_fast.ops.backend import Backend, launchers
from spanbert_fast.ops.dropout import draw_dropout, probability_of
from spanbert_fast.ops.int8 import int8_of
from spanbert_fast.ops.linear import linear
from spanbert_fast.ops.matmul import matmul
from spanbert_fast.ops.precision import values_in
from spanbert_fast.ops.sums import gradients_of, index_for


def gelu_linear(
    x_TF: Tensor, bias_F: Tensor, weight_DF: Tensor, backend: Backend, sums: Tensor | None = None
) -> Tensor:
    """GeLU(x + bias) times the weight's transpose. `sums` is the bias's place from `sum_later`."""
    if backend == "torch":
        return linear(F.gelu(x_TF + bias_F.to(x_TF.dtype)), weight_DF, None, "torch")
    if rounded := int8_of(weight_DF):
        return rounded.linear(x_TF, weight_DF, None, gelu_bias_I=bias_F)
    return _GeluLinear.apply(x_TF, bias_F, weight_DF, backend, sums)


def gated_gelu_linear(x: Tensor, weight_DF: Tensor, dropout: float | Dropout, backend: Backend) -> Tensor:
    """dropout(GeLU(input) * gate) times the weight's transpose. A row of x is F inputs and then their gates."""
    if backend == "torch":
        input_TF, gate_TF = x.chunk(2, 1)
        return linear(F.dropout(F.gelu(input_TF) * gate_TF, probability_of(dropout)), weight_DF, None, "torch")
    if rounded := int8_of(weight_DF):
        return rounded.linear(x, weight_DF, None, is_gated=True)
    return _GatedGeluLinear.apply(x, weight_DF, dropout, backend)


class _GeluLinear(torch.autograd.Function):
    """Includes the matmul so as not to keep its input, a quarter of a layer's activations.

    The backward kernel has the same erf in hand anyway, and writes that input again.
    """

    @staticmethod
    def forward(
        ctx: Any, x_TF: Tensor, bias_F: Tensor, weight_DF: Tensor, backend: Backend, sums: Tensor | None
    ) -> Tensor:
        ctx.kernels, ctx.sums, ctx.weight = launchers("gelu", backend), sums, weight_DF
        x_TF, bias_F, weight_DF = x_TF.contiguous(), bias_F.contiguous(), values_in(weight_DF, x_TF.dtype)
        ctx.save_for_backward(x_TF, bias_F, weight_DF)
        return matmul(ctx.kernels.gelu_forward(x_TF, bias_F), weight_DF.T)

    @staticmethod
    def backward(ctx: Any, d_out_TD: Tensor) -> tuple[Tensor | None, ...]:
        x_TF, bias_F, weight_DF = ctx.saved_tensors
        gradient_TF, sums = matmul(d_out_TD, weight_DF), index_for(ctx, 1, bias_F)
        activation_TF = ctx.kernels.gelu_backward(x_TF, bias_F, gradient_TF, sums)
        return gradient_TF, *gradients_of(ctx, sums), weight_gradient(ctx.weight, d_out_TD.T, activation_TF), None, None


class _GatedGeluLinear(torch.autograd.Function):
    """Includes the matmul for the same reason."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight_DF: Tensor, dropout: float | Dropout, backend: Backend) -> Tensor:
        ctx.weight = weight_DF
        x, weight_DF = x.contiguous(), values_in(weight_DF, x.dtype)
        rows, columns = x.shape[0], weight_DF.shape[1]
        ctx.kernels, ctx.dropout = launchers("gelu", backend), draw_dropout(dropout, rows, columns, x.device)
        ctx.save_for_backward(x, weight_DF)
        activation_TF = x.new_empty(rows, columns)
        ctx.kernels.gated_gelu(x, activation_TF, None, ctx.dropout)
        return matmul(activation_TF, weight_DF.T)

    @staticmethod
    def backward(ctx: Any, d_out_TD: Tensor) -> tuple[Tensor | None, ...]:
        x, weight_DF = ctx.saved_tensors
        buffer_TF, d_x = matmul(d_out_TD, weight_DF), torch.empty_like(x)
        ctx.kernels.gated_gelu(x, buffer_TF, d_x, ctx.dropout)  # The activation takes the place of its gradient.
        return d_x, weight_gradient(ctx.weight, d_out_TD.T, buffer_TF), None, None

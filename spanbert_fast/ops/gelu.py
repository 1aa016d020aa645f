"""The feed-forward layer after its first product. T counts tokens; F and D are the intermediate and hidden sizes."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.ops.backend import Backend, launchers
from spanbert_fast.ops.precision import values_in
from spanbert_fast.ops.products import matmul, matmul_fp32
from spanbert_fast.ops.sums import gradients_of, place_for


def gelu_linear(
    x_TF: Tensor, bias_F: Tensor, weight_DF: Tensor, backend: Backend, sums: Tensor | None = None
) -> Tensor:
    """GeLU(x + bias) times the weight's transpose. `sums` is the bias's place from `sum_later`."""
    if backend != "torch":
        return _GeluLinear.apply(x_TF, bias_F, weight_DF, backend, sums)
    return F.linear(F.gelu(x_TF + bias_F.to(x_TF.dtype)), weight_DF.to(x_TF.dtype))


class _GeluLinear(torch.autograd.Function):
    """Includes the product so as not to keep its input, a quarter of a layer's activations.

    The backward kernel has the same erf in hand anyway, and writes that input again.
    """

    @staticmethod
    def forward(
        ctx: Any, x_TF: Tensor, bias_F: Tensor, weight_DF: Tensor, backend: Backend, sums: Tensor | None
    ) -> Tensor:
        ctx.kernels, ctx.sums = launchers("gelu", backend), sums
        x_TF, bias_F, weight_DF = x_TF.contiguous(), bias_F.contiguous(), values_in(weight_DF, x_TF.dtype)
        ctx.save_for_backward(x_TF, bias_F, weight_DF)
        return matmul(ctx.kernels.gelu_forward(x_TF, bias_F), weight_DF.T)

    @staticmethod
    def backward(ctx: Any, d_out_TD: Tensor) -> tuple[Tensor | None, ...]:
        x_TF, bias_F, weight_DF = ctx.saved_tensors
        gradient_TF, sums = matmul(d_out_TD, weight_DF), place_for(ctx, 1, bias_F)
        activation_TF = ctx.kernels.gelu_backward(x_TF, bias_F, gradient_TF, sums)
        return gradient_TF, *gradients_of(ctx, sums), matmul_fp32(d_out_TD.T, activation_TF), None, None

"""The feed-forward layer after its first product. T counts tokens; F is the inner width and D the outer."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.ops.backend import Backend, launchers


def gelu_linear(x_TF: Tensor, bias_F: Tensor, weight_DF: Tensor, backend: Backend) -> Tensor:
    """GeLU(x + bias) times the weight's transpose."""
    if backend != "torch":
        return _GeluLinear.apply(x_TF, bias_F, weight_DF, backend)
    return F.linear(F.gelu(x_TF + bias_F.to(x_TF.dtype)), weight_DF.to(x_TF.dtype))


class _GeluLinear(torch.autograd.Function):
    """Includes the product so as not to keep its input, a quarter of a layer's activations.

    The backward kernel has the same erf in hand anyway, and writes that input again.
    """

    @staticmethod
    def forward(ctx: Any, x_TF: Tensor, bias_F: Tensor, weight_DF: Tensor, backend: Backend) -> Tensor:
        ctx.kernels = launchers("gelu", backend)
        x_TF, bias_F, weight_DF = x_TF.contiguous(), bias_F.contiguous(), weight_DF.to(x_TF.dtype)
        ctx.save_for_backward(x_TF, bias_F, weight_DF)
        return F.linear(ctx.kernels.gelu_forward(x_TF, bias_F), weight_DF)

    @staticmethod
    def backward(ctx: Any, d_out_TD: Tensor) -> tuple[Tensor | None, ...]:
        x_TF, bias_F, weight_DF = ctx.saved_tensors
        gradient_TF = d_out_TD @ weight_DF
        activation_TF, d_bias_F = ctx.kernels.gelu_backward(x_TF, bias_F, gradient_TF)
        return gradient_TF, d_bias_F, d_out_TD.T @ activation_TF, None

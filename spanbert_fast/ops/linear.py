"""Linear layers with no casts around them. T counts tokens, I input features and O output features."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.ops.accumulation import weight_gradient
from spanbert_fast.ops.backend import Backend
from spanbert_fast.ops.int8 import int8_of
from spanbert_fast.ops.matmul import add_matmul_, column_sums, matmul
from spanbert_fast.ops.precision import values_in


def linear(x_TI: Tensor, weight_OI: Tensor, bias_O: Tensor | None, backend: Backend) -> Tensor:
    """In the input's type. The weight's gradient is in fp32."""
    if rounded := int8_of(weight_OI):
        return rounded.linear(x_TI, weight_OI, bias_O)
    if backend != "torch":
        return _Linear.apply(x_TI, weight_OI, bias_O, False)
    return F.linear(x_TI, weight_OI.to(x_TI.dtype), None if bias_O is None else bias_O.to(x_TI.dtype))


def linear_and_residual(
    x_TI: Tensor, weight_OI: Tensor, bias_O: Tensor | None, backend: Backend
) -> tuple[Tensor, Tensor]:
    """`linear`, and the input again for the residual connection around it.

    The backward matmul adds to the residual's gradient in place, which saves a pass.
    """
    if backend != "torch" and not int8_of(weight_OI):
        return _Linear.apply(x_TI, weight_OI, bias_O, True)
    return linear(x_TI, weight_OI, bias_O, backend), x_TI


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x_TI: Tensor, weight_OI: Tensor, bias_O: Tensor | None, has_residual: bool
    ) -> Tensor | tuple[Tensor, Tensor]:
        ctx.weight, weight_OI = weight_OI, values_in(weight_OI, x_TI.dtype)
        ctx.save_for_backward(x_TI, weight_OI)
        out_TO = matmul(x_TI, weight_OI.T, None if bias_O is None else values_in(bias_O, x_TI.dtype))
        return (out_TO, x_TI) if has_residual else out_TO

    @staticmethod
    def backward(ctx: Any, d_out_TO: Tensor, d_residual_TI: Tensor | None = None) -> tuple[Tensor | None, ...]:
        x_TI, weight_OI = ctx.saved_tensors
        wants_weight, wants_bias = ctx.needs_input_grad[1:3]
        d_weight_OI = weight_gradient(ctx.weight, d_out_TO.T, x_TI) if wants_weight else None
        d_bias_O = column_sums(d_out_TO) if wants_bias else None
        if d_residual_TI is None:
            return matmul(d_out_TO, weight_OI), d_weight_OI, d_bias_O, None
        return add_matmul_(d_residual_TI.contiguous(), d_out_TO, weight_OI), d_weight_OI, d_bias_O, None

"""Projections with rotary positions (Su et al. 2021). T counts tokens, I input features and O output features.

Features i and i + S of a head are a pair, which turns by the token's angle i. S is half of a head's size.
"""

from typing import Any

import torch
from torch import Tensor

from spanbert_fast.kernels.arguments import Angles
from spanbert_fast.ops.accumulation import weight_gradient
from spanbert_fast.ops.backend import Backend, launchers
from spanbert_fast.ops.int8 import int8_of
from spanbert_fast.ops.linear import linear
from spanbert_fast.ops.matmul import matmul
from spanbert_fast.ops.precision import values_in


def speeds_of(base: float, head_size: int, device: torch.device) -> Tensor:
    """[S]: the angles of position 1."""
    return 1.0 / torch.pow(base, torch.arange(0, head_size, 2, dtype=torch.float32, device=device) / head_size)


def angles_at(positions_T: Tensor, base: float, head_size: int) -> Angles:
    """In fp32 and in Transformers' order: a late position's angle is rounded enough for the order to show."""
    angles_TS = positions_T.unsqueeze(1) * speeds_of(base, head_size, positions_T.device)
    return Angles(angles_TS.cos(), angles_TS.sin())


def rotary_linear(x_TI: Tensor, weight_OI: Tensor, angles: Angles, heads: int, backend: Backend) -> Tensor:
    """The input times the weight's transpose, with its first `heads` heads turned. The rest are values."""
    if backend != "torch" and (rounded := int8_of(weight_OI)):
        out_TO = rounded.linear(x_TI, weight_OI, None)
        launchers("rotary", backend).rotate_in_index(out_TO, angles, heads, 1.0)
        return out_TO
    if backend != "torch":
        return _RotaryLinear.apply(x_TI, weight_OI, angles, heads, backend)
    turned_size = 2 * heads * angles.cosines.shape[1]
    turned, rest = linear(x_TI, weight_OI, None, "torch").split([turned_size, weight_OI.shape[0] - turned_size], 1)
    first, second = turned.unflatten(1, (heads, 2, angles.cosines.shape[1])).unbind(2)
    cosine, sine = (part.unsqueeze(1) for part in angles)
    turned = torch.stack([first * cosine - second * sine, second * cosine + first * sine], 2)
    return torch.cat([turned.flatten(1).to(rest.dtype), rest], 1)


class _RotaryLinear(torch.autograd.Function):
    """Turns the matmul in place, and turns its gradient back in place, so nothing is copied or kept for it."""

    @staticmethod
    def forward(ctx: Any, x_TI: Tensor, weight_OI: Tensor, angles: Angles, heads: int, backend: Backend) -> Tensor:
        ctx.kernels, ctx.angles, ctx.heads = launchers("rotary", backend), angles, heads
        ctx.weight, weight_OI = weight_OI, values_in(weight_OI, x_TI.dtype)
        ctx.save_for_backward(x_TI, weight_OI)
        out_TO = matmul(x_TI, weight_OI.T)
        ctx.kernels.rotate_in_index(out_TO, angles, heads, 1.0)
        return out_TO

    @staticmethod
    def backward(ctx: Any, d_out_TO: Tensor) -> tuple[Tensor | None, ...]:
        x_TI, weight_OI = ctx.saved_tensors
        d_out_TO = d_out_TO.contiguous()
        ctx.kernels.rotate_in_index(d_out_TO, ctx.angles, ctx.heads, -1.0)
        d_weight_OI = weight_gradient(ctx.weight, d_out_TO.T, x_TI) if ctx.needs_input_grad[1] else None
        return matmul(d_out_TO, weight_OI), d_weight_OI, None, None, None

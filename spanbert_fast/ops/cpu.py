"""Launchers of the C++ kernels for fp32 and bf16 on the CPU. Each does what its namesake in `kernels` does.

Those for products in int8 have theirs in `int8`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# After torch, so that the extension finds PyTorch's OpenMP runtime already loaded.
from spanbert_fast import _cpu_ops
from spanbert_fast.kernels.arguments import (
    ADAM_BETAS,
    ADAM_EPS,
    AdamStep,
    AdamTensors,
    Angles,
    Dropout,
    Layout,
    Lookup,
    Normalised,
)

VOCABULARY_MULTIPLE = 1


def _call(kernel: Callable[..., None], *arguments: Any) -> None:
    kernel(*_as_arrays(arguments), torch.get_num_threads())


def _as_arrays(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_arrays, value))
    if not isinstance(value, Tensor):
        return value
    tensor = value.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()  # NumPy has no bf16.


def summing_programs(columns: int, device: torch.device) -> int:
    """The extension adds up its threads' sums itself."""
    return 1


def _reach(layout: Layout) -> tuple[Tensor, Tensor, int | None, Tensor | None]:
    return layout.query_offsets, layout.key_offsets, layout.window, layout.query_tokens


def attention_forward(q: Tensor, k: Tensor, v: Tensor, out: Tensor, layout: Layout, dropout: Dropout) -> Tensor:
    lse = q.new_empty(q.shape[1], q.shape[0], dtype=torch.float32)
    _call(_cpu_ops.attention, (q, k, v, out), lse, *_reach(layout), dropout)
    out[layout.query_offsets[-1] :] = 0
    return lse


def attention_backward(
    inputs: tuple[Tensor, ...], gradients: tuple[Tensor, ...], out: Tensor, d_out: Tensor, lse: Tensor,
    layout: Layout, dropout: Dropout,
) -> None:  # fmt: skip
    _call(_cpu_ops.attention, (*inputs, out, d_out, *gradients), lse, *_reach(layout), dropout)
    for gradient, offsets in zip(
        gradients, (layout.query_offsets, layout.key_offsets, layout.key_offsets), strict=True
    ):
        gradient[offsets[-1] :] = 0


def residual_norm_forward(
    x_TD: Tensor, bias: Tensor, residual_TD: Tensor, gain: Tensor, shift: Tensor, result: Normalised, eps: float,
    dropout: Dropout,
) -> None:  # fmt: skip
    _call(_cpu_ops.residual_norm_forward, x_TD, bias, residual_TD, gain, shift, *result, eps, dropout)


def embedding_norm_forward(
    tables: tuple[Tensor, ...], ids: tuple[Tensor, Tensor, Tensor | None], gain: Tensor, shift: Tensor,
    result: Normalised, eps: float, dropout: Dropout,
) -> None:  # fmt: skip
    _call(_cpu_ops.embedding_norm_forward, tables, ids, gain, shift, *result, eps, dropout)


def norm_backward(
    normal_TD: Tensor, factors_T: Tensor, gain: Tensor, d_out_TD: Tensor, d_x_TD: Tensor, d_residual_TD: Tensor | None,
    sums_P3D: Tensor, dropout: Dropout,
) -> None:  # fmt: skip
    _call(_cpu_ops.norm_backward, normal_TD, factors_T, gain, d_out_TD, d_x_TD, d_residual_TD, sums_P3D, dropout)


def pre_norm_forward(
    x_TD: Tensor, stream_TD: Tensor, gain: Tensor, new_stream_TD: Tensor, result: Normalised, eps: float,
    dropout: Dropout,
) -> None:  # fmt: skip
    _call(_cpu_ops.pre_norm_forward, x_TD, stream_TD, gain, new_stream_TD, *result, eps, dropout)


def pre_norm_backward(
    normal_TD: Tensor, factors_T: Tensor, gain: Tensor, d_out_TD: Tensor, d_new_stream_TD: Tensor, d_x_TD: Tensor,
    d_stream_TD: Tensor, sums_P1D: Tensor, dropout: Dropout,
) -> None:  # fmt: skip
    gradients = (d_out_TD, d_new_stream_TD, d_x_TD, d_stream_TD)
    _call(_cpu_ops.pre_norm_backward, normal_TD, factors_T, gain, *gradients, sums_P1D, dropout)


def rotate_in_index(x: Tensor, angles: Angles, heads: int, direction: float) -> None:
    _call(_cpu_ops.rotate, x, *angles, heads, direction)


def gated_gelu(x: Tensor, out: Tensor, d_x: Tensor | None, dropout: Dropout) -> None:
    _call(_cpu_ops.gated_gelu, x, out, d_x, dropout)


def gelu_forward(x: Tensor, bias: Tensor) -> Tensor:
    out = torch.empty_like(x)
    _call(_cpu_ops.gelu, x, bias, out, None, None)
    return out


def gelu_backward(x: Tensor, bias: Tensor, gradient: Tensor, sums_P1F: Tensor) -> Tensor:
    out = torch.empty_like(x)
    _call(_cpu_ops.gelu, x, bias, out, gradient, sums_P1F)
    return out


def quantise(
    x: Tensor, levels: int, gelu_bias_I: Tensor | None = None, is_gated: bool = False, short_sums: bool = False
) -> tuple[Tensor, Tensor]:
    """Of GeLU(x + bias) if there is a bias, and of GeLU(input) * gate if a row of x is inputs and then their gates."""
    out_TI = x.new_empty(len(x), x.shape[1] // (1 + is_gated), dtype=torch.uint8)
    steps_T = x.new_empty(len(x), dtype=torch.float32)
    _call(_cpu_ops.quantise, x.contiguous(), gelu_bias_I, is_gated, levels, short_sums, out_TI, steps_T)
    return out_TI, steps_T


def int8_panel(weight_OI: Tensor) -> int:
    """How many outputs `int8_matmul` wants together, or 0 if it cannot be used. Without OpenMP it has one thread."""
    panel, (outputs, inputs) = _cpu_ops.int8_panel(), weight_OI.shape
    fits = panel and outputs % panel == 0 and inputs % 16 == 0
    return panel if fits and (_cpu_ops.THREADED or torch.get_num_threads() == 1) else 0


def int8_matmul(
    x_TI: Tensor, steps_T: Tensor, panels: Tensor, steps_O: Tensor, bias_O: Tensor | None, dtype: torch.dtype
) -> Tensor:
    out_TO = x_TI.new_empty(len(x_TI), len(steps_O), dtype=dtype)
    _call(_cpu_ops.int8_matmul, x_TI, steps_T, panels, steps_O, bias_O, out_TO)
    return out_TO


def rescale(x_TO: Tensor, steps_T: Tensor, bias_O: Tensor | None) -> Tensor:
    _call(_cpu_ops.rescale, x_TO, steps_T, bias_O)
    return x_TO


def gather_boundaries(states_RD: Tensor, left_S: Tensor, right_S: Tensor) -> Tensor:
    return F.embedding(torch.stack([left_S, right_S], 1), states_RD).flatten(1)


def scatter_boundaries(d_pairs: Tensor, left_S: Tensor, right_S: Tensor, states: int) -> Tensor:
    """A state gets at most two terms, so even in bf16 its sum is rounded only once."""
    d_left, d_right = d_pairs.chunk(2, 1)
    return d_pairs.new_zeros(states, d_left.shape[1]).index_add_(0, left_S, d_left).index_add_(0, right_S, d_right)


def gelu_norm_forward(
    x: Tensor, lookup: Lookup | None, bias_D: Tensor, gain_D: Tensor, shift_D: Tensor, eps: float
) -> Tensor:
    out_MD = x.new_empty(x.shape[0] if lookup is None else lookup.sources.shape[0], x.shape[1])
    _call(_cpu_ops.gelu_norm, x, *(lookup or [None] * 3), bias_D, gain_D, shift_D, eps, out_MD, None, None)
    return out_MD


def gelu_norm_backward(
    x: Tensor, lookup: Lookup | None, bias_D: Tensor, gain_D: Tensor, eps: float, d_out_MD: Tensor
) -> tuple[Tensor, ...]:
    d_input_MD, sums = torch.empty_like(d_out_MD), gain_D.new_empty(3, x.shape[1])
    _call(_cpu_ops.gelu_norm, x, *(lookup or [None] * 3), bias_D, gain_D, None, eps, d_input_MD, d_out_MD, sums)
    return d_input_MD, *sums


def sum_by_span(x_MD: Tensor, offsets: Tensor) -> Tensor:
    targets = torch.arange(int(offsets[-1]), dtype=offsets.dtype)
    return F.embedding_bag(targets, x_MD, offsets[:-1], mode="sum")


def adamw(weights: Sequence[AdamTensors], step: AdamStep) -> None:
    if step.overflow:
        return
    mean_bias, square_bias = (1 - beta ** (int(step.applied) + 1) for beta in ADAM_BETAS)
    rates = (1 / float(step.divisor), *(1 - beta for beta in ADAM_BETAS))
    for weight, gradient, mean, square, copy, lr, weight_decay, live_rows in weights:
        values, rows = (gradient.values(), gradient.indices()[0].int()) if gradient.is_sparse else (gradient, None)
        scalars = (*rates, 1 - float(lr) * weight_decay, float(lr) / mean_bias, square_bias**-0.5, ADAM_EPS)
        _call(_cpu_ops.adamw, weight, values, mean, square, copy, rows, live_rows, scalars)


def cross_entropy_in_index(logits_KMV: Tensor, bias_KV: Tensor, labels_M: Tensor, gradient_factor: float) -> Tensor:
    losses_KM = logits_KMV.new_empty(logits_KMV.shape[:2], dtype=torch.float32)
    _call(_cpu_ops.cross_entropy, logits_KMV, bias_KV, labels_M, losses_KM, gradient_factor)
    return losses_KM

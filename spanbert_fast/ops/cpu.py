"""Launchers of the C++ kernels for fp32 on the CPU. Each does what its namesake in `kernels` does."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# After torch, so that the extension finds PyTorch's OpenMP runtime already loaded.
from spanbert_fast import _cpu_ops
from spanbert_fast.kernels.arguments import Dropout, Layout, Normalised

VOCABULARY_MULTIPLE = 1


def _call(kernel: Callable[..., Any], *arguments: Any) -> Any:
    return kernel(*_as_arrays(arguments), torch.get_num_threads())


def _as_arrays(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_arrays, value))
    return value.detach().numpy() if isinstance(value, Tensor) else value


def attention_forward(q: Tensor, k: Tensor, v: Tensor, out: Tensor, layout: Layout, dropout: Dropout) -> Tensor:
    lse = q.new_empty(q.shape[1], q.shape[0])
    _call(_cpu_ops.attention, (q, k, v, out), lse, layout.query_offsets, layout.key_offsets, dropout)
    return lse


def attention_backward(
    inputs: tuple[Tensor, ...], gradients: tuple[Tensor, ...], out: Tensor, d_out: Tensor, lse: Tensor,
    layout: Layout, dropout: Dropout,
) -> None:  # fmt: skip
    _call(_cpu_ops.attention, (*inputs, out, d_out, *gradients), lse, layout.query_offsets, layout.key_offsets, dropout)


def residual_norm_forward(
    x_TD: Tensor, bias: Tensor, residual_TD: Tensor, gain: Tensor, shift: Tensor, result: Normalised, eps: float,
    dropout: Dropout,
) -> None:  # fmt: skip
    _call(_cpu_ops.norm_forward, x_TD, bias, residual_TD, gain, shift, *result, eps, dropout)


def embedding_norm_forward(
    tables: tuple[Tensor, ...], ids: tuple[Tensor, Tensor, Tensor | None], gain: Tensor, shift: Tensor,
    result: Normalised, eps: float, dropout: Dropout,
) -> None:  # fmt: skip
    x_TD = F.embedding(ids[0], tables[0]).add_(F.embedding(ids[1], tables[1]))
    x_TD += tables[2][0] if ids[2] is None else F.embedding(ids[2], tables[2])
    _call(_cpu_ops.norm_forward, x_TD, None, None, gain, shift, *result, eps, dropout)


def norm_backward(
    normal_TD: Tensor, factors_T: Tensor, gain: Tensor, d_out_TD: Tensor, d_x_TD: Tensor, d_residual_TD: Tensor | None,
    dropout: Dropout,
) -> Tensor:  # fmt: skip
    sums = _call(_cpu_ops.norm_backward, normal_TD, factors_T, gain, d_out_TD, d_x_TD, d_residual_TD, dropout)
    return torch.from_numpy(sums).view(3, -1)


def gelu_forward(x: Tensor, bias: Tensor) -> Tensor:
    _call(_cpu_ops.gelu, x, bias, out := torch.empty_like(x), None)
    return out


def gelu_backward(x: Tensor, bias: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    d_bias = _call(_cpu_ops.gelu, x, bias, out := torch.empty_like(x), gradient)
    return out, torch.from_numpy(d_bias)


def cross_entropy_in_place(logits_KMV: Tensor, bias_KV: Tensor, labels_M: Tensor, gradient_factor: float) -> Tensor:
    losses_KM = logits_KMV.new_empty(logits_KMV.shape[:2])
    _call(_cpu_ops.cross_entropy, logits_KMV, bias_KV, labels_M, losses_KM, gradient_factor)
    return losses_KM

"""The vocabulary projection and its loss. K counts heads, M targets and V the vocabulary; D is the hidden size."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.ops.backend import Backend, launchers
from spanbert_fast.ops.matmul import matmul, matmul_fp32
from spanbert_fast.ops.precision import padded_values_in

NO_LABEL = -1
# Logit gradients lie in [-1, 1], and most are below fp16's smallest normal number. This fixed
# factor moves them to the top of its range.
_GRADIENT_FACTOR = 2.0**14


def linear_cross_entropy(
    hidden_KMD: Tensor, weight_VD: Tensor, bias_KV: Tensor, labels_M: Tensor, backend: Backend
) -> Tensor:
    """Return [K, M]: each head's loss on each target, and zero where the label is NO_LABEL."""
    if backend != "torch":
        return _LinearCrossEntropy.apply(hidden_KMD, weight_VD, bias_KV, labels_M, backend)
    logits_KMV = F.linear(hidden_KMD, weight_VD.to(hidden_KMD.dtype)) + bias_KV[:, None]
    labels = labels_M.long().repeat(hidden_KMD.shape[0])
    losses = F.cross_entropy(logits_KMV.flatten(0, 1), labels, ignore_index=NO_LABEL, reduction="none")
    return losses.view(hidden_KMD.shape[:2])


class _LinearCrossEntropy(torch.autograd.Function):
    """One buffer holds the logits and then their gradients, which are stored unnormalised.

    The loss scale and the target count arrive in the backward pass, and are applied in fp32.
    """

    @staticmethod
    def forward(
        ctx: Any, hidden_KMD: Tensor, weight_VD: Tensor, bias_KV: Tensor, labels_M: Tensor, backend: Backend
    ) -> Tensor:
        kernels = launchers("cross_entropy", backend)
        ctx.vocab_size = weight_VD.shape[0]
        padded_weight = padded_values_in(weight_VD, hidden_KMD.dtype, kernels.VOCABULARY_MULTIPLE)
        padding = padded_weight.shape[0] - ctx.vocab_size
        padded_bias = F.pad(bias_KV.float(), (0, padding), value=-torch.inf).contiguous()
        hidden_KMD = hidden_KMD.contiguous()
        buffer = matmul(hidden_KMD.flatten(0, 1), padded_weight.T)
        ctx.save_for_backward(hidden_KMD, padded_weight, buffer)
        logits_KMV = buffer.unflatten(0, hidden_KMD.shape[:2])
        return kernels.cross_entropy_in_index(logits_KMV, padded_bias, labels_M.contiguous(), _GRADIENT_FACTOR)

    @staticmethod
    def backward(ctx: Any, d_losses_KM: Tensor) -> tuple[Tensor | None, ...]:
        hidden_KMD, padded_weight, d_logits = ctx.saved_tensors
        weights_KM, dtype = d_losses_KM.float() / _GRADIENT_FACTOR, hidden_KMD.dtype
        d_hidden = _times(matmul_fp32(d_logits, padded_weight).view_as(hidden_KMD), weights_KM, dtype)
        # The other matmuls sum over targets, so the weights have to go inside. fp16 holds only their ratios.
        largest = F.pad(weights_KM.abs().flatten(), (0, 1), value=1e-30).amax()
        ratios_KM = weights_KM / largest
        if dtype == torch.float16:
            d_weight = matmul_fp32(d_logits.T, _times(hidden_KMD, ratios_KM, dtype).flatten(0, 1)).mul_(largest)
        else:
            d_weight = matmul_fp32(d_logits.T, _times(hidden_KMD, weights_KM, dtype).flatten(0, 1))
        d_bias = matmul_fp32(torch.block_diag(*ratios_KM).to(dtype), d_logits)
        # Autograd adds the embedding's other gradient in place, but not to a view.
        if d_weight.shape[0] > ctx.vocab_size:
            d_weight = d_weight[: ctx.vocab_size]
        return d_hidden, d_weight, d_bias[:, : ctx.vocab_size] * largest, None, None


def _times(x_KMD: Tensor, weights_KM: Tensor, dtype: torch.dtype) -> Tensor:
    """Multiplied in fp32, and rounded as it is stored."""
    return torch.mul(x_KMD, weights_KM[..., None], out=torch.empty_like(x_KMD, dtype=dtype))

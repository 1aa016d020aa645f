"""The vocabulary projection and its loss. K counts heads, M targets and V pieces; D is the width."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.ops.backend import Backend, launchers
from spanbert_fast.ops.precision import matmul_fp32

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
        ctx.pieces = pieces = weight_VD.shape[0]
        padding = -pieces % kernels.VOCABULARY_MULTIPLE
        if padding:  # Casting and padding are one copy.
            padded_weight = hidden_KMD.new_empty(pieces + padding, weight_VD.shape[1])
            padded_weight[:pieces].copy_(weight_VD)
            padded_weight[pieces:].zero_()
        else:
            padded_weight = weight_VD.to(hidden_KMD.dtype)
        padded_bias = F.pad(bias_KV.float(), (0, padding), value=-torch.inf).contiguous()
        hidden_KMD = hidden_KMD.contiguous()
        buffer = hidden_KMD @ padded_weight.T
        losses_KM = kernels.cross_entropy_in_place(buffer, padded_bias, labels_M.contiguous(), _GRADIENT_FACTOR)
        ctx.save_for_backward(hidden_KMD, padded_weight, buffer)
        return losses_KM

    @staticmethod
    def backward(ctx: Any, d_losses_KM: Tensor) -> tuple[Tensor | None, ...]:
        hidden_KMD, padded_weight, d_logits = ctx.saved_tensors
        d_logits, dtype = d_logits.flatten(0, 1), hidden_KMD.dtype
        weights_KM = d_losses_KM.float() / _GRADIENT_FACTOR
        d_hidden = matmul_fp32(d_logits, padded_weight).view_as(hidden_KMD) * weights_KM[..., None]
        # The other products sum over targets, so the weights have to go inside. Only their ratios do.
        largest = F.pad(weights_KM.abs().flatten(), (0, 1), value=1e-30).amax()
        ratios_KM = weights_KM / largest
        d_weight = matmul_fp32(d_logits.T, (hidden_KMD * ratios_KM[..., None]).to(dtype).flatten(0, 1))
        d_bias = matmul_fp32(torch.block_diag(*ratios_KM).to(dtype), d_logits)
        return d_hidden, d_weight[: ctx.pieces].mul_(largest), d_bias[:, : ctx.pieces] * largest, None, None

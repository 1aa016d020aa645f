"""The vocabulary projection and its loss. K counts heads, M targets, V pieces and D the width."""

import torch.nn.functional as F
from torch import Tensor

NO_LABEL = -1


def linear_cross_entropy(hidden_KMD: Tensor, weight_VD: Tensor, bias_KV: Tensor, labels_M: Tensor) -> Tensor:
    """Return [K, M]: each head's loss on each target, and zero where the label is NO_LABEL."""
    logits_KMV = F.linear(hidden_KMD, weight_VD.to(hidden_KMD.dtype)) + bias_KV[:, None]
    labels = labels_M.long().repeat(hidden_KMD.shape[0])
    losses = F.cross_entropy(logits_KMV.flatten(0, 1), labels, ignore_index=NO_LABEL, reduction="none")
    return losses.view(hidden_KMD.shape[:2])

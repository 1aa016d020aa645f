"""The floating-point type that the ops compute in."""

import torch
from torch import Tensor


def compute_dtype(weight: Tensor) -> torch.dtype:
    """Autocast's type where it is on, or else the weight's own."""
    device = weight.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype


def matmul_fp32(a: Tensor, b: Tensor) -> Tensor:
    """A product whose sums are never rounded to 16 bits, where they could overflow or vanish."""
    if a.is_cuda and a.dtype != torch.float32:
        return torch.mm(a, b, out_dtype=torch.float32)
    with torch.autocast(a.device.type, enabled=False):
        return a.float() @ b.float()

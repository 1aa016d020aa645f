"""The kernels' dropout mask, which they regenerate instead of storing.

Each row and each column of a matrix gets a random odd 32-bit "salt" from PyTorch's generator, on the device.
An element is kept if the wrapped product of its two salts reaches a threshold. Multiplying by an odd number
permutes the odd numbers, so the elements of any row, and of any column, are exactly independent. That costs
one multiplication for each element, where a counter-based generator costs dozens of instructions, and it does
not depend on how a kernel tiles or transposes the matrix.
"""

import torch
from torch import Tensor


def generator_of(device: torch.device) -> torch.Generator:
    """The generator behind all dropout on a device, ours and PyTorch's."""
    return torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator


def draw_salts(*shape: int, device: torch.device) -> Tensor:
    return torch.randint(-(2**31), 2**31 - 1, shape, dtype=torch.int32, device=device).bitwise_or_(1)


def threshold(probability: float) -> int:
    return min(round(probability * 2**32), 2**32 - 1) - 2**31


def keep_scale(probability: float) -> float:
    return 1 / (1 - probability) if probability < 1 else 1.0


def keep_factors(row_salts: Tensor, column_salts: Tensor, probability: float) -> Tensor:
    """What the kernels multiply by: [..., rows, columns], zero where an element is dropped."""
    kept = row_salts[..., :, None] * column_salts[..., None, :] >= threshold(probability)
    return kept.double() * keep_scale(probability)

"""The kernels' dropout mask, which they regenerate instead of storing.

Each row and each column of a matrix gets a random odd 32-bit "salt" from PyTorch's generator, on the device.
An element is kept if the wrapped product of its two salts reaches a threshold. Multiplying by an odd number
permutes the odd numbers, so the elements of any row, and of any column, are exactly independent. That costs
one multiplication for each element, where a counter-based generator costs dozens of instructions, and it does
not depend on how a kernel tiles or transposes the matrix.
"""

import torch
from torch import Tensor

from spanbert_fast.kernels.arguments import Dropout


def generator_of(device: torch.device) -> torch.Generator:
    """The generator behind all dropout on a device, ours and PyTorch's."""
    return torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator


def draw_dropout(probability: float, rows: int, columns: int, device: torch.device) -> Dropout:
    if not probability:
        return Dropout(None, None, 0, 1.0)
    # Each kind starts on a 64-byte line, so that Triton compiles for one alignment only.
    first_column = rows + -rows % 16
    salts = torch.randint(-(2**31), 2**31 - 1, (first_column + columns,), dtype=torch.int32, device=device)
    salts |= 1
    threshold = min(round(probability * 2**32), 2**32 - 1) - 2**31
    return Dropout(salts[:rows], salts[first_column:], threshold, 1 / (1 - probability) if probability < 1 else 0.0)


def keep_factors(dropout: Dropout, matrices: int = 1) -> Tensor:
    """What the kernels multiply by, zero where an element is dropped: [matrices, rows, columns], in float64."""
    assert dropout.row_salts is not None and dropout.column_salts is not None
    products = dropout.row_salts.view(matrices, -1, 1) * dropout.column_salts.view(matrices, 1, -1)
    return (products >= dropout.threshold).double() * dropout.keep_scale

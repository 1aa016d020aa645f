"""The kernels' dropout mask, which they regenerate instead of storing.

Each row and each column of a matrix gets a random odd 32-bit "salt" from PyTorch's generator, on the device.
An element is kept if the wrapped matmul of its two salts reaches a threshold. Multiplying by an odd number
permutes the odd numbers, so the elements of any row, and of any column, are exactly independent. That costs
one multiplication for each element, where a counter-based generator costs dozens of instructions, and it does
not depend on how a kernel tiles or transposes the matrix.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from spanbert_fast.kernels.arguments import Dropout
from spanbert_fast.ops.backend import PYTORCH_DROPOUT, Backend

_NO_DROPOUT = Dropout(None, None, 0, 1.0)


def generator_of(device: torch.device) -> torch.Generator:
    """The generator behind all dropout on a device, ours and PyTorch's."""
    return torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator


def draw_dropouts(matrices: Sequence[tuple[float, int, int]], device: torch.device) -> list[Dropout]:
    """A mask for each (probability, rows, columns), all from one draw."""
    sizes: list[int] = []
    for probability, rows, columns in matrices:
        if probability:
            # On a GPU all salts start on a 64-byte line, so that Triton compiles for one alignment only.
            sizes += [rows, -rows % 16, columns, -columns % 16 if device.type == "cuda" else 0]
    if not sizes:
        return [_NO_DROPOUT] * len(matrices)
    salts = torch.randint(-(2**31), 2**31 - 1, (sum(sizes),), dtype=torch.int32, device=device).bitwise_or_(1)
    parts = iter(salts.split(sizes)[::2])
    return [
        _mask(probability, next(parts), next(parts)) if probability else _NO_DROPOUT for probability, *_ in matrices
    ]


def dropouts_for(matrices: Sequence[tuple[Backend, float, int, int]], device: torch.device) -> list[float | Dropout]:
    """For each (back end, probability, rows, columns): a mask for a kernel of ours, or the probability for PyTorch."""
    masks = iter(draw_dropouts([matrix[1:] for matrix in matrices if matrix[0] not in PYTORCH_DROPOUT], device))
    return [probability if backend in PYTORCH_DROPOUT else next(masks) for backend, probability, *_ in matrices]


def _mask(probability: float, row_salts: Tensor, column_salts: Tensor) -> Dropout:
    threshold = min(round(probability * 2**32), 2**32 - 1) - 2**31
    return Dropout(row_salts, column_salts, threshold, 1 / (1 - probability) if probability < 1 else 0.0)


def draw_dropout(dropout: float | Dropout, rows: int, columns: int, device: torch.device) -> Dropout:
    """A mask for one matrix, unless it was drawn in advance."""
    return dropout if isinstance(dropout, Dropout) else draw_dropouts([(dropout, rows, columns)], device)[0]


def probability_of(dropout: float | Dropout) -> float:
    """For PyTorch's own dropout, which draws its own mask."""
    assert not isinstance(dropout, Dropout), "only the kernels take a mask that was drawn in advance"
    return dropout


def keep_factors(dropout: Dropout, matrices: int = 1) -> Tensor:
    """What the kernels multiply by, zero where an element is dropped: [matrices, rows, columns], in float64."""
    assert dropout.row_salts is not None and dropout.column_salts is not None
    products = dropout.row_salts.view(matrices, -1, 1) * dropout.column_salts.view(matrices, 1, -1)
    return (products >= dropout.threshold).double() * dropout.keep_scale

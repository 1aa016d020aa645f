"""Products in int8 on the CPU, by oneDNN, for prediction. T counts tokens, I input features and O output features.

Each token is rounded with a step of its own, and so is each output's row of weights. So no token disturbs another.
A few features may be hundreds of times as large as the rest, above all in ModernBERT, and would take all the levels.
So both sides first go through a Hadamard transform, which spreads each feature over 64 and leaves their matmul as it
was (Ashkboos et al. 2024, QuaRot). Nothing is calibrated on data.
"""

from collections.abc import Iterable
from functools import cache, reduce
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.ops.backend import launchers

_ATTRIBUTE = "_spanbert_fast_int8"
_BLOCK, _LEVELS, _ZERO = 64, 127, 128


@cache
def _hadamard() -> Tensor:
    return reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * 6) / _BLOCK**0.5


def quantise(x_TI: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """The mixed rows as uint8, at most `levels` steps from 128, and each row's step."""
    whole_TI, rest_TI = x_TI.float().tensor_split([x_TI.shape[1] // _BLOCK * _BLOCK], 1)
    with torch.autocast("cpu", enabled=False):
        mixed_TI = torch.cat([(whole_TI.reshape(-1, _BLOCK) @ _hadamard()).view_as(whole_TI), rest_TI], 1)
    steps_T = mixed_TI.abs().amax(1).clamp(min=1e-30) / levels
    return ((mixed_TI / steps_T[:, None]).round() + _ZERO).to(torch.uint8), steps_T


def rescale(x_TO: Tensor, steps_T: Tensor, bias_O: Tensor | None) -> Tensor:
    return (x_TO * steps_T[:, None] + (0 if bias_O is None else bias_O)).to(x_TO.dtype)


class _Packed(NamedTuple):
    """Weights in oneDNN's layout for this CPU."""

    values: Tensor
    steps_O: Tensor
    zeros_O: Tensor

    def times(self, x_TI: Tensor, dtype: torch.dtype) -> Tensor:
        """The input is unsigned: with a signed one, oneDNN takes a path that is a thousand times as slow."""
        return torch.ops.onednn.qlinear_pointwise(x_TI, 1.0, _ZERO, *self, None, 1.0, 0, dtype, "none", [], "")


def _packed(weight_OI: Tensor, steps_O: Tensor) -> _Packed:
    signed_OI = (weight_OI ^ _ZERO).view(torch.int8)
    return _Packed(torch.ops.onednn.qlinear_prepack(signed_OI, None), steps_O, torch.zeros_like(steps_O).long())


@cache
def weight_levels() -> int:
    """0 if this PyTorch has no such matmuls here.

    Without VNNI, a CPU adds two matmuls in 16 bits, which overflow unless the weights keep to 7.
    """
    largest = torch.full((16, _BLOCK), _ZERO + _LEVELS, dtype=torch.uint8)
    for levels in (_LEVELS, _LEVELS // 2):
        try:
            weights = _packed(torch.full_like(largest, _ZERO + levels), torch.ones(len(largest)))
            if (weights.times(largest, torch.float32) == _LEVELS * levels * _BLOCK).all():
                return levels
        except (AttributeError, RuntimeError):
            break
    return 0


class _Int8Weight:
    """Rounds and packs a weight's rows when they are first used. It is pickled without them, for any other CPU."""

    def __init__(self, is_fused: bool) -> None:
        self._is_fused = is_fused
        self._parts: dict[tuple[int, int], _Packed] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Int8Weight, (self._is_fused,)

    def linear(self, x_TI: Tensor, weight_OI: Tensor, bias_O: Tensor | None) -> Tensor:
        kernels = launchers("int8", "cpp") if self._is_fused else None
        before, after = (kernels.quantise, kernels.rescale) if kernels else (quantise, rescale)
        rows = (int(weight_OI.storage_offset()), len(weight_OI))
        if rows not in self._parts:
            self._parts[rows] = _packed(*before(weight_OI.detach(), weight_levels()))
        rounded_TI, steps_T = before(x_TI, _LEVELS)
        # oneDNN keeps a compiled matmul for each shape, so the tokens are rounded up to one of a few counts.
        tokens = len(x_TI)
        if padding := -tokens % max(8, 2 ** tokens.bit_length() // 16):
            rounded_TI = F.pad(rounded_TI, (0, 0, 0, padding))
        return after(self._parts[rows].times(rounded_TI, x_TI.dtype)[:tokens], steps_T, bias_O)


def use_int8(weights: Iterable[Tensor], is_fused: bool) -> None:
    """From now on the ops multiply by these in int8, with no gradients. They must not change any more."""
    for weight in weights:
        setattr(weight, _ATTRIBUTE, _Int8Weight(is_fused))


def int8_of(weight: Tensor) -> _Int8Weight | None:
    """Of a weight, or of some of its rows."""
    return getattr(weight if weight._base is None else weight._base, _ATTRIBUTE, None)

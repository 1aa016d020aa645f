"""Products in int8 on the CPU, for prediction. T counts tokens, I input features and O output features.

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
from spanbert_fast.runtime.precision import cpu_has_amx

_ATTRIBUTE = "_spanbert_fast_int8"
BLOCK, LEVELS, ZERO = 64, 127, 128
_AVX2_PANEL = 16


@cache
def hadamard(size: int = BLOCK) -> Tensor:
    doublings = [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * (size.bit_length() - 1)
    return reduce(torch.kron, doublings, torch.ones(1, 1)) / size**0.5


def quantise(x_TI: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """The mixed rows as uint8, at most `levels` steps from 128, and each row's step."""
    whole_TI, rest_TI = x_TI.float().tensor_split([x_TI.shape[1] // BLOCK * BLOCK], 1)
    with torch.autocast("cpu", enabled=False):
        mixed_TI = torch.cat([(whole_TI.reshape(-1, BLOCK) @ hadamard()).view_as(whole_TI), rest_TI], 1)
    steps_T = mixed_TI.abs().amax(1).clamp(min=1e-30) / levels
    return ((mixed_TI / steps_T[:, None]).round() + ZERO).to(torch.uint8), steps_T


def rescale(x_TO: Tensor, steps_T: Tensor, bias_O: Tensor | None) -> Tensor:
    return (x_TO * steps_T[:, None] + (0 if bias_O is None else bias_O)).to(x_TO.dtype)


class _Packed(NamedTuple):
    """Weights in oneDNN's layout for this CPU."""

    values: Tensor
    steps_O: Tensor
    zeros_O: Tensor

    def times(self, x_TI: Tensor, dtype: torch.dtype) -> Tensor:
        """The input is unsigned: with a signed one, oneDNN takes a path that is a thousand times as slow."""
        return torch.ops.onednn.qlinear_pointwise(x_TI, 1.0, ZERO, *self, None, 1.0, 0, dtype, "none", [], "")


def _signed(rounded: Tensor) -> Tensor:
    return (rounded ^ ZERO).view(torch.int8)


def _packed(weight_OI: Tensor, steps_O: Tensor) -> _Packed:
    return _Packed(
        torch.ops.onednn.qlinear_prepack(_signed(weight_OI), None), steps_O, torch.zeros_like(steps_O).long()
    )


@cache
def weight_levels() -> int:
    """0 if this PyTorch has no such matmuls here.

    Without VNNI, a CPU adds two matmuls in 16 bits, which overflow unless the weights keep to 7.
    """
    largest = torch.full((16, BLOCK), ZERO + LEVELS, dtype=torch.uint8)
    for levels in (LEVELS, LEVELS // 2):
        try:
            weights = _packed(torch.full_like(largest, ZERO + levels), torch.ones(len(largest)))
            if (weights.times(largest, torch.float32) == LEVELS * levels * BLOCK).all():
                return levels
        except (AttributeError, RuntimeError):
            break
    return 0


class _ByOneDnn:
    def __init__(self, weight_OI: Tensor, kernels: Any) -> None:
        self._weights = _packed(*(kernels.quantise if kernels else quantise)(weight_OI, weight_levels()))
        self._rescale = kernels.rescale if kernels else rescale

    def __call__(self, x_TI: Tensor, steps_T: Tensor, bias_O: Tensor | None, dtype: torch.dtype) -> Tensor:
        # oneDNN keeps a compiled matmul for each shape, so the tokens are rounded up to one of a few counts.
        tokens = len(x_TI)
        if padding := -tokens % max(8, 2 ** tokens.bit_length() // 16):
            x_TI = F.pad(x_TI, (0, 0, 0, padding))
        return self._rescale(self._weights.times(x_TI, dtype)[:tokens], steps_T, bias_O)


class _ByOurKernel:
    """It needs no padding and no pass to rescale. csrc/cpu_ops/int8_vnni.h and int8_avx2.h give the layouts."""

    def __init__(self, weight_OI: Tensor, kernels: Any) -> None:
        panel, self._kernels = kernels.int8_panel(weight_OI), kernels
        rounded_OI, self._steps_O = kernels.quantise(weight_OI, LEVELS, short_sums=panel == _AVX2_PANEL)
        signed_OI = _signed(rounded_OI)
        # The sums start at what makes up for the inputs' 128. In 16 bits that wraps around, and so does the sum.
        if panel == _AVX2_PANEL:
            quarters = signed_OI.view(len(signed_OI), 4, -1)
            in_pairs = quarters.sum(1, dtype=torch.int16)
            starts = (-ZERO * (in_pairs[:, ::2] + in_pairs[:, 1::2])).view(torch.int8)
            fours = torch.cat([starts[:, None], quarters], 1).view(torch.int32).transpose(1, 2).flatten(1)
        else:
            starts = -ZERO * signed_OI.sum(1, keepdim=True, dtype=torch.int32)
            fours = torch.cat([signed_OI.view(torch.int32), starts], 1)
        self._panels = fours.unflatten(0, (-1, panel)).transpose(1, 2).contiguous().view(torch.int8)

    def __call__(self, x_TI: Tensor, steps_T: Tensor, bias_O: Tensor | None, dtype: torch.dtype) -> Tensor:
        return self._kernels.int8_matmul(x_TI, steps_T, self._panels, self._steps_O, bias_O, dtype)


def _ours_is_faster(panel: int) -> bool:
    """oneDNN can use instructions that ours cannot: AMX, and the VNNI of CPUs that have no AVX-512."""
    return weight_levels() < LEVELS if panel == _AVX2_PANEL else panel > 0 and not cpu_has_amx()


class _Int8Weight:
    """Rounds and packs a weight's rows when they are first used. It is pickled without them, for any other CPU."""

    def __init__(self, is_fused: bool) -> None:
        self._is_fused = is_fused
        self._parts: dict[tuple[int, int], _ByOneDnn | _ByOurKernel] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Int8Weight, (self._is_fused,)

    def linear(self, x: Tensor, weight_OI: Tensor, bias_O: Tensor | None, **activation: Any) -> Tensor:
        """The fused `quantise` can first put x through an `activation`."""
        kernels = launchers("int8", "cpp") if self._is_fused else None
        rows = (int(weight_OI.storage_offset()), len(weight_OI))
        if rows not in self._parts:
            is_ours = kernels and _ours_is_faster(kernels.int8_panel(weight_OI))
            self._parts[rows] = (_ByOurKernel if is_ours else _ByOneDnn)(weight_OI.detach(), kernels)
        rounded_TI, steps_T = (kernels.quantise if kernels else quantise)(x, LEVELS, **activation)
        return self._parts[rows](rounded_TI, steps_T, bias_O, x.dtype)


def use_int8(weights: Iterable[Tensor], is_fused: bool) -> None:
    """From now on the ops multiply by these in int8, with no gradients. They must not change any more."""
    for weight in weights:
        setattr(weight, _ATTRIBUTE, _Int8Weight(is_fused))


def int8_of(weight: Tensor) -> _Int8Weight | None:
    """Of a weight, or of some of its rows."""
    return getattr(weight if weight._base is None else weight._base, _ATTRIBUTE, None)

"""The floating-point type that the ops compute in, and the weights in that type."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

_COPY, _PADDED_COPY = "_spanbert_fast_copy", "_spanbert_fast_padded_copy"
_ROW_MULTIPLE = 64


def compute_dtype(weight: Tensor) -> torch.dtype:
    """Autocast's type where it is on, or else the weight's own."""
    device = weight.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype


class WeightCopies:
    """16-bit copies of weights, which the fused ops then take in place of a cast at each use.

    The copies stay with the weights, so whoever changes those must write them too, or call `refresh`. Their addresses
    never change.
    """

    def __init__(self, weights: Iterable[Tensor], dtype: torch.dtype) -> None:
        self._weights = [weight for weight in weights if weight.dtype != dtype]
        self._copies = []
        for weight in self._weights:
            rows, *others = weight.shape
            padded = weight.new_zeros(rows + -rows % _ROW_MULTIPLE, *others, dtype=dtype)
            self._copies.append(padded[:rows])
            setattr(weight, _COPY, self._copies[-1])
            setattr(weight, _PADDED_COPY, padded)
        self.refresh()

    @torch.no_grad()
    def refresh(self) -> None:
        if self._weights:
            torch._foreach_copy_(self._copies, self._weights)


def copy_of(weight: Tensor) -> Tensor | None:
    return getattr(weight, _COPY, None)


def values_in(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """A weight, or a slice of one, in `dtype`. For use inside an autograd function, since no gradient flows back."""
    whole = weight if weight._base is None else weight._base
    copy = copy_of(whole)
    if copy is None or copy.dtype != dtype:
        return weight.to(dtype)
    if whole is weight:
        return copy
    return copy.as_strided(weight.shape, weight.stride(), weight.storage_offset() - whole.storage_offset())


def padded_values_in(weight: Tensor, dtype: torch.dtype, multiple: int) -> Tensor:
    """The same for a matrix, with rows of zeros up to a multiple."""
    padding = -weight.shape[0] % multiple
    padded = getattr(weight, _PADDED_COPY, None)
    if padded is not None and padded.dtype == dtype and padded.shape[0] == weight.shape[0] + padding:
        return padded
    values = values_in(weight, dtype)
    return F.pad(values, (0, 0, 0, padding)) if padding else values

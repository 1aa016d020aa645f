"""Adding up the gradients of many layers' biases and gains at once.

A backward kernel leaves each vector's gradient as P partial sums, one for each of its programs. An op that is given a
place for them leaves them there, and returns no gradient for those vectors. G counts such places, and each holds K
vectors of size D.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def sum_later(x: Tensor, groups: Sequence[Sequence[Tensor]], programs: int) -> tuple[Tensor, Sequence[Tensor]]:
    """Return `x` again, and a [P, K, D] place for each group of vectors.

    Each place must be filled by an op that depends on the returned `x`, whose backward pass then adds them all up.
    """
    sums_GPKD = x.new_empty(len(groups), programs, len(groups[0]), groups[0][0].shape[0], dtype=torch.float32)
    return _SumLater.apply(x, sums_GPKD, *(vector for group in groups for vector in group)), sums_GPKD.unbind()


def index_for(ctx: Any, count: int, vector: Tensor) -> Tensor:
    """In a backward pass: `ctx.sums`, or if that is None a new place for `count` such vectors."""
    if ctx.sums is not None:
        return ctx.sums
    columns = vector.shape[0]
    return vector.new_empty(ctx.kernels.summing_programs(columns, vector.device), count, columns, dtype=torch.float32)


def gradients_of(ctx: Any, sums_PKD: Tensor) -> Sequence[Tensor | None]:
    """What a backward pass returns for the vectors, once its kernel has filled their place."""
    return sums_PKD.sum(0).unbind() if ctx.sums is None else [None] * sums_PKD.shape[1]


class _SumLater(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, sums_GPKD: Tensor, *vectors: Tensor) -> Tensor:
        ctx.sums_GPKD = sums_GPKD
        return x

    @staticmethod
    def backward(ctx: Any, d_x: Tensor) -> tuple[Tensor | None, ...]:
        return d_x, None, *ctx.sums_GPKD.sum(1).flatten(0, 1).unbind()

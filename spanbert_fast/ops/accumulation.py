"""Adding a further micro-batch's gradients to a step's, with no op for each weight.

Autograd would add each gradient in a pass of its own. So before the backward pass, each weight's total is set aside,
and autograd merely takes what it is handed. A matmul that computes a weight's gradient adds it to that total as it
goes, and hands the total over. All the other totals are added afterwards, in one op.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from spanbert_fast.ops.matmul import add_matmul_fp32_, adds_in_product, matmul_fp32

_TOTAL = "_spanbert_fast_total"


def set_totals_aside(weights: Iterable[Tensor]) -> None:
    for weight in weights:
        if weight.grad is not None and not weight.grad.is_sparse:
            vars(weight)[_TOTAL], weight.grad = weight.grad, None


def weight_gradient(weight: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """In a backward pass: a times b in fp32, with the weight's total if the matmul can add to that."""
    if _TOTAL in vars(weight) and adds_in_product(a.device, a.dtype):
        return add_matmul_fp32_(vars(weight).pop(_TOTAL), a, b)
    return matmul_fp32(a, b)


def add_totals(weights: Iterable[Tensor], gradients: Iterable[Tensor | None]) -> None:
    """Add, to each weight's gradient, the total that no matmul has taken."""
    sums, totals = [], []
    for weight, gradient in zip(weights, gradients, strict=True):
        if (total := vars(weight).pop(_TOTAL, None)) is None:
            continue
        if gradient is None:  # This micro-batch did not use the weight.
            weight.grad = total
        else:
            sums.append(gradient)
            totals.append(total)
    if sums:
        torch._foreach_add_(sums, totals)


def clear_gradients(weights: Iterable[Tensor]) -> None:
    for weight in weights:
        weight.grad = None
        vars(weight).pop(_TOTAL, None)

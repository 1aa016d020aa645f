"""Turns logits into losses and their gradients in place. There is no `tl.dot`, so it serves every GPU."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from spanbert_fast.kernels.tiling import OPTIONS

VOCABULARY_MULTIPLE = 64  # The matmuls around this kernel want aligned rows for the tensor cores.


@triton.jit
def _load_logits(logits_ptr: tl.tensor, bias_ptr: tl.tensor, column: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    logits = tl.load(logits_ptr + column, column < COLUMNS, other=0.0).to(tl.float32)
    return logits + tl.load(bias_ptr + column, column < COLUMNS, other=-float("inf"), eviction_policy="evict_last")


@triton.jit(do_not_specialize=["targets"])
def _cross_entropy(
    logits_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    labels_ptr: tl.tensor,
    losses_ptr: tl.tensor,
    targets: tl.tensor,
    gradient_factor: tl.tensor,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    head = tl.program_id(1)
    row = head.to(tl.int64) * targets + tl.program_id(0)  # Rows times columns can pass 2**31.
    logits_ptr += row * COLUMNS
    bias_ptr += head * COLUMNS
    label = tl.load(labels_ptr + tl.program_id(0))
    right_logit = _load_logits(logits_ptr, bias_ptr, tl.maximum(label, 0), COLUMNS)

    highest, total = -float("inf"), 0.0
    for first in range(0, COLUMNS, BLOCK):
        logits = _load_logits(logits_ptr, bias_ptr, first + tl.arange(0, BLOCK), COLUMNS)
        new_highest = tl.maximum(highest, tl.max(logits))
        total = total * tl.exp(highest - new_highest) + tl.sum(tl.exp(logits - new_highest))
        highest = new_highest
    tl.store(losses_ptr + row, tl.where(label >= 0, highest - right_logit + tl.log(total), 0.0))

    tl.debug_barrier()  # Every thread has read the right logit before any overwrites it.
    factor = tl.where(label >= 0, gradient_factor, 0.0)
    share = factor / total
    for first in range(0, COLUMNS, BLOCK):
        column = first + tl.arange(0, BLOCK)
        gradient = tl.exp(_load_logits(logits_ptr, bias_ptr, column, COLUMNS) - highest) * share
        tl.store(logits_ptr + column, tl.where(column == label, gradient - factor, gradient), column < COLUMNS)


def cross_entropy_in_index(logits_KMV: Tensor, bias_KV: Tensor, labels_M: Tensor, gradient_factor: float) -> Tensor:
    """Return the [K, M] losses, and overwrite the logits with (softmax - one-hot) * gradient_factor.

    All tensors are contiguous, and the bias is fp32. A bias of -inf keeps a padded column out of the
    softmax. A row with a negative label gets no loss and no gradient.
    """
    heads, targets, columns = logits_KMV.shape
    losses_KM = logits_KMV.new_empty(heads, targets, dtype=torch.float32)
    # Few, wide programs: the rows in flight then fit in the L2 cache for the second pass.
    block = min(16384 // logits_KMV.element_size(), triton.next_power_of_2(columns))
    warps = max(1, block * logits_KMV.element_size() // 1024)
    _cross_entropy[(targets, heads)](
        logits_KMV, bias_KV, labels_M, losses_KM, targets, gradient_factor, columns, block,
        num_warps=warps, **OPTIONS,
    )  # fmt: skip
    return losses_KM

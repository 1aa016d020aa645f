"""AdamW on all weights in one launch, with their 16-bit copies. There is no `tl.dot`, so it serves every GPU.

A table on the device has a row of addresses for each weight, and each program updates one block of one weight.
"""

import math
import struct
from collections.abc import Sequence
from functools import lru_cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from spanbert_fast.kernels.arguments import ADAM_BETAS, ADAM_EPS, AdamStep, AdamTensors
from spanbert_fast.kernels.tiling import OPTIONS

_BLOCK, _WARPS = 1024, 8  # One 16-byte load of each tensor for each thread.
# A row: the addresses of the weight, gradient, mean, square, copy (or 0) and rate; the size; the decay's bits.
_COLUMNS = tl.constexpr(8)
_BETA_1, _BETA_2 = map(tl.constexpr, ADAM_BETAS)
_LOG_BETA_1, _LOG_BETA_2 = (tl.constexpr(math.log(beta)) for beta in ADAM_BETAS)
_EPS = tl.constexpr(ADAM_EPS)


@triton.jit
def _one_minus_exp(x: tl.tensor) -> tl.tensor:
    """For x <= 0. Near 0 the difference would lose most of its digits, so there this sums the series."""
    series = -x * (1 + x / 2 * (1 + x / 3 * (1 + x / 4 * (1 + x / 5 * (1 + x / 6)))))
    return tl.where(x > -0.25, series, 1 - tl.exp(x))


@triton.jit
def _pointer(address_ptr: tl.tensor, TYPE: tl.constexpr, IS_ALIGNED: tl.constexpr) -> tl.tensor:
    pointer = tl.load(address_ptr).to(tl.pointer_type(TYPE))
    if IS_ALIGNED:
        pointer = tl.multiple_of(pointer, 16)
    return pointer


@triton.jit
def _update_block(
    row_ptr: tl.tensor, index: tl.tensor, inside: tl.tensor, step: tl.tensor, divisor: tl.tensor,
    COPY_TYPE: tl.constexpr, IS_ALIGNED: tl.constexpr,
) -> None:  # fmt: skip
    weight_ptr = _pointer(row_ptr, tl.float32, IS_ALIGNED) + index
    gradient_ptr = _pointer(row_ptr + 1, tl.float32, IS_ALIGNED) + index
    mean_ptr = _pointer(row_ptr + 2, tl.float32, IS_ALIGNED) + index
    square_ptr = _pointer(row_ptr + 3, tl.float32, IS_ALIGNED) + index
    lr = tl.load(_pointer(row_ptr + 5, tl.float32, False))
    weight_decay = tl.load(row_ptr + 7).to(tl.int32).to(tl.float32, bitcast=True)

    gradient = tl.load(gradient_ptr, inside, other=0) / divisor
    mean = _BETA_1 * tl.load(mean_ptr, inside, other=0) + (1 - _BETA_1) * gradient
    square = _BETA_2 * tl.load(square_ptr, inside, other=0) + (1 - _BETA_2) * gradient * gradient
    spread = tl.sqrt(square / _one_minus_exp(step * _LOG_BETA_2)) + _EPS
    weight = tl.load(weight_ptr, inside, other=0)
    weight -= lr * weight_decay * weight
    weight -= lr / _one_minus_exp(step * _LOG_BETA_1) * mean / spread

    tl.store(weight_ptr, weight, inside)
    tl.store(mean_ptr, mean, inside)
    tl.store(square_ptr, square, inside)
    if tl.load(row_ptr + 4) != 0:
        tl.store(_pointer(row_ptr + 4, COPY_TYPE, IS_ALIGNED) + index, weight.to(COPY_TYPE), inside)


@triton.jit
def _adamw(
    table_ptr: tl.tensor, blocks_ptr: tl.tensor, applied_ptr: tl.tensor, divisor_ptr: tl.tensor,
    overflow_ptr: tl.tensor, COPY_TYPE: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    if tl.load(overflow_ptr) == 0:
        row_ptr = table_ptr + _COLUMNS * tl.load(blocks_ptr + 2 * tl.program_id(0))
        first = tl.load(blocks_ptr + 2 * tl.program_id(0) + 1).to(tl.int64) * BLOCK
        index, size = first + tl.arange(0, BLOCK), tl.load(row_ptr + 6)
        step, divisor = (tl.load(applied_ptr) + 1).to(tl.float32), tl.load(divisor_ptr)
        addresses = tl.load(row_ptr) | tl.load(row_ptr + 1) | tl.load(row_ptr + 2) | tl.load(row_ptr + 3)
        # Vector loads need whole blocks on 16-byte lines. A slice of one of DDP's buckets may start anywhere.
        if ((addresses | tl.load(row_ptr + 4)) % 16 == 0) & (first + BLOCK <= size):
            _update_block(row_ptr, index, tl.full([BLOCK], True, tl.int1), step, divisor, COPY_TYPE, True)
        else:
            _update_block(row_ptr, index, index < size, step, divisor, COPY_TYPE, False)


def adamw(weights: Sequence[AdamTensors], step: AdamStep) -> None:
    """All copies must be of one type."""
    device = step.applied.device
    table = _table(tuple(map(_row, weights)), device)
    blocks = _blocks(tuple(tensors.weight.numel() for tensors in weights), device)
    has_bf16 = any(tensors.copy is not None and tensors.copy.dtype == torch.bfloat16 for tensors in weights)
    copy_type = tl.bfloat16 if has_bf16 else tl.float16
    _adamw[(blocks.shape[0],)](table, blocks, *step, copy_type, _BLOCK, num_warps=_WARPS, **OPTIONS)


def address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def _row(tensors: AdamTensors) -> tuple[int, ...]:
    [decay_bits] = struct.unpack("i", struct.pack("f", tensors.weight_decay))
    return *map(address, tensors[:6]), tensors.weight.numel(), decay_bits


@lru_cache(8)
def _table(rows: tuple[tuple[int, ...], ...], device: torch.device) -> Tensor:
    """The allocator mostly gives the gradients the addresses that they had in the step before."""
    return _moved(torch.tensor(rows), device)


@lru_cache(8)
def _blocks(sizes: tuple[int, ...], device: torch.device) -> Tensor:
    """[blocks, 2]: each block's row of the table, and its number in that weight."""
    blocks = [(row, number) for row, size in enumerate(sizes) for number in range(triton.cdiv(size, _BLOCK))]
    return _moved(torch.tensor(blocks, dtype=torch.int32), device)


def _moved(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor

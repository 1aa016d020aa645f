"""Rotary positions, in place. There is no `tl.dot`, so it serves every GPU. Tensors are contiguous."""

import triton
import triton.language as tl
from torch import Tensor

from spanbert_fast.kernels.arguments import Angles
from spanbert_fast.kernels.elementwise import load_fp32
from spanbert_fast.kernels.tiling import OPTIONS

_BLOCK_PAIRS = 1024


@triton.jit(do_not_specialize=["rows"])
def _rotate(
    x_ptr: tl.tensor, cosines_ptr: tl.tensor, sines_ptr: tl.tensor, direction: tl.tensor, rows: tl.tensor,
    WIDTH: tl.constexpr, HEADS: tl.constexpr, HALF: tl.constexpr, BLOCK_HEADS: tl.constexpr, BLOCK_HALF: tl.constexpr,
) -> None:  # fmt: skip
    """A tile's rows count through the heads of all tokens, so that it is full for any number of heads."""
    head = tl.program_id(0) * BLOCK_HEADS + tl.arange(0, BLOCK_HEADS)[:, None]
    row, feature = (head // HEADS).to(tl.int64), tl.arange(0, BLOCK_HALF)[None, :]
    inside = (row < rows) & (feature < HALF)
    cosine = load_fp32(cosines_ptr + row * HALF + feature, inside)
    sine = load_fp32(sines_ptr + row * HALF + feature, inside) * direction
    first_ptr = x_ptr + row * WIDTH + head % HEADS * (2 * HALF) + feature
    first, second = load_fp32(first_ptr, inside), load_fp32(first_ptr + HALF, inside)
    tl.store(first_ptr, first * cosine - second * sine, inside)
    tl.store(first_ptr + HALF, second * cosine + first * sine, inside)


def rotate_in_index(x: Tensor, angles: Angles, heads: int, direction: float) -> None:
    """Turn the first `heads` heads of each row by its angles, or back if `direction` is -1."""
    (rows, width), half = x.shape, angles.cosines.shape[1]
    block_half = triton.next_power_of_2(half)
    block_heads = max(1, _BLOCK_PAIRS // block_half)
    _rotate[(triton.cdiv(rows * heads, block_heads),)](
        x, *angles, direction, rows, width, heads, half, block_heads, block_half, **OPTIONS
    )

"""Gathering rows, to pad packed sequences and to pack them again. There is no `tl.dot`, so it serves every GPU."""

import math

import triton
import triton.language as tl
from torch import Tensor

from spanbert_fast.kernels.tiling import OPTIONS

_BLOCK_ROWS, _BLOCK_WIDTH = 8, 256


@triton.jit(do_not_specialize=["rows", "source_rows"])
def _gather_rows(
    source_ptr: tl.tensor, index_ptr: tl.tensor, out_ptr: tl.tensor, rows: tl.tensor, source_rows: tl.tensor,
    WIDTH: tl.constexpr, OUT_STRIDE: tl.constexpr, BLOCK_ROWS: tl.constexpr, BLOCK_WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    column = tl.program_id(1) * BLOCK_WIDTH + tl.arange(0, BLOCK_WIDTH)[None, :]
    source_row = tl.load(index_ptr + row, row < rows, other=0)
    inside = (row < rows) & (column < WIDTH)
    values = tl.load(source_ptr + source_row * WIDTH + column, inside & (source_row < source_rows), other=0)
    tl.store(out_ptr + row * OUT_STRIDE + column, values, inside)


def gather_rows(source: Tensor, index: Tensor, out: Tensor) -> None:
    """out[i] = source[index[i]], or zeros for an index past the source. Only the rows of `out` may lie apart."""
    rows, width = out.shape[0], math.prod(out.shape[1:])
    grid = (triton.cdiv(rows, _BLOCK_ROWS), triton.cdiv(width, _BLOCK_WIDTH))
    _gather_rows[grid](
        source, index, out, rows, source.shape[0], width, out.stride(0), _BLOCK_ROWS, _BLOCK_WIDTH, **OPTIONS
    )

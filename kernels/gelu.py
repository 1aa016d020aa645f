"""GeLU, with a bias or with a gate. There is no `tl.dot`, so it serves every GPU.

Tensors are contiguous [T, F], and the bias [F]. With a gate, a row of x is F inputs and then their F gates.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from spanbert_fast.kernels.arguments import Dropout
from spanbert_fast.kernels.elementwise import drop, gelu, gelu_slope, load_fp32
from spanbert_fast.kernels.tiling import OPTIONS, multiprocessors

_BLOCK_ROWS, _BLOCK_WIDTH = 8, 256
_GATED_BLOCK_WIDTH = 128  # It divides base's 1,152.


@triton.jit(do_not_specialize=["rows"])
def _gelu_forward(
    x_ptr: tl.tensor, bias_ptr: tl.tensor, out_ptr: tl.tensor, rows: tl.tensor,
    WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr, BLOCK_WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    column = tl.program_id(1) * BLOCK_WIDTH + tl.arange(0, BLOCK_WIDTH)[None, :]
    index, inside = row * WIDTH + column, (row < rows) & (column < WIDTH)
    x = load_fp32(x_ptr + index, inside) + load_fp32(bias_ptr + column, column < WIDTH)
    tl.store(out_ptr + index, gelu(x), inside)


@triton.jit(do_not_specialize=["rows"])
def _gelu_backward(
    x_ptr: tl.tensor, bias_ptr: tl.tensor, out_ptr: tl.tensor, gradient_ptr: tl.tensor, sums_ptr: tl.tensor,
    rows: tl.tensor, WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr, BLOCK_WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    column = tl.program_id(1) * BLOCK_WIDTH + tl.arange(0, BLOCK_WIDTH)[None, :]
    bias = load_fp32(bias_ptr + column, column < WIDTH)
    d_bias = tl.zeros((BLOCK_ROWS, BLOCK_WIDTH), tl.float32)
    for first in range(tl.program_id(0) * BLOCK_ROWS, rows, tl.num_programs(0) * BLOCK_ROWS):
        row = first + tl.arange(0, BLOCK_ROWS)[:, None].to(tl.int64)
        index, inside = row * WIDTH + column, (row < rows) & (column < WIDTH)
        x = load_fp32(x_ptr + index, inside) + bias
        d_x = load_fp32(gradient_ptr + index, inside) * gelu_slope(x)
        tl.store(out_ptr + index, gelu(x), inside)
        tl.store(gradient_ptr + index, d_x, inside)
        d_bias += d_x
    tl.store(sums_ptr + tl.program_id(0) * WIDTH + column, tl.sum(d_bias, 0, keep_dims=True), column < WIDTH)


@triton.jit(do_not_specialize=["rows", "threshold"])
def _gated_gelu(
    x_ptr: tl.tensor, out_ptr: tl.tensor, d_x_ptr: tl.tensor, rows: tl.tensor,
    row_salts_ptr: tl.tensor, column_salts_ptr: tl.tensor, threshold: tl.tensor, keep_scale: tl.tensor,
    WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr, BLOCK_WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    column = tl.program_id(1) * BLOCK_WIDTH + tl.arange(0, BLOCK_WIDTH)[None, :]
    index, x_index, inside = row * WIDTH + column, row * (2 * WIDTH) + column, (row < rows) & (column < WIDTH)
    x, gate = load_fp32(x_ptr + x_index, inside), load_fp32(x_ptr + x_index + WIDTH, inside)
    activation = gelu(x)
    if d_x_ptr is not None:
        d_out = load_fp32(out_ptr + index, inside)
        d_out = drop(d_out, row, column, rows, row_salts_ptr, column_salts_ptr, threshold, keep_scale, WIDTH)
        tl.store(d_x_ptr + x_index, d_out * gate * gelu_slope(x), inside)
        tl.store(d_x_ptr + x_index + WIDTH, d_out * activation, inside)
    out = drop(activation * gate, row, column, rows, row_salts_ptr, column_salts_ptr, threshold, keep_scale, WIDTH)
    tl.store(out_ptr + index, out, inside)


def gelu_forward(x: Tensor, bias: Tensor) -> Tensor:
    (rows, width), out = x.shape, torch.empty_like(x)
    grid = (triton.cdiv(rows, _BLOCK_ROWS), triton.cdiv(width, _BLOCK_WIDTH))
    _gelu_forward[grid](x, bias, out, rows, width, _BLOCK_ROWS, _BLOCK_WIDTH, **OPTIONS)
    return out


def summing_programs(width: int, device: torch.device) -> int:
    """How many programs share each block of columns, for about twelve in all on each multiprocessor."""
    return triton.cdiv(12 * multiprocessors(device), max(4, triton.cdiv(width, _BLOCK_WIDTH)))


def rows_in_a_turn(width: int, device: torch.device) -> int:
    """With more rows than this, some of those programs go round their loop again."""
    return summing_programs(width, device) * _BLOCK_ROWS


def gelu_backward(x: Tensor, bias: Tensor, gradient: Tensor, sums_P1F: Tensor) -> Tensor:
    """Turn `gradient` from the output's into x's, in place, and return the output again.

    Each of P programs fills its part of `sums` with its share of the bias's gradient.
    """
    (rows, width), out = x.shape, torch.empty_like(x)
    _gelu_backward[(sums_P1F.shape[0], triton.cdiv(width, _BLOCK_WIDTH))](
        x, bias, out, gradient, sums_P1F, rows, width, _BLOCK_ROWS, _BLOCK_WIDTH, **OPTIONS,
        maxnreg=96,  # With no stated limit, the assembler spills a little for sm_100.
    )  # fmt: skip
    return out


def gated_gelu(x: Tensor, out: Tensor, d_x: Tensor | None, dropout: Dropout) -> None:
    """Fill `out` with dropout(GeLU(input) * gate). With `d_x`, `out` first holds its gradient, and d_x is filled."""
    rows, width = out.shape
    grid = (triton.cdiv(rows, _BLOCK_ROWS), triton.cdiv(width, _GATED_BLOCK_WIDTH))
    _gated_gelu[grid](x, out, d_x, rows, *dropout, width, _BLOCK_ROWS, _GATED_BLOCK_WIDTH, **OPTIONS)

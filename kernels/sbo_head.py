"""The span boundary head between its matmuls. There is no `tl.dot`, so it serves every GPU.

R counts states, S spans, M targets and P table rows; D is the width. All tensors are contiguous.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from spanbert_fast.kernels.arguments import Lookup
from spanbert_fast.kernels.elementwise import gelu, gelu_slope, load_fp32, normalise, normalise_backward, store_sums
from spanbert_fast.kernels.tiling import row_tile, summing_programs, tile_count


@triton.jit(do_not_specialize=["spans"])
def _move_boundaries(
    states_ptr: tl.tensor,
    pairs_ptr: tl.tensor,
    left_ptr: tl.tensor,
    right_ptr: tl.tensor,
    spans: tl.tensor,
    BACKWARD: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
) -> None:
    span = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    column = tl.arange(0, BLOCK_WIDTH)[None, :]
    inside = (span < spans) & (column < WIDTH)
    for side in tl.static_range(2):
        state = tl.load((right_ptr if side else left_ptr) + span, span < spans, other=0).to(tl.int64)
        state_ptr = states_ptr + state * WIDTH + column
        pair_ptr = pairs_ptr + (2 * span + side) * WIDTH + column
        if BACKWARD:
            # A token bounds at most two spans, and the sum of two terms does not depend on their order.
            tl.atomic_add(state_ptr, load_fp32(pair_ptr, inside), inside, sem="relaxed")
        else:
            tl.store(pair_ptr, tl.load(state_ptr, inside), inside)


def gather_boundaries(states_RD: Tensor, left_S: Tensor, right_S: Tensor) -> Tensor:
    spans, tile = left_S.shape[0], row_tile(states_RD.shape[1])
    pairs = states_RD.new_empty(spans, 2 * states_RD.shape[1])
    _move_boundaries[(tile_count(spans, tile),)](states_RD, pairs, left_S, right_S, spans, False, **tile)
    return pairs


def scatter_boundaries(d_pairs: Tensor, left_S: Tensor, right_S: Tensor, states: int) -> Tensor:
    spans, tile = left_S.shape[0], row_tile(d_pairs.shape[1] // 2)
    d_states_RD = d_pairs.new_zeros(states, d_pairs.shape[1] // 2, dtype=torch.float32)
    _move_boundaries[(tile_count(spans, tile),)](d_states_RD, d_pairs, left_S, right_S, spans, True, **tile)
    return d_states_RD


@triton.jit
def _load_input(
    x_ptr: tl.tensor,
    table_ptr: tl.tensor,
    sources_ptr: tl.tensor,
    positions_ptr: tl.tensor,
    row: tl.tensor,
    rows: tl.tensor,
    column: tl.tensor,
    TABLE_ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    inside = (row < rows) & (column < WIDTH)
    if TABLE_ROWS == 0:
        x = load_fp32(x_ptr + row * WIDTH + column, inside)
    else:
        source = tl.load(sources_ptr + row, row < rows, other=0).to(tl.int64)
        position = tl.minimum(tl.load(positions_ptr + row, row < rows, other=0), TABLE_ROWS - 1)
        x = load_fp32(x_ptr + source * WIDTH + column, inside)
        x += load_fp32(table_ptr + position * WIDTH + column, inside)
    return x


@triton.jit(do_not_specialize=["rows"])
def _gelu_norm_forward(
    x_ptr: tl.tensor,
    table_ptr: tl.tensor,
    sources_ptr: tl.tensor,
    positions_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    gain_ptr: tl.tensor,
    shift_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    eps: tl.tensor,
    TABLE_ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    column = tl.arange(0, BLOCK_WIDTH)[None, :]
    inside = (row < rows) & (column < WIDTH)
    x = _load_input(x_ptr, table_ptr, sources_ptr, positions_ptr, row, rows, column, TABLE_ROWS, WIDTH)
    normal, _ = normalise(gelu(x + load_fp32(bias_ptr + column, column < WIDTH)), inside, eps, WIDTH)
    out = normal * load_fp32(gain_ptr + column, column < WIDTH) + load_fp32(shift_ptr + column, column < WIDTH)
    tl.store(out_ptr + row * WIDTH + column, out, inside)


@triton.jit(do_not_specialize=["rows"])
def _gelu_norm_backward(
    x_ptr: tl.tensor,
    table_ptr: tl.tensor,
    sources_ptr: tl.tensor,
    positions_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    gain_ptr: tl.tensor,
    d_out_ptr: tl.tensor,
    d_x_ptr: tl.tensor,
    sums_ptr: tl.tensor,
    rows: tl.tensor,
    eps: tl.tensor,
    TABLE_ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
) -> None:
    column = tl.arange(0, BLOCK_WIDTH)[None, :]
    bias, gain = load_fp32(bias_ptr + column, column < WIDTH), load_fp32(gain_ptr + column, column < WIDTH)
    d_bias = tl.zeros((BLOCK_ROWS, BLOCK_WIDTH), tl.float32)
    d_gain, d_shift = tl.zeros_like(d_bias), tl.zeros_like(d_bias)
    for first in range(tl.program_id(0) * BLOCK_ROWS, rows, tl.num_programs(0) * BLOCK_ROWS):
        row = first + tl.arange(0, BLOCK_ROWS)[:, None].to(tl.int64)
        inside = (row < rows) & (column < WIDTH)
        x = bias + _load_input(x_ptr, table_ptr, sources_ptr, positions_ptr, row, rows, column, TABLE_ROWS, WIDTH)
        normal, factor = normalise(gelu(x), inside, eps, WIDTH)
        d_out = load_fp32(d_out_ptr + row * WIDTH + column, inside)
        d_x = normalise_backward(d_out * gain, normal, factor, WIDTH) * gelu_slope(x)
        tl.store(d_x_ptr + row * WIDTH + column, d_x, inside)
        d_bias += d_x
        d_gain += d_out * normal
        d_shift += d_out
    store_sums(sums_ptr, d_bias, d_gain, d_shift, column, WIDTH)


def gelu_norm_forward(
    x: Tensor, lookup: Lookup | None, bias_D: Tensor, gain_D: Tensor, shift_D: Tensor, eps: float
) -> Tensor:
    """LayerNorm(GeLU(input + bias)). The input is `x`, or with `lookup` a row of `x` plus a row of the table."""
    rows, table_rows = (x.shape[0], 0) if lookup is None else (lookup.sources.shape[0], lookup.table.shape[0])
    out_MD, tile = x.new_empty(rows, x.shape[1]), row_tile(x.shape[1])
    _gelu_norm_forward[(tile_count(rows, tile),)](
        x, *(lookup or [None] * 3), bias_D, gain_D, shift_D, out_MD, rows, eps, table_rows, **tile
    )
    return out_MD


def gelu_norm_backward(
    x: Tensor, lookup: Lookup | None, bias_D: Tensor, gain_D: Tensor, eps: float, d_out_MD: Tensor
) -> tuple[Tensor, ...]:
    """Return the gradients of the [M, D] input, the bias, the gain and the shift."""
    (rows, width), table_rows = d_out_MD.shape, 0 if lookup is None else lookup.table.shape[0]
    tile = row_tile(width)
    programs = summing_programs(width, x.device)
    d_input_MD, sums = torch.empty_like(d_out_MD), x.new_empty(programs, 3, width, dtype=torch.float32)
    _gelu_norm_backward[(programs,)](
        x, *(lookup or [None] * 3), bias_D, gain_D, d_out_MD, d_input_MD, sums, rows, eps, table_rows, **tile
    )
    return d_input_MD, *sums.sum(0)


@triton.jit
def _sum_by_span(
    x_ptr: tl.tensor,
    offsets_ptr: tl.tensor,
    out_ptr: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
) -> None:
    span = tl.program_id(0).to(tl.int64)
    column = tl.arange(0, BLOCK_WIDTH)[None, :]
    end = tl.load(offsets_ptr + span + 1)
    total = tl.zeros((BLOCK_ROWS, BLOCK_WIDTH), tl.float32)
    for first in range(tl.load(offsets_ptr + span), end, BLOCK_ROWS):
        row = first + tl.arange(0, BLOCK_ROWS)[:, None].to(tl.int64)
        total += load_fp32(x_ptr + row * WIDTH + column, (row < end) & (column < WIDTH))
    tl.store(out_ptr + span * WIDTH + column, tl.sum(total, 0, keep_dims=True), column < WIDTH)


def sum_by_span(x_MD: Tensor, offsets: Tensor) -> Tensor:
    out_SD = x_MD.new_empty(offsets.shape[0] - 1, x_MD.shape[1])
    _sum_by_span[(out_SD.shape[0],)](x_MD, offsets, out_SD, **row_tile(x_MD.shape[1]))
    return out_SD

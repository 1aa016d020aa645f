"""The encoder's LayerNorms, fused with what is around them. There is no `tl.dot`, so they serve every GPU.

T counts tokens, and D is the width. All tensors are contiguous. Dropout masks are regenerated, not stored.
"""

import triton
import triton.language as tl
from torch import Tensor

from spanbert_fast.kernels.arguments import Dropout, Normalised
from spanbert_fast.kernels.elementwise import drop, load_fp32, normalise, normalise_backward, store_sums
from spanbert_fast.kernels.tiling import row_tile, summing_programs, tile_count

__all__ = [
    "embedding_norm_forward",
    "norm_backward",
    "pre_norm_backward",
    "pre_norm_forward",
    "residual_norm_forward",
    "summing_programs",
]


@triton.jit
def _norm_and_save(
    x: tl.tensor, row: tl.tensor, column: tl.tensor, rows: tl.tensor, gain_ptr: tl.tensor, shift_ptr: tl.tensor,
    normal_ptr: tl.tensor, factors_ptr: tl.tensor, eps: tl.tensor, WIDTH: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    inside = (row < rows) & (column < WIDTH)
    normal, factor = normalise(x, inside, eps, WIDTH)
    tl.store(normal_ptr + row * WIDTH + column, normal, inside)
    tl.store(factors_ptr + row, factor, row < rows)
    out = normal * load_fp32(gain_ptr + column, column < WIDTH)
    if shift_ptr is not None:
        out += load_fp32(shift_ptr + column, column < WIDTH)
    return out


@triton.jit(do_not_specialize=["rows", "threshold"])
def _residual_norm_forward(
    x_ptr: tl.tensor, bias_ptr: tl.tensor, residual_ptr: tl.tensor, gain_ptr: tl.tensor, shift_ptr: tl.tensor,
    out_ptr: tl.tensor, normal_ptr: tl.tensor, factors_ptr: tl.tensor, rows: tl.tensor, eps: tl.tensor,
    row_salts_ptr: tl.tensor, column_salts_ptr: tl.tensor, threshold: tl.tensor, keep_scale: tl.tensor,
    WIDTH: tl.constexpr, BLOCK_WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    column = tl.arange(0, BLOCK_WIDTH)[None, :]
    index, inside = row * WIDTH + column, (row < rows) & (column < WIDTH)
    x = load_fp32(x_ptr + index, inside) + load_fp32(bias_ptr + column, column < WIDTH)
    x = drop(x, row, column, rows, row_salts_ptr, column_salts_ptr, threshold, keep_scale, WIDTH)
    x += load_fp32(residual_ptr + index, inside)
    out = _norm_and_save(x, row, column, rows, gain_ptr, shift_ptr, normal_ptr, factors_ptr, eps, WIDTH)
    tl.store(out_ptr + index, out, inside)


@triton.jit(do_not_specialize=["rows", "threshold"])
def _embedding_norm_forward(
    tokens_ptr: tl.tensor, positions_ptr: tl.tensor, types_ptr: tl.tensor, token_ids_ptr: tl.tensor,
    position_ids_ptr: tl.tensor, type_ids_ptr: tl.tensor, gain_ptr: tl.tensor, shift_ptr: tl.tensor,
    out_ptr: tl.tensor, normal_ptr: tl.tensor, factors_ptr: tl.tensor, rows: tl.tensor, eps: tl.tensor,
    row_salts_ptr: tl.tensor, column_salts_ptr: tl.tensor, threshold: tl.tensor, keep_scale: tl.tensor,
    WIDTH: tl.constexpr, BLOCK_WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    column = tl.arange(0, BLOCK_WIDTH)[None, :]
    inside = (row < rows) & (column < WIDTH)
    token = tl.load(token_ids_ptr + row, row < rows, other=0).to(tl.int64)
    position = tl.load(position_ids_ptr + row, row < rows, other=0)
    x = load_fp32(tokens_ptr + token * WIDTH + column, inside)
    x += load_fp32(positions_ptr + position * WIDTH + column, inside)
    if type_ids_ptr is None:
        x += load_fp32(types_ptr + column, column < WIDTH)
    else:
        x += load_fp32(types_ptr + tl.load(type_ids_ptr + row, row < rows, other=0) * WIDTH + column, inside)
    out = _norm_and_save(x, row, column, rows, gain_ptr, shift_ptr, normal_ptr, factors_ptr, eps, WIDTH)
    out = drop(out, row, column, rows, row_salts_ptr, column_salts_ptr, threshold, keep_scale, WIDTH)
    tl.store(out_ptr + row * WIDTH + column, out, inside)


@triton.jit(do_not_specialize=["rows", "threshold"])
def _norm_backward(
    normal_ptr: tl.tensor, factors_ptr: tl.tensor, gain_ptr: tl.tensor, d_out_ptr: tl.tensor, d_x_ptr: tl.tensor,
    d_residual_ptr: tl.tensor, sums_ptr: tl.tensor, rows: tl.tensor,
    row_salts_ptr: tl.tensor, column_salts_ptr: tl.tensor, threshold: tl.tensor, keep_scale: tl.tensor,
    WIDTH: tl.constexpr, BLOCK_WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """With a residual, dropout came before the norm; in the embeddings it came after."""
    column = tl.arange(0, BLOCK_WIDTH)[None, :]
    gain = load_fp32(gain_ptr + column, column < WIDTH)
    d_bias = tl.zeros((BLOCK_ROWS, BLOCK_WIDTH), tl.float32)
    d_gain, d_shift = tl.zeros_like(d_bias), tl.zeros_like(d_bias)
    for first in range(tl.program_id(0) * BLOCK_ROWS, rows, tl.num_programs(0) * BLOCK_ROWS):
        row = first + tl.arange(0, BLOCK_ROWS)[:, None].to(tl.int64)
        index, inside = row * WIDTH + column, (row < rows) & (column < WIDTH)
        d_out, normal = load_fp32(d_out_ptr + index, inside), load_fp32(normal_ptr + index, inside)
        if d_residual_ptr is None:
            d_out = drop(d_out, row, column, rows, row_salts_ptr, column_salts_ptr, threshold, keep_scale, WIDTH)
        d_x = normalise_backward(d_out * gain, normal, load_fp32(factors_ptr + row, row < rows), WIDTH)
        if d_residual_ptr is not None:
            tl.store(d_residual_ptr + index, d_x, inside)
            d_x = drop(d_x, row, column, rows, row_salts_ptr, column_salts_ptr, threshold, keep_scale, WIDTH)
        tl.store(d_x_ptr + index, d_x, inside)
        d_bias += d_x
        d_gain += d_out * normal
        d_shift += d_out
    store_sums(sums_ptr, d_bias, d_gain, d_shift, column, WIDTH)


@triton.jit(do_not_specialize=["rows", "threshold"])
def _pre_norm_forward(
    x_ptr: tl.tensor, stream_ptr: tl.tensor, gain_ptr: tl.tensor, new_stream_ptr: tl.tensor, out_ptr: tl.tensor,
    normal_ptr: tl.tensor, factors_ptr: tl.tensor, rows: tl.tensor, eps: tl.tensor,
    row_salts_ptr: tl.tensor, column_salts_ptr: tl.tensor, threshold: tl.tensor, keep_scale: tl.tensor,
    WIDTH: tl.constexpr, BLOCK_WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    column = tl.arange(0, BLOCK_WIDTH)[None, :]
    index, inside = row * WIDTH + column, (row < rows) & (column < WIDTH)
    x = load_fp32(x_ptr + index, inside)
    x = drop(x, row, column, rows, row_salts_ptr, column_salts_ptr, threshold, keep_scale, WIDTH)
    x += load_fp32(stream_ptr + index, inside)
    tl.store(new_stream_ptr + index, x, inside)
    out = _norm_and_save(x, row, column, rows, gain_ptr, None, normal_ptr, factors_ptr, eps, WIDTH)
    tl.store(out_ptr + index, out, inside)


@triton.jit(do_not_specialize=["rows", "threshold"])
def _pre_norm_backward(
    normal_ptr: tl.tensor, factors_ptr: tl.tensor, gain_ptr: tl.tensor, d_out_ptr: tl.tensor,
    d_new_stream_ptr: tl.tensor, d_x_ptr: tl.tensor, d_stream_ptr: tl.tensor, sums_ptr: tl.tensor, rows: tl.tensor,
    row_salts_ptr: tl.tensor, column_salts_ptr: tl.tensor, threshold: tl.tensor, keep_scale: tl.tensor,
    WIDTH: tl.constexpr, BLOCK_WIDTH: tl.constexpr, BLOCK_ROWS: tl.constexpr,
) -> None:  # fmt: skip
    column = tl.arange(0, BLOCK_WIDTH)[None, :]
    gain = load_fp32(gain_ptr + column, column < WIDTH)
    d_gain = tl.zeros((BLOCK_ROWS, BLOCK_WIDTH), tl.float32)
    for first in range(tl.program_id(0) * BLOCK_ROWS, rows, tl.num_programs(0) * BLOCK_ROWS):
        row = first + tl.arange(0, BLOCK_ROWS)[:, None].to(tl.int64)
        index, inside = row * WIDTH + column, (row < rows) & (column < WIDTH)
        d_out, normal = load_fp32(d_out_ptr + index, inside), load_fp32(normal_ptr + index, inside)
        d_x = normalise_backward(d_out * gain, normal, load_fp32(factors_ptr + row, row < rows), WIDTH)
        d_x += load_fp32(d_new_stream_ptr + index, inside)
        tl.store(d_stream_ptr + index, d_x, inside)
        d_x = drop(d_x, row, column, rows, row_salts_ptr, column_salts_ptr, threshold, keep_scale, WIDTH)
        tl.store(d_x_ptr + index, d_x, inside)
        d_gain += d_out * normal
    tl.store(sums_ptr + tl.program_id(0) * WIDTH + column, tl.sum(d_gain, 0, keep_dims=True), column < WIDTH)


def residual_norm_forward(
    x_TD: Tensor, bias: Tensor, residual_TD: Tensor, gain: Tensor, shift: Tensor, result: Normalised, eps: float,
    dropout: Dropout,
) -> None:  # fmt: skip
    """Fill `result` with LayerNorm(residual + dropout(x + bias))."""
    rows, tile = x_TD.shape[0], row_tile(x_TD.shape[1])
    _residual_norm_forward[(tile_count(rows, tile),)](
        x_TD, bias, residual_TD, gain, shift, *result, rows, eps, *dropout, **tile
    )


def embedding_norm_forward(
    tables: tuple[Tensor, ...], ids: tuple[Tensor, Tensor, Tensor | None], gain: Tensor, shift: Tensor,
    result: Normalised, eps: float, dropout: Dropout,
) -> None:  # fmt: skip
    """Fill `result` with dropout(LayerNorm(token + position + type)). With no type ids, all are 0."""
    rows, tile = result.out.shape[0], row_tile(result.out.shape[1])
    _embedding_norm_forward[(tile_count(rows, tile),)](*tables, *ids, gain, shift, *result, rows, eps, *dropout, **tile)


def norm_backward(
    normal_TD: Tensor, factors_T: Tensor, gain: Tensor, d_out_TD: Tensor, d_x_TD: Tensor, d_residual_TD: Tensor | None,
    sums_P3D: Tensor, dropout: Dropout,
) -> None:  # fmt: skip
    """Fill d_x, d_residual, and each of P programs' share of d_x's sum and of the gain's and the shift's gradients."""
    rows, width = normal_TD.shape
    _norm_backward[(sums_P3D.shape[0],)](
        normal_TD, factors_T, gain, d_out_TD, d_x_TD, d_residual_TD, sums_P3D, rows, *dropout, **row_tile(width)
    )


def pre_norm_forward(
    x_TD: Tensor, stream_TD: Tensor, gain: Tensor, new_stream_TD: Tensor, result: Normalised, eps: float,
    dropout: Dropout,
) -> None:  # fmt: skip
    """Fill the new stream with stream + dropout(x), and `result` with its LayerNorm, which has no shift."""
    rows, tile = x_TD.shape[0], row_tile(x_TD.shape[1])
    _pre_norm_forward[(tile_count(rows, tile),)](
        x_TD, stream_TD, gain, new_stream_TD, *result, rows, eps, *dropout, **tile
    )


def pre_norm_backward(
    normal_TD: Tensor, factors_T: Tensor, gain: Tensor, d_out_TD: Tensor, d_new_stream_TD: Tensor, d_x_TD: Tensor,
    d_stream_TD: Tensor, sums_P1D: Tensor, dropout: Dropout,
) -> None:  # fmt: skip
    """Fill d_x, d_stream, and each of P programs' share of the gain's gradient."""
    rows, width = normal_TD.shape
    _pre_norm_backward[(sums_P1D.shape[0],)](
        normal_TD, factors_T, gain, d_out_TD, d_new_stream_TD, d_x_TD, d_stream_TD, sums_P1D, rows, *dropout,
        **row_tile(width),
    )  # fmt: skip

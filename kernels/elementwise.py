"""Device functions that several kernels share. They compute in fp32."""

import triton
import triton.language as tl


@triton.jit
def gelu(x: tl.tensor) -> tl.tensor:
    return 0.5 * x * (1 + tl.math.erf(x * 0.7071067811865476))


@triton.jit
def gelu_slope(x: tl.tensor) -> tl.tensor:
    return 0.5 * (1 + tl.math.erf(x * 0.7071067811865476)) + x * 0.3989422804014327 * tl.exp(-0.5 * x * x)


@triton.jit
def is_kept(row_salt: tl.tensor, column_salt: tl.tensor, threshold: tl.tensor) -> tl.tensor:
    """The dropout mask that spanbert_fast/ops/dropout.py defines. The matmul wraps round on purpose."""
    return tl.mul(row_salt, column_salt, sanitize_overflow=False) >= threshold


@triton.jit
def drop(
    x: tl.tensor, row: tl.tensor, column: tl.tensor, rows: tl.tensor, row_salts_ptr: tl.tensor,
    column_salts_ptr: tl.tensor, threshold: tl.tensor, keep_scale: tl.tensor, WIDTH: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    if row_salts_ptr is not None:
        row_salt = tl.load(row_salts_ptr + row, row < rows, other=0)
        column_salt = tl.load(column_salts_ptr + column, column < WIDTH, other=0)
        x = tl.where(is_kept(row_salt, column_salt, threshold), x * keep_scale, 0.0)
    return x


@triton.jit
def normalise(x: tl.tensor, inside: tl.tensor, eps: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """Return each row of a tile at mean 0 and variance 1, zero outside the tensor, and its scale factor."""
    x = tl.where(inside, x, 0.0)
    centred = tl.where(inside, x - tl.sum(x, 1, keep_dims=True) / WIDTH, 0.0)
    factor = tl.math.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / WIDTH + eps)
    return centred * factor, factor


@triton.jit
def normalise_backward(gradient: tl.tensor, normal: tl.tensor, factor: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """From the gradient of `normal`, which must be zero outside the tensor, to that of the input."""
    mean = tl.sum(gradient, 1, keep_dims=True) / WIDTH
    along = tl.sum(gradient * normal, 1, keep_dims=True) / WIDTH
    return (gradient - mean - normal * along) * factor


@triton.jit
def load_fp32(ptr: tl.tensor, inside: tl.tensor) -> tl.tensor:
    return tl.load(ptr, inside, other=0.0).to(tl.float32)


@triton.jit
def store_sums(
    sums_ptr: tl.tensor,
    d_bias: tl.tensor,
    d_gain: tl.tensor,
    d_shift: tl.tensor,
    column: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    """Sum three tiles over their rows, into this program's part of a [programs, 3, WIDTH] tensor."""
    sums_ptr += tl.program_id(0) * 3 * WIDTH + column
    tl.store(sums_ptr, tl.sum(d_bias, 0, keep_dims=True), column < WIDTH)
    tl.store(sums_ptr + WIDTH, tl.sum(d_gain, 0, keep_dims=True), column < WIDTH)
    tl.store(sums_ptr + 2 * WIDTH, tl.sum(d_shift, 0, keep_dims=True), column < WIDTH)

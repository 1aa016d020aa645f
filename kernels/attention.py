"""Flash attention (Dao 2023) over packed sequences, with dropout, for sm_80 and later.

Q counts queries, T keys and H heads; D is a head's width. Only a tensor's first dimension may be strided.
Dropout's salts are [H, Q] for rows and [H, T] for columns.
The backward pass has a kernel for queries and one for keys, so it needs no atomics and is reproducible.
With a WINDOW, a program's loop takes only the blocks that its own block reaches. Without, none of that is compiled.
"""

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from spanbert_fast.kernels.arguments import Dropout, Layout
from spanbert_fast.kernels.elementwise import is_kept
from spanbert_fast.kernels.tiling import OPTIONS

_LOG2_E = 1.4426950408889634


@triton.jit
def _sequence_bounds(offsets_ptr: tl.tensor) -> tl.tensor:
    start = tl.load(offsets_ptr + tl.program_id(2))
    return start.to(tl.int64), tl.load(offsets_ptr + tl.program_id(2) + 1) - start


@triton.jit
def _tile(
    ptr: tl.tensor, stride: tl.tensor, start: tl.tensor, token: tl.tensor, length: tl.tensor, HEAD_SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The pointers to this program's head of some tokens of a sequence, and which of them exist."""
    feature = tl.arange(0, BLOCK_D)[None, :]
    inside = token[:, None] < length
    if HEAD_SIZE != BLOCK_D:
        inside &= feature < HEAD_SIZE
    return ptr + (start * stride + tl.program_id(1) * HEAD_SIZE) + (token[:, None] * stride + feature), inside


@triton.jit
def _load(
    ptr: tl.tensor, stride: tl.tensor, start: tl.tensor, token: tl.tensor, length: tl.tensor, HEAD_SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    tile_ptr, inside = _tile(ptr, stride, start, token, length, HEAD_SIZE, BLOCK_D)
    return tl.load(tile_ptr, inside, other=0.0)


@triton.jit
def _zero_padding(
    ptr: tl.tensor, stride: tl.tensor, offsets_ptr: tl.tensor, tokens: tl.tensor, HEAD_SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:  # fmt: skip
    """The tokens after the last sequence belong to none. A head's programs share them, which saves a launch."""
    start = tl.load(offsets_ptr + tl.num_programs(2))
    program = tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)
    for first in range(program * 32, tokens - start, tl.num_programs(2) * tl.num_programs(0) * 32):
        token = first + tl.arange(0, 32)
        tile_ptr, inside = _tile(ptr, stride, start.to(tl.int64), token, tokens - start, HEAD_SIZE, BLOCK_D)
        tl.store(tile_ptr, tl.zeros((32, BLOCK_D), tl.float32), inside)


@triton.jit
def _dot(a: tl.tensor, b: tl.tensor, accumulator: tl.tensor) -> tl.tensor:
    # fp32 inputs keep their accuracy; Triton's default would round them to 10 bits.
    if b.dtype == tl.float32:
        return tl.dot(a, b, accumulator, input_precision="ieee")
    else:
        return tl.dot(a.to(b.dtype), b, accumulator)


@triton.jit
def _positions(
    q_tokens_ptr: tl.tensor, q_start: tl.tensor, query: tl.tensor, q_length: tl.tensor, k_start: tl.tensor
) -> tl.tensor:
    """Where queries are in their sequence. Those past its last query repeat that one, so that each sees a key."""
    position = tl.minimum(query, q_length - 1)
    if q_tokens_ptr is not None:
        position = tl.load(q_tokens_ptr + q_start + position) - k_start.to(tl.int32)
    return position


@triton.jit
def _is_near(position: tl.tensor, key: tl.tensor, k_length: tl.tensor, WINDOW: tl.constexpr) -> tl.tensor:
    return (key >= position - WINDOW) & (key <= tl.minimum(position + WINDOW, k_length - 1))


@triton.jit
def _keys_in_reach(position: tl.tensor, k_length: tl.tensor, WINDOW: tl.constexpr) -> tl.tensor:
    return tl.maximum(tl.min(position) - WINDOW, 0), tl.minimum(tl.max(position) + WINDOW + 1, k_length)


@triton.jit
def _queries_in_reach(
    q_tokens_ptr: tl.tensor, q_start: tl.tensor, q_length: tl.tensor, k_start: tl.tensor, WINDOW: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The first query that reaches this program's keys, and one past the last."""
    lowest, highest = tl.program_id(0) * BLOCK_K - WINDOW, (tl.program_id(0) + 1) * BLOCK_K - 1 + WINDOW
    if q_tokens_ptr is None:
        begin, end = tl.maximum(lowest, 0), tl.minimum(highest + 1, q_length)
    else:
        begin, end = q_length, tl.zeros_like(q_length)
        for first in range(0, q_length, 512):
            query = first + tl.arange(0, 512)
            position = _positions(q_tokens_ptr, q_start, query, q_length, k_start)
            reaches = (query < q_length) & (position >= lowest) & (position <= highest)
            begin = tl.minimum(begin, tl.min(tl.where(reaches, query, q_length)))
            end = tl.maximum(end, tl.max(tl.where(reaches, query + 1, 0)))
    return begin, end


@triton.jit(do_not_specialize=["queries", "keys", "threshold"])
def _forward(
    q_ptr: tl.tensor, k_ptr: tl.tensor, v_ptr: tl.tensor, out_ptr: tl.tensor, lse_ptr: tl.tensor,
    q_offsets_ptr: tl.tensor, k_offsets_ptr: tl.tensor, q_salts_ptr: tl.tensor, k_salts_ptr: tl.tensor,
    threshold: tl.tensor, keep_scale: tl.tensor, queries: tl.tensor, keys: tl.tensor,
    Q_STRIDE: tl.constexpr, K_STRIDE: tl.constexpr, OUT_STRIDE: tl.constexpr, SCALE: tl.constexpr,
    LOG2_SCALE: tl.constexpr, HEAD_SIZE: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_Q: tl.constexpr,
    BLOCK_K: tl.constexpr, q_tokens_ptr: tl.tensor, WINDOW: tl.constexpr,
) -> None:  # fmt: skip
    _zero_padding(out_ptr, OUT_STRIDE, q_offsets_ptr, queries, HEAD_SIZE, BLOCK_D)
    q_start, q_length = _sequence_bounds(q_offsets_ptr)
    k_start, k_length = _sequence_bounds(k_offsets_ptr)
    if tl.program_id(0) * BLOCK_Q >= q_length:
        return
    query = tl.program_id(0) * BLOCK_Q + tl.arange(0, BLOCK_Q)
    q_index, k_index = tl.program_id(1) * queries + q_start, tl.program_id(1) * keys + k_start
    q = _load(q_ptr, Q_STRIDE, q_start, query, q_length, HEAD_SIZE, BLOCK_D)
    if q_salts_ptr is not None:
        q_salt = tl.load(q_salts_ptr + q_index + query, query < q_length, other=0)

    highest = tl.full((BLOCK_Q,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK_Q,), tl.float32)
    out = tl.zeros((BLOCK_Q, BLOCK_D), tl.float32)
    begin, whole = 0, k_length // BLOCK_K * BLOCK_K
    if WINDOW is not None:
        position = _positions(q_tokens_ptr, q_start, query, q_length, k_start)
        begin, whole = _keys_in_reach(position, k_length, WINDOW)
        highest = tl.full((BLOCK_Q,), -1e30, tl.float32)  # Finite, since a query may see none of a block's keys.
    # With no window, only the last, partial block of keys pays for a mask.
    for is_tail in tl.static_range(2 if WINDOW is None else 1):
        for first in tl.range(whole if is_tail else begin, k_length if is_tail else whole, BLOCK_K,
                              num_stages=1 if is_tail else None):  # fmt: skip
            key = first + tl.arange(0, BLOCK_K)
            k = _load(k_ptr, K_STRIDE, k_start, key, k_length, HEAD_SIZE, BLOCK_D)
            scores = _dot(q, tl.trans(k), None)
            if is_tail:
                scores = tl.where(key[None, :] < k_length, scores, -float("inf"))
            if WINDOW is not None:
                scores = tl.where(_is_near(position[:, None], key[None, :], k_length, WINDOW), scores, -float("inf"))
            new_highest = tl.maximum(highest, tl.max(scores, 1) * LOG2_SCALE)
            weights = tl.math.exp2(scores * LOG2_SCALE - new_highest[:, None])
            decay = tl.math.exp2(highest - new_highest)
            total = total * decay + tl.sum(weights, 1)
            highest = new_highest
            if q_salts_ptr is not None:
                k_salt = tl.load(k_salts_ptr + k_index + key, key < k_length, other=0)
                weights = tl.where(is_kept(q_salt[:, None], k_salt[None, :], threshold), weights, 0.0)
            v = _load(v_ptr, K_STRIDE, k_start, key, k_length, HEAD_SIZE, BLOCK_D)
            out = _dot(weights, v, out * decay[:, None])

    tl.store(lse_ptr + q_index + query, highest + tl.math.log2(total), query < q_length)
    tile_ptr, inside = _tile(out_ptr, OUT_STRIDE, q_start, query, q_length, HEAD_SIZE, BLOCK_D)
    tl.store(tile_ptr, out * (keep_scale / total)[:, None], inside)


@triton.jit(do_not_specialize=["queries", "keys", "threshold"])
def _backward_queries(
    q_ptr: tl.tensor, k_ptr: tl.tensor, v_ptr: tl.tensor, out_ptr: tl.tensor, d_out_ptr: tl.tensor,
    lse_ptr: tl.tensor, delta_ptr: tl.tensor, d_q_ptr: tl.tensor,
    q_offsets_ptr: tl.tensor, k_offsets_ptr: tl.tensor, q_salts_ptr: tl.tensor, k_salts_ptr: tl.tensor,
    threshold: tl.tensor, keep_scale: tl.tensor, queries: tl.tensor, keys: tl.tensor,
    Q_STRIDE: tl.constexpr, K_STRIDE: tl.constexpr, OUT_STRIDE: tl.constexpr, SCALE: tl.constexpr,
    LOG2_SCALE: tl.constexpr, HEAD_SIZE: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_Q: tl.constexpr,
    BLOCK_K: tl.constexpr, q_tokens_ptr: tl.tensor, WINDOW: tl.constexpr,
) -> None:  # fmt: skip
    """Also stores delta, each query's sum of weight times weight gradient, for the keys' kernel."""
    _zero_padding(d_q_ptr, Q_STRIDE, q_offsets_ptr, queries, HEAD_SIZE, BLOCK_D)
    q_start, q_length = _sequence_bounds(q_offsets_ptr)
    k_start, k_length = _sequence_bounds(k_offsets_ptr)
    if tl.program_id(0) * BLOCK_Q >= q_length:
        return
    query = tl.program_id(0) * BLOCK_Q + tl.arange(0, BLOCK_Q)
    q_index, k_index = tl.program_id(1) * queries + q_start, tl.program_id(1) * keys + k_start
    q = _load(q_ptr, Q_STRIDE, q_start, query, q_length, HEAD_SIZE, BLOCK_D)
    d_out = _load(d_out_ptr, OUT_STRIDE, q_start, query, q_length, HEAD_SIZE, BLOCK_D)
    out = _load(out_ptr, OUT_STRIDE, q_start, query, q_length, HEAD_SIZE, BLOCK_D)
    # Dropout's scale is left out of the loops, here and in the keys' kernel, and applied at the end.
    delta = tl.sum(out.to(tl.float32) * d_out.to(tl.float32), 1) / keep_scale
    tl.store(delta_ptr + q_index + query, delta, query < q_length)
    lse = tl.load(lse_ptr + q_index + query, query < q_length, other=float("inf"))
    if q_salts_ptr is not None:
        q_salt = tl.load(q_salts_ptr + q_index + query, query < q_length, other=0)

    d_q = tl.zeros((BLOCK_Q, BLOCK_D), tl.float32)
    begin, whole = 0, k_length // BLOCK_K * BLOCK_K
    if WINDOW is not None:
        position = _positions(q_tokens_ptr, q_start, query, q_length, k_start)
        begin, whole = _keys_in_reach(position, k_length, WINDOW)
    for is_tail in tl.static_range(2 if WINDOW is None else 1):
        for first in tl.range(whole if is_tail else begin, k_length if is_tail else whole, BLOCK_K,
                              num_stages=1 if is_tail else None):  # fmt: skip
            key = first + tl.arange(0, BLOCK_K)
            k = _load(k_ptr, K_STRIDE, k_start, key, k_length, HEAD_SIZE, BLOCK_D)
            v = _load(v_ptr, K_STRIDE, k_start, key, k_length, HEAD_SIZE, BLOCK_D)
            scores = _dot(q, tl.trans(k), None)
            if is_tail:
                scores = tl.where(key[None, :] < k_length, scores, -float("inf"))
            if WINDOW is not None:
                scores = tl.where(_is_near(position[:, None], key[None, :], k_length, WINDOW), scores, -float("inf"))
            weights = tl.math.exp2(scores * LOG2_SCALE - lse[:, None])
            d_weights = _dot(d_out, tl.trans(v), None)
            if q_salts_ptr is not None:
                k_salt = tl.load(k_salts_ptr + k_index + key, key < k_length, other=0)
                d_weights = tl.where(is_kept(q_salt[:, None], k_salt[None, :], threshold), d_weights, 0.0)
            d_q = _dot(weights * (d_weights - delta[:, None]), k, d_q)

    tile_ptr, inside = _tile(d_q_ptr, Q_STRIDE, q_start, query, q_length, HEAD_SIZE, BLOCK_D)
    tl.store(tile_ptr, d_q * (keep_scale * SCALE), inside)


@triton.jit(do_not_specialize=["queries", "keys", "threshold"])
def _backward_keys(
    q_ptr: tl.tensor, k_ptr: tl.tensor, v_ptr: tl.tensor, d_out_ptr: tl.tensor, lse_ptr: tl.tensor,
    delta_ptr: tl.tensor, d_k_ptr: tl.tensor, d_v_ptr: tl.tensor,
    q_offsets_ptr: tl.tensor, k_offsets_ptr: tl.tensor, q_salts_ptr: tl.tensor, k_salts_ptr: tl.tensor,
    threshold: tl.tensor, keep_scale: tl.tensor, queries: tl.tensor, keys: tl.tensor,
    Q_STRIDE: tl.constexpr, K_STRIDE: tl.constexpr, OUT_STRIDE: tl.constexpr, SCALE: tl.constexpr,
    LOG2_SCALE: tl.constexpr, HEAD_SIZE: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_Q: tl.constexpr,
    BLOCK_K: tl.constexpr, q_tokens_ptr: tl.tensor, WINDOW: tl.constexpr,
) -> None:  # fmt: skip
    """Works on transposed scores, so that no tile in registers has to be transposed."""
    _zero_padding(d_k_ptr, K_STRIDE, k_offsets_ptr, keys, HEAD_SIZE, BLOCK_D)
    _zero_padding(d_v_ptr, K_STRIDE, k_offsets_ptr, keys, HEAD_SIZE, BLOCK_D)
    q_start, q_length = _sequence_bounds(q_offsets_ptr)
    k_start, k_length = _sequence_bounds(k_offsets_ptr)
    if tl.program_id(0) * BLOCK_K >= k_length:
        return
    key = tl.program_id(0) * BLOCK_K + tl.arange(0, BLOCK_K)
    q_index, k_index = tl.program_id(1) * queries + q_start, tl.program_id(1) * keys + k_start
    # Keys past the sequence's end repeat its last one. Their results are not stored, and they stay finite.
    k = _load(k_ptr, K_STRIDE, k_start, tl.minimum(key, k_length - 1), k_length, HEAD_SIZE, BLOCK_D)
    v = _load(v_ptr, K_STRIDE, k_start, key, k_length, HEAD_SIZE, BLOCK_D)
    if q_salts_ptr is not None:
        k_salt = tl.load(k_salts_ptr + k_index + key, key < k_length, other=0)

    d_k = tl.zeros((BLOCK_K, BLOCK_D), tl.float32)
    d_v = tl.zeros((BLOCK_K, BLOCK_D), tl.float32)
    begin, end = 0, q_length
    if WINDOW is not None:
        begin, end = _queries_in_reach(q_tokens_ptr, q_start, q_length, k_start, WINDOW, BLOCK_K)
    for first in range(begin, end, BLOCK_Q):
        query = first + tl.arange(0, BLOCK_Q)
        q = _load(q_ptr, Q_STRIDE, q_start, query, q_length, HEAD_SIZE, BLOCK_D)
        d_out = _load(d_out_ptr, OUT_STRIDE, q_start, query, q_length, HEAD_SIZE, BLOCK_D)
        # A query past the sequence's end is all zeros, as are its gradient and delta, so it adds nothing.
        lse = tl.load(lse_ptr + q_index + query, query < q_length, other=0.0)
        delta = tl.load(delta_ptr + q_index + query, query < q_length, other=0.0)
        weights = tl.math.exp2(_dot(k, tl.trans(q), None) * LOG2_SCALE - lse[None, :])
        if WINDOW is not None:
            position = _positions(q_tokens_ptr, q_start, query, q_length, k_start)
            weights = tl.where(_is_near(position[None, :], key[:, None], k_length, WINDOW), weights, 0.0)
        d_weights = _dot(v, tl.trans(d_out), None)
        kept_weights = weights
        if q_salts_ptr is not None:
            q_salt = tl.load(q_salts_ptr + q_index + query, query < q_length, other=0)
            kept = is_kept(q_salt[None, :], k_salt[:, None], threshold)
            kept_weights = tl.where(kept, weights, 0.0)
            d_weights = tl.where(kept, d_weights, 0.0)
        d_v = _dot(kept_weights, d_out, d_v)
        d_k = _dot(weights * (d_weights - delta[None, :]), q, d_k)

    tile_ptr, inside = _tile(d_k_ptr, K_STRIDE, k_start, key, k_length, HEAD_SIZE, BLOCK_D)
    tl.store(tile_ptr, d_k * (keep_scale * SCALE), inside)
    tile_ptr, inside = _tile(d_v_ptr, K_STRIDE, k_start, key, k_length, HEAD_SIZE, BLOCK_D)
    tl.store(tile_ptr, d_v * keep_scale, inside)


@cache
def _architecture() -> int:
    """90 for sm_90. The interpreter takes an A100's tiles."""
    return 80 if triton.knobs.runtime.interpret else int(triton.runtime.driver.active.get_current_target().arch)


def _tiles(kernel: Any, q: Tensor, is_local: bool) -> dict[str, int]:
    """Tiles that do not spill registers, and fit the 99 KB of shared memory of every GPU since sm_80.

    A program holds `held` queries, or keys, and loops over the other kind `looped` at a time.
    """
    registers = 255  # With no stated limit, the assembler may spill a little to fit one more program.
    if q.dtype == torch.float32:
        held, looped, warps, stages = 32, 32, 8, 1
    elif q.shape[2] > 64:
        held, looped, warps, stages = 64, 32, 8, 2
    elif is_local:  # Of the keys that a block of queries reaches, a smaller block wastes fewer.
        looped = 16 if kernel is _backward_keys and _architecture() >= 120 else 32
        held, warps, stages = 64, 4, 3
    elif (architecture := _architecture()) != 90:
        looped = 32 if architecture >= 120 else 64
        held, looped, warps, stages = (64, 32, 4, 3) if kernel is _backward_keys else (128, looped, 8, 3)
    elif kernel is _forward:
        held, looped, warps, stages, registers = 128, 64, 8, 3, 128  # Two programs on each multiprocessor.
    else:
        held, looped, warps, stages = 64, 64, 4, 3
    block_q, block_k = (looped, held) if kernel is _backward_keys else (held, looped)
    return {"BLOCK_Q": block_q, "BLOCK_K": block_k, "num_warps": warps, "num_stages": stages, "maxnreg": registers}


def _launch(kernel: Any, tensors: tuple[Tensor, ...], layout: Layout, dropout: Dropout) -> None:
    q, k = tensors[:2]
    (queries, heads, head_size), tiles = q.shape, _tiles(kernel, q, layout.window is not None)
    if kernel is _backward_keys:
        blocks = triton.cdiv(layout.longest_key_sequence, tiles["BLOCK_K"])
    else:
        blocks = triton.cdiv(layout.longest_query_sequence, tiles["BLOCK_Q"])
    kernel[(blocks, heads, layout.key_offsets.shape[0] - 1)](
        *tensors, layout.query_offsets, layout.key_offsets, *dropout, queries, k.shape[0],
        q.stride(0), k.stride(0), heads * head_size, head_size**-0.5, head_size**-0.5 * _LOG2_E,
        head_size, max(16, triton.next_power_of_2(head_size)), **tiles,
        q_tokens_ptr=layout.query_tokens, WINDOW=layout.window, **OPTIONS,
    )  # fmt: skip


def attention_forward(q: Tensor, k: Tensor, v: Tensor, out: Tensor, layout: Layout, dropout: Dropout) -> Tensor:
    """Fill the contiguous `out`, with zeros for padding, and return the [H, Q] log2 of each softmax's denominator."""
    lse = q.new_empty(q.shape[1], q.shape[0], dtype=torch.float32)
    _launch(_forward, (q, k, v, out, lse), layout, dropout)
    return lse


def attention_backward(
    inputs: tuple[Tensor, ...], gradients: tuple[Tensor, ...], out: Tensor, d_out: Tensor, lse: Tensor,
    layout: Layout, dropout: Dropout,
) -> None:  # fmt: skip
    """Fill the `gradients` of the `inputs` q, k and v, which have the same strides as they do."""
    d_q, d_k, d_v = gradients
    delta = torch.empty_like(lse)
    _launch(_backward_queries, (*inputs, out, d_out, lse, delta, d_q), layout, dropout)
    _launch(_backward_keys, (*inputs, d_out, lse, delta, d_k, d_v), layout, dropout)

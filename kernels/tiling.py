"""How the kernels are launched."""

from functools import cache

import torch
import triton

# Every launch asks for fused multiply-adds, which from Triton 3.10 are no longer the default.
OPTIONS = {"enable_fp_fusion": True}


@cache
def row_tile(width: int) -> dict[str, int]:
    """Launch settings for tiles of whole rows, with 16 values for each thread."""
    block_width = triton.next_power_of_2(width)
    block_rows = max(1, 2048 // block_width)
    warps = min(16, block_rows * block_width // 512)
    return {"WIDTH": width, "BLOCK_WIDTH": block_width, "BLOCK_ROWS": block_rows, "num_warps": warps, **OPTIONS}


def tile_count(rows: int, tile: dict[str, int]) -> int:
    return -(-rows // tile["BLOCK_ROWS"])


def summing_programs(width: int, device: torch.device) -> int:
    """How many programs share the tiles of whole rows when each also keeps partial sums of parameter gradients.

    The partial sums are added afterwards in a fixed order, so unlike atomics this is reproducible.
    """
    # The LayerNorm kernels' registers let three programs share a multiprocessor, so this is one full wave.
    return 3 * multiprocessors(device)


def rows_in_a_turn(width: int, device: torch.device) -> int:
    """With more rows than this, some of those programs go round their loop again."""
    return summing_programs(width, device) * row_tile(width)["BLOCK_ROWS"]


@cache
def multiprocessors(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 1

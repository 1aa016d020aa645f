"""A short sweep of the attention kernels' tiles at base's sizes, one kernel at a time, against the tiles in use."""

import statistics
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import pytest
import torch

from benchmarks.ours import model_config
from benchmarks.results import Result
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.network import workload_of
from spanbert_fast.ops.backend import launchers
from spanbert_fast.ops.cases import Cases, both_passes
from spanbert_fast.ops.timing import device_seconds

triton = pytest.importorskip("triton")

# Queries and keys in a tile, warps and pipeline stages.
TILES = {
    "_forward": [(64, 64, 4, 3), (128, 128, 8, 3), (128, 64, 4, 3), (128, 64, 8, 3)],
    "_backward_queries": [(128, 64, 8, 3), (128, 32, 4, 4), (64, 128, 4, 2), (64, 64, 4, 3)],
    "_backward_keys": [(64, 128, 8, 3), (32, 128, 4, 4), (32, 64, 4, 3), (64, 64, 4, 3)],
}


@pytest.mark.parametrize("name", TILES)
def test_tiles(benchmark, report, device, dtype, length, small, name):
    from benchmarks.shapes_only import shapes_only

    has_kernel = device.type == "cuda" and torch.cuda.get_device_capability() >= (8, 0)
    if not has_kernel and not (small and device.type == "cpu"):
        pytest.skip("the attention kernel needs a GPU of sm_80 or later")
    kernels, workload = (
        launchers("attention", "triton"),
        workload_of(spec_of(model_config("base", small)), device, dtype),
    )
    in_use = kernels._tiles

    def seconds(tiles=()):
        changes = dict(zip(("BLOCK_Q", "BLOCK_K", "num_warps", "num_stages", "maxnreg"), tiles, strict=False))

        def tiles_of(kernel, *rest):
            return in_use(kernel, *rest) | (changes if kernel is getattr(kernels, name) else {})

        with nullcontext() if has_kernel else shapes_only(), patch.object(kernels, "_tiles", tiles_of):
            torch.manual_seed(0)
            case = Cases(workload, [length] * 32).attention()
            run = both_passes(workload, partial(case.run, "triton"), *case.inputs)
            try:
                return statistics.median(device_seconds(run, 1 if small else 10, device) for _ in range(5))
            except triton.OutOfResources:
                return None

    ours, others = benchmark.pedantic(seconds), {tiles: seconds((*tiles, 255)) for tiles in TILES[name]}
    ratios = {"{} x {}, {} warps, {} stages".format(*tiles): other / ours for tiles, other in others.items() if other}
    note = "forward and backward together; tiles under 1.00x are faster than those in use"
    report(Result(f"tiles: attention's {name}", f"{1e3 * ours:.3f} ms", ratios, note))

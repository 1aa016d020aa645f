"""Timing a call, for `doctor` and the benchmarks."""

import time
from collections.abc import Callable

import torch

_GPU_CYCLES_PER_S = 3e9  # More than any GPU's clock.
_LONGEST_ISSUE_S = 0.005  # A call that takes the host longer was compiling.


def wall_seconds(work: Callable[[], object], calls: int, device: torch.device) -> float:
    """For each call, until the device has finished."""
    start = time.perf_counter()
    for _ in range(calls):
        work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return (time.perf_counter() - start) / calls


def device_seconds(work: Callable[[], object], calls: int, device: torch.device) -> float:
    """For each call, by a GPU's own clock. A small op takes the host longer to issue than the GPU to run."""
    if device.type != "cuda":
        return wall_seconds(work, calls, device)
    issue_s = min(wall_seconds(work, 1, device), _LONGEST_ISSUE_S)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(int(_GPU_CYCLES_PER_S * calls * issue_s))  # Meanwhile the host queues all the calls.
    start.record()
    for _ in range(calls):
        work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / calls

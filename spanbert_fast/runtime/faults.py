"""A kernel's fault after which CUDA refuses all further work in the process, so that nothing can take over."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from spanbert_fast.io.errors import RunError, first_line


def gpu_is_lost(device: torch.device) -> bool:
    if device.type == "cuda":
        try:
            torch.cuda.current_stream(device).query()  # It never waits, so a hung collective cannot hold it up.
        except RuntimeError:
            return True
    return False


@contextmanager
def advice_on_faults(device: torch.device, work: str, kind: type[Exception] = RunError) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not gpu_is_lost(device):
            raise
        raise kind(
            f"the GPU faulted in {work} ({first_line(error)}), and this process cannot use it again. Train or predict "
            "with --kernels torch, which leaves our kernels out. If that faults too, suspect the GPU or its driver."
        ) from None

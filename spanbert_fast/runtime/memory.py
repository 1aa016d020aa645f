"""Making the most of memory, and what to say when it runs out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from spanbert_fast.io.errors import RunError

SHAPES_IN_TRAINING, SHAPES_IN_PREDICTION = 96, 16  # Those of about two steps, and of two batches.


def shorten_matmul_caches(shapes: int = SHAPES_IN_TRAINING) -> None:
    """oneDNN's cache of compiled matmuls, and PyTorch's. This has an effect only before the process's first matmul.

    Each would keep 1,024. Without padding, batches bring new shapes at every step, and so many small objects split the
    freed pages until a run on the CPU holds several times the memory that it needs.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(shapes))


def keep_freed_memory(device: torch.device) -> None:
    """On the CPU, let the next step reuse this one's pages, as PyTorch's allocator does on a GPU."""
    if device.type == "cpu":
        with suppress(ImportError):  # The choice of kernels reports that.
            from spanbert_fast import _cpu_ops

            _cpu_ops.keep_freed_memory()


def expect_large_buffers() -> None:
    """Let a predictor's next batch reuse this one's pages, with no change to its host's allocator settings.

    glibc keeps freed memory of up to twice the largest block that it has seen freed, counting those below 32 MiB.
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def is_out_of_memory(error: RuntimeError) -> bool:
    """On the CPU, and from cuBLAS, it is a plain RuntimeError."""
    signs = ("can't allocate memory", "CUBLAS_STATUS_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


@contextmanager
def advice_on_memory(*hints: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise RunError(f"out of memory. To need less, {'; or '.join(hints)}.") from None

"""Making the most of memory, and what to say when it runs out."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from spanbert_fast.io.errors import RunError


def keep_freed_memory(device: torch.device) -> None:
    """On the CPU, let the next step reuse this one's pages, as PyTorch's allocator does on a GPU."""
    if device.type == "cpu":
        with suppress(ImportError):  # The choice of kernels reports that.
            from spanbert_fast import _cpu_ops

            _cpu_ops.keep_freed_memory()


@contextmanager
def advice_on_memory(*remedies: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
        raise RunError(f"out of memory. To need less, {'; or '.join(remedies)}.") from None

"""Making the most of memory, and what to do when it runs out."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from spanbert_fast.errors import RunError
from spanbert_fast.training.config import TrainingConfig


def keep_freed_memory(device: torch.device) -> None:
    """On the CPU, let the next step reuse this one's pages, as PyTorch's allocator does on a GPU."""
    if device.type == "cpu":
        with suppress(ImportError):  # The choice of kernels reports that.
            from spanbert_fast import _cpu_ops

            _cpu_ops.keep_freed_memory()


@contextmanager
def advice_on_memory(config: TrainingConfig, micro_batch_size: int, ranks: int) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
        remedies = {
            f"lower --micro-batch-size from {micro_batch_size}, which leaves the batch as it is": micro_batch_size > 1,
            "add --checkpoint-activations": not config.checkpoint_activations,
            "add --shard-optimizer": ranks > 1 and not config.shard_optimizer,
            "start a run with a shorter --seq-len or a smaller --model": True,
        }
        advice = "; or ".join(remedy for remedy, applies in remedies.items() if applies)
        raise RunError(f"out of memory. To need less, {advice}.") from None

"""Making the most of memory, and what to do when it runs out."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from transformers import BertConfig

from spanbert_fast.errors import RunError
from spanbert_fast.training.config import TrainingConfig

_CPU_ACTIVATION_BYTES = 2 << 30


def rows_that_fit(
    config: TrainingConfig, bert: BertConfig, length: int, device: torch.device, dtype: torch.dtype, logits: float = 0
) -> int:
    """A cautious guess, which holds on the plain PyTorch path too. `logits` counts those of an average token."""
    width, layers = bert.hidden_size, bert.num_hidden_layers
    per_layer = (16 * width + 2 * bert.intermediate_size) * dtype.itemsize
    if device.type != "cuda" and (config.kernels == "torch" or dtype == torch.float16):
        per_layer += bert.num_attention_heads * length * 12  # PyTorch keeps the attention weights.
    kept = layers * width * dtype.itemsize + 2 * per_layer if config.checkpoint_activations else layers * per_layer
    per_token = kept + logits * 16  # With their softmax and their gradients.
    if device.type != "cuda":
        return int(_CPU_ACTIVATION_BYTES / (per_token * length))
    parameters = width * (bert.vocab_size + layers * (4 * width + 2 * bert.intermediate_size))
    # Weights, their 16-bit copies, gradients, DDP's buckets and two moments.
    free = 0.85 * torch.cuda.get_device_properties(device).total_memory - 22 * parameters
    return int(free / (per_token * length))


def keep_freed_memory(device: torch.device) -> None:
    """On the CPU, let the next step reuse this one's pages, as PyTorch's allocator does on a GPU."""
    if device.type == "cpu":
        with suppress(ImportError):  # The choice of kernels reports that.
            from spanbert_fast import _cpu_ops

            _cpu_ops.keep_freed_memory()


def remedies(config: TrainingConfig, micro_batch_size: int, ranks: int) -> list[str]:
    every = {
        f"lower --micro-batch-size from {micro_batch_size}, which leaves the batch as it is": micro_batch_size > 1,
        "add --checkpoint-activations": not config.checkpoint_activations,
        "add --shard-optimizer": ranks > 1 and not config.shard_optimizer,
        f"start a run with {config._LEANER}": True,
    }
    return [remedy for remedy, applies in every.items() if applies]


@contextmanager
def advice_on_memory(*remedies: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
        raise RunError(f"out of memory. To need less, {'; or '.join(remedies)}.") from None

"""How many sequences a training step has room for, and how to make it need less."""

import torch

from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.training.config import TrainingConfig

_CPU_ACTIVATION_BYTES = 2 << 30


def sequences_that_fit(
    config: TrainingConfig, spec: EncoderSpec, length: int, device: torch.device, dtype: torch.dtype, logits: float = 0
) -> int:
    """A cautious guess, which holds on the plain PyTorch path too. `logits` counts those of an average token."""
    hidden_size, layers = spec.hidden_size, spec.layers
    per_layer = (16 * hidden_size + (5 if spec.is_gated else 2) * spec.intermediate_size) * dtype.itemsize
    layer_input = hidden_size * dtype.itemsize
    if spec.is_gated:  # ModernBERT also carries its residual stream, in fp32.
        layer_input += 4 * hidden_size
    if device.type != "cuda" and (config.kernels == "torch" or dtype == torch.float16):
        # PyTorch keeps the attention weights: with a window, of three blocks of keys.
        keys = [length if window is None else 3 * (window + 16) for window in spec.windows] or [length]
        per_layer += spec.heads * 12 * (max(keys) if config.checkpoint_activations else sum(keys) // len(keys))
    kept = layers * layer_input + 2 * per_layer if config.checkpoint_activations else layers * per_layer
    per_token = kept + logits * 16  # With their softmax and their gradients.
    if device.type != "cuda":
        return int(_CPU_ACTIVATION_BYTES / (per_token * length))
    in_a_layer = hidden_size * (4 * hidden_size + (3 if spec.is_gated else 2) * spec.intermediate_size)
    parameters = spec.embedding_size * spec.vocab_size + layers * in_a_layer
    # Weights, their 16-bit copies, gradients, DDP's buckets and two moments.
    free = 0.85 * torch.cuda.get_device_properties(device).total_memory - 22 * parameters
    # A new shape first runs eagerly, beside the pool that the graphs keep for their own activations.
    return int(free / (per_token * length * (2 if config.cuda_graphs else 1)))


def hints(config: TrainingConfig, ranks: int) -> list[str]:
    """A run lowers its micro-batch by itself, so that is not among them."""
    every = {
        "add --checkpoint-activations": not config.checkpoint_activations,
        "add --shard-optimizer": ranks > 1 and not config.shard_optimizer,
        f"start a run with {config._LEANER}": True,
    }
    return [hint for hint, applies in every.items() if applies]

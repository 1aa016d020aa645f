"""The settings that depend on the model, the machine or one another when they are left out."""

import re
from pathlib import Path

import torch
from transformers import BertConfig

from spanbert_fast.errors import InputError
from spanbert_fast.pretraining.config import PretrainConfig
from spanbert_fast.pretraining.inputs import is_from_scratch

_CPU_ACTIVATION_BYTES = 2 << 30


def run_folder(config: PretrainConfig) -> Path:
    if config.out is not None:
        return Path(config.out)
    corpus = Path(config.data[0]).resolve().stem if config.data else "demo"
    return Path("runs", re.sub(r"[^\w.-]+", "-", f"{corpus}-{Path(config.model).name}"))


def row_length(config: PretrainConfig, bert: BertConfig) -> int:
    positions = bert.max_position_embeddings
    if config.seq_len is None:
        return min(positions, 512 if config.data else 128)
    if config.seq_len > positions:
        raise InputError(
            f"--seq-len {config.seq_len} is past the {positions} positions of the model {config.model}. "
            f"Use {positions} or less."
        )
    return config.seq_len


def learning_rate(config: PretrainConfig, bert: BertConfig) -> float:
    if config.lr is not None:
        return config.lr
    if not is_from_scratch(config):
        return 5e-5
    return 1e-3 if bert.hidden_size <= 128 else 5e-4 if bert.hidden_size <= 256 else 1e-4


def rows_that_fit(
    config: PretrainConfig, bert: BertConfig, length: int, device: torch.device, dtype: torch.dtype
) -> int:
    """A cautious guess, which holds on the plain PyTorch path too."""
    width, layers = bert.hidden_size, bert.num_hidden_layers
    per_layer = (16 * width + 2 * bert.intermediate_size) * dtype.itemsize
    if device.type != "cuda" and (config.kernels == "torch" or dtype != torch.float32):
        per_layer += bert.num_attention_heads * length * 12  # PyTorch keeps the attention weights.
    kept = layers * width * dtype.itemsize + 2 * per_layer if config.checkpoint_activations else layers * per_layer
    per_token = kept + 0.3 * bert.vocab_size * 16  # Both heads' logits, their softmax and their gradients.
    if device.type != "cuda":
        return int(_CPU_ACTIVATION_BYTES / (per_token * length))
    parameters = width * (bert.vocab_size + layers * (4 * width + 2 * bert.intermediate_size))
    # Weights, their 16-bit copies, gradients, DDP's buckets and two moments.
    free = 0.85 * torch.cuda.get_device_properties(device).total_memory - 22 * parameters
    return int(free / (per_token * length))

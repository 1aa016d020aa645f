"""The named model sizes."""

from typing import Any

# Layers and hidden size. Heads have size 64, and the intermediate size is four times the hidden size.
SIZES = {"tiny": (2, 128), "mini": (4, 256), "small": (4, 512), "base": (12, 768), "large": (24, 1024)}


def size_settings(name: str) -> dict[str, Any]:
    """The size as arguments of Transformers' `BertConfig`."""
    layers, hidden_size = SIZES[name]
    return {
        "num_hidden_layers": layers,
        "hidden_size": hidden_size,
        "num_attention_heads": hidden_size // 64,
        "intermediate_size": 4 * hidden_size,
    }

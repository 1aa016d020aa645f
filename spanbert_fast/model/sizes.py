"""The named model sizes."""

from typing import Any

# Layers and width. Heads are 64 wide, and the feed-forward layer is four times the width.
SIZES = {"tiny": (2, 128), "mini": (4, 256), "small": (4, 512), "base": (12, 768), "large": (24, 1024)}


def size_settings(name: str) -> dict[str, Any]:
    """The size as arguments of Transformers' `BertConfig`."""
    layers, width = SIZES[name]
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "num_attention_heads": width // 64,
        "intermediate_size": 4 * width,
    }

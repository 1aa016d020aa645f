"""The named model sizes."""

from typing import Any

# Layers, hidden size and the feed-forward layer's size. Heads are 64 wide. Base and large are the published shapes.
_BERT = {
    "tiny": (2, 128, 512),
    "mini": (4, 256, 1024),
    "small": (4, 512, 2048),
    "base": (12, 768, 3072),
    "large": (24, 1024, 4096),
}
MODERN = {
    "modern-tiny": (2, 128, 192),
    "modern-mini": (4, 256, 384),
    "modern-small": (4, 512, 768),
    "modern-base": (22, 768, 1152),
    "modern-large": (28, 1024, 2624),
}


def is_size(name: object) -> bool:
    return name in _BERT or name in MODERN


def size_settings(name: str) -> dict[str, Any]:
    """The size as arguments of a Transformers config."""
    layers, hidden_size, intermediate_size = (_BERT | MODERN)[name]
    return {
        "num_hidden_layers": layers,
        "hidden_size": hidden_size,
        "num_attention_heads": hidden_size // 64,
        "intermediate_size": intermediate_size,
    }

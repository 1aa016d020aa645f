import torch
from transformers import BertConfig

from tests.support.text import PIECES


def small_config(**changes):
    settings = {
        "vocab_size": len(PIECES),
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 48,
        "max_position_embeddings": 64,
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
    }
    return BertConfig(**settings | changes)


@torch.no_grad()
def scrambled(model, seed=0):
    """Move every weight far from its initial value, so that a swapped or forgotten one shows."""
    generator = torch.Generator().manual_seed(seed)
    for parameter in model.parameters():
        parameter += 0.2 * torch.randn(parameter.shape, generator=generator).to(parameter)
    return model

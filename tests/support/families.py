"""A small random model of each family, and of some encoders that are not fused."""

import torch
import transformers

from tests.support.models import scrambled
from tests.support.text import CLS, PIECES, SEP

_USUAL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
_ROBERTA = _USUAL | {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
_MODERN = _USUAL | {"num_hidden_layers": 3, "local_attention": 8, "classifier_pooling": "mean"}
_MODERN |= {"cls_token_id": CLS, "bos_token_id": CLS, "sep_token_id": SEP, "eos_token_id": SEP}
FUSED = {
    "bert": ("bert", _USUAL),
    "roberta": ("roberta", _ROBERTA),
    "xlm-roberta": ("xlm-roberta", _ROBERTA),
    "camembert": ("camembert", _ROBERTA),
    "distilbert": ("distilbert", {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 48}),
    "electra": ("electra", _USUAL | {"embedding_size": 32}),
    "electra-small": ("electra", _USUAL | {"embedding_size": 16}),
    "modernbert": ("modernbert", _MODERN),
    "modernbert-cls": ("modernbert", _MODERN | {"classifier_pooling": "cls", "num_hidden_layers": 4}),
}
UNFUSED = {
    "deberta-v3": (
        "deberta-v2",
        _USUAL
        | {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]}
        | {"position_biased_input": False, "share_att_key": True, "pooler_hidden_size": 32},
    ),
    "mpnet": ("mpnet", _USUAL),
    "albert": ("albert", _USUAL | {"embedding_size": 16}),
    "bert-relu": ("bert", _USUAL | {"hidden_act": "relu"}),
}
ALL = FUSED | UNFUSED


def saved_model(family, head, folder, tokenizer, **changes):
    """Transformers' model, in evaluation mode. `head` is how its auto class's name ends."""
    model_type, settings = ALL[family]
    settings = settings | {"vocab_size": len(PIECES), "max_position_embeddings": 66, "pad_token_id": 0} | changes
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **settings)
    model = scrambled(getattr(transformers, f"AutoModel{head}").from_config(config)).eval()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model

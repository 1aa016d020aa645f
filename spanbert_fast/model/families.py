"""The families of encoders: how each is built, and what Transformers calls its settings and weights."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from transformers import BertConfig, PreTrainedConfig

from spanbert_fast.io.errors import InputError
from spanbert_fast.model.bert import BertEncoder
from spanbert_fast.model.encoder import Encoder
from spanbert_fast.model.sizes import size_settings
from spanbert_fast.model.spec import EncoderSpec

REMEDY = "Give --model the hub name or folder of a BERT model."


@dataclass(frozen=True, kw_only=True)
class Family:
    encoder: Callable[[EncoderSpec], Encoder]
    config_class: type[PreTrainedConfig]
    config_keys: Mapping[str, str]
    """For each field of the spec, its key in config.json."""
    required: Mapping[str, object]
    """With any other values, our encoder would compute something else than Transformers does."""
    class_prefix: str
    """Of Transformers' classes, such as BertForMaskedLM."""
    weight_prefix: str
    """Of the encoder's weights in a model that has a head."""
    modules: Mapping[str, str]
    """Our modules and Transformers'. Any other has one name in both."""
    layers: str
    """Transformers' list of layers."""
    layer_modules: Mapping[str, Sequence[str]]
    """Where there are several of theirs, ours stacks them."""


BERT = Family(
    encoder=BertEncoder,
    config_class=BertConfig,
    config_keys={
        "vocab_size": "vocab_size",
        "hidden_size": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "intermediate_size": "intermediate_size",
        "max_length": "max_position_embeddings",
        "token_types": "type_vocab_size",
        "norm_eps": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
        "initial_std": "initializer_range",
    },
    required={"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False},
    class_prefix="Bert",
    weight_prefix="bert",
    modules={
        "encoder.embeddings.pieces": "embeddings.word_embeddings",
        "encoder.embeddings.positions": "embeddings.position_embeddings",
        "encoder.embeddings.types": "embeddings.token_type_embeddings",
        "encoder.embeddings.norm": "embeddings.LayerNorm",
        "pooler": "pooler.dense",
        "nsp_head": "cls.seq_relationship",
        "mlm_head": "cls.predictions",
        "mlm_head.dense": "cls.predictions.transform.dense",
        "mlm_head.norm": "cls.predictions.transform.LayerNorm",
    },
    layers="encoder.layer",
    layer_modules={
        "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
        "attention_out": ["attention.output.dense"],
        "attention_norm": ["attention.output.LayerNorm"],
        "expand": ["intermediate.dense"],
        "contract": ["output.dense"],
        "output_norm": ["output.LayerNorm"],
    },
)
FAMILIES = {"bert": BERT}


def family_named(model_type: object, model: str) -> Family:
    if not isinstance(model_type, str) or model_type not in FAMILIES:
        supported = ", ".join(map(repr, FAMILIES))
        raise InputError(f"{model}: its model_type is {model_type!r}, and only {supported} is supported. {REMEDY}")
    return FAMILIES[model_type]


def spec_of(config: PreTrainedConfig, model: str = "the config") -> EncoderSpec:
    """`model` is for messages."""
    family = family_named(config.model_type, model)
    for key, value in family.required.items():
        if (found := getattr(config, key, value)) != value:
            raise InputError(f"{model}: its {key} is {found!r}, and only {value!r} is supported. {REMEDY}")
    values = {field: getattr(config, key) for field, key in family.config_keys.items()}
    return EncoderSpec(family=config.model_type, origin=config, embedding_size=values["hidden_size"], **values)


def spec_of_size(size: str, vocab_size: int, pad_token_id: int | None) -> EncoderSpec:
    return spec_of(BertConfig(vocab_size=vocab_size, pad_token_id=pad_token_id, **size_settings(size)))


def config_of(spec: EncoderSpec) -> Any:
    """A new Transformers config."""
    config = copy.deepcopy(spec.origin)
    config.update({key: getattr(spec, field) for field, key in FAMILIES[spec.family].config_keys.items()})
    return config

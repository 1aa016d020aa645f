"""The families of encoders: how each is built, and what Transformers calls its settings and weights."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from spanbert_fast.model.bert import BertEncoder
from spanbert_fast.model.encoder import Encoder
from spanbert_fast.model.modernbert import ModernBertEncoder
from spanbert_fast.model.spec import EncoderSpec


@dataclass(frozen=True, kw_only=True)
class Family:
    encoder: Callable[[EncoderSpec], Encoder]
    shape: Callable[[Any], dict[str, Any]]
    """From a Transformers config to the spec's fields, but for dropout."""
    dropout_keys: Sequence[str]
    """In config.json."""
    attention_dropout_key: str
    required: Mapping[str, object] = field(default_factory=dict)
    """With any other values, our encoder would compute something else than Transformers does."""
    class_prefix: str
    """Of Transformers' classes, such as BertForMaskedLM."""
    weight_prefix: str
    """Of the encoder's weights in a model that has a head."""
    modules: Mapping[str, str] = field(default_factory=dict)
    """Our modules and Transformers'. Any other has one name in both."""
    layers: str = "encoder.layer"
    """Transformers' list of layers."""
    layer_modules: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Where there are several of theirs, ours stacks them."""
    decoder: str = ""
    """Transformers' projection to the vocabulary, which shares the embedding's weight."""
    pooler_activation: str = "tanh"
    """Of the layer between the encoder and a classifier."""
    has_modern_heads: bool = False
    """Whether the MLM head's first layer and norm have no biases, and also come before the other heads."""
    has_nsp: bool = False

    def config_of(self, spec: EncoderSpec) -> Any:
        """A new Transformers config, with what a run may have changed."""
        config = copy.deepcopy(spec.origin)
        changes = dict.fromkeys(self.dropout_keys, spec.dropout) | {self.attention_dropout_key: spec.attention_dropout}
        config.update({key: value for key, value in changes.items() if hasattr(config, key)})
        config.vocab_size = spec.vocab_size
        return config


def _common_shape(config: Any) -> dict[str, Any]:
    """What every family's config gives by these names, even where its config.json has others."""
    return {
        "vocab_size": config.vocab_size,
        "hidden_size": config.hidden_size,
        "embedding_size": config.hidden_size,
        "layers": config.num_hidden_layers,
        "heads": config.num_attention_heads,
        "max_length": config.max_position_embeddings,
        "initial_std": config.initializer_range,
    }


def _bert_shape(config: Any) -> dict[str, Any]:
    return _common_shape(config) | {
        "intermediate_size": config.intermediate_size,
        "token_types": config.type_vocab_size,
        "norm_eps": config.layer_norm_eps,
    }


def _roberta_shape(config: Any) -> dict[str, Any]:
    if config.pad_token_id is None:
        raise ValueError("its pad_token_id is null, and positions are counted from that")
    offset = config.pad_token_id + 1
    return _bert_shape(config) | {"position_offset": offset, "max_length": config.max_position_embeddings - offset}


def _distilbert_shape(config: Any) -> dict[str, Any]:
    return _common_shape(config) | {"intermediate_size": config.hidden_dim, "token_types": 0, "norm_eps": 1e-12}


def _modernbert_shape(config: Any) -> dict[str, Any]:
    kinds = config.layer_types
    return _common_shape(config) | {
        "intermediate_size": config.intermediate_size,
        "token_types": 0,
        "norm_eps": config.norm_eps,
        "windows": tuple(config.local_attention // 2 if kind == "sliding_attention" else None for kind in kinds),
        "rotary_bases": tuple(float(config.rope_parameters[kind]["rope_theta"]) for kind in kinds),
        "is_gated": True,
        "pools_mean": config.classifier_pooling == "mean",
    }


_EMBEDDINGS = {
    "encoder.embeddings.pieces": "embeddings.word_embeddings",
    "encoder.embeddings.positions": "embeddings.position_embeddings",
    "encoder.embeddings.types": "embeddings.token_type_embeddings",
    "encoder.embeddings.norm": "embeddings.LayerNorm",
}
_TWO_LAYER_CLASSIFIER = {"pooler": "classifier.dense", "classifier": "classifier.out_proj"}

BERT = Family(
    encoder=BertEncoder,
    shape=_bert_shape,
    dropout_keys=["hidden_dropout_prob"],
    attention_dropout_key="attention_probs_dropout_prob",
    required={"hidden_act": "gelu"},
    class_prefix="Bert",
    weight_prefix="bert",
    modules={
        **_EMBEDDINGS,
        "pooler": "pooler.dense",
        "nsp_head": "cls.seq_relationship",
        "mlm_head": "cls.predictions",
        "mlm_head.dense": "cls.predictions.transform.dense",
        "mlm_head.norm": "cls.predictions.transform.LayerNorm",
    },
    layer_modules={
        "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
        "attention_out": ["attention.output.dense"],
        "attention_norm": ["attention.output.LayerNorm"],
        "expand": ["intermediate.dense"],
        "contract": ["output.dense"],
        "output_norm": ["output.LayerNorm"],
    },
    decoder="cls.predictions.decoder",
    has_nsp=True,
)
_ROBERTA = replace(
    BERT,
    shape=_roberta_shape,
    class_prefix="Roberta",
    weight_prefix="roberta",
    modules={
        **_EMBEDDINGS,
        **_TWO_LAYER_CLASSIFIER,
        "mlm_head": "lm_head",
        "mlm_head.dense": "lm_head.dense",
        "mlm_head.norm": "lm_head.layer_norm",
    },
    decoder="lm_head.decoder",
    has_nsp=False,
)
_ELECTRA = replace(
    BERT,
    shape=lambda config: _bert_shape(config) | {"embedding_size": config.embedding_size},
    class_prefix="Electra",
    weight_prefix="electra",
    modules={
        **_EMBEDDINGS,
        **_TWO_LAYER_CLASSIFIER,
        "encoder.embeddings.projection": "embeddings_project",
        "mlm_head": "generator_lm_head",
        "mlm_head.dense": "generator_predictions.dense",
        "mlm_head.norm": "generator_predictions.LayerNorm",
    },
    decoder="generator_lm_head",
    pooler_activation="gelu",
    has_nsp=False,
)
_DISTILBERT = Family(
    encoder=BertEncoder,
    shape=_distilbert_shape,
    dropout_keys=["dropout"],
    attention_dropout_key="attention_dropout",
    required={"activation": "gelu"},
    class_prefix="DistilBert",
    weight_prefix="distilbert",
    modules={
        **_EMBEDDINGS,
        "pooler": "pre_classifier",
        "mlm_head": "vocab_projector",
        "mlm_head.dense": "vocab_transform",
        "mlm_head.norm": "vocab_layer_norm",
    },
    layers="transformer.layer",
    layer_modules={
        "qkv": ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
        "attention_out": ["attention.out_lin"],
        "attention_norm": ["sa_layer_norm"],
        "expand": ["ffn.lin1"],
        "contract": ["ffn.lin2"],
        "output_norm": ["output_layer_norm"],
    },
    decoder="vocab_projector",
    pooler_activation="relu",
)
_MODERNBERT = Family(
    encoder=ModernBertEncoder,
    shape=_modernbert_shape,
    dropout_keys=["mlp_dropout", "embedding_dropout"],
    attention_dropout_key="attention_dropout",
    required={
        "hidden_activation": "gelu",
        "classifier_activation": "gelu",
        **dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], False),
        "decoder_bias": True,
    },
    class_prefix="ModernBert",
    weight_prefix="model",
    modules={
        "encoder.embeddings.pieces": "embeddings.tok_embeddings",
        "encoder.embeddings.norm": "embeddings.norm",
        "encoder.final_norm": "final_norm",
        "mlm_head": "decoder",
        "mlm_head.dense": "head.dense",
        "mlm_head.norm": "head.norm",
        "pooler": "head.dense",
        "pooler.norm": "head.norm",
        "qa_outputs": "classifier",
    },
    layers="layers",
    layer_modules={
        "attention_norm": ["attn_norm"],
        "qkv": ["attn.Wqkv"],
        "attention_out": ["attn.Wo"],
        "output_norm": ["mlp_norm"],
        "expand": ["mlp.Wi"],
        "contract": ["mlp.Wo"],
    },
    decoder="decoder",
    pooler_activation="gelu",
    has_modern_heads=True,
)
# By Transformers' `model_type`.
FAMILIES = {
    "bert": BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": replace(_ROBERTA, class_prefix="XLMRoberta"),
    "camembert": replace(_ROBERTA, class_prefix="Camembert"),
    "distilbert": _DISTILBERT,
    "electra": _ELECTRA,
    "modernbert": _MODERNBERT,
}

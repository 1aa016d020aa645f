"""From a Transformers config to a spec and a family, and back."""

from collections.abc import Mapping
from typing import Any

from transformers import CONFIG_MAPPING, MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING, MODEL_MAPPING

from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.io.errors import InputError
from spanbert_fast.model import unfused
from spanbert_fast.model.families import FAMILIES, Family
from spanbert_fast.model.sizes import MODERN, size_settings
from spanbert_fast.model.spec import EncoderSpec

HINT = "Give the hub name or folder of a text encoder, such as BERT, RoBERTa or ModernBERT."


def config_from(settings: Mapping[str, Any], model: str) -> Any:
    """From the content of a config.json. `model` is for messages."""
    model_type = settings.get("model_type", "bert")
    if not isinstance(model_type, str) or model_type not in CONFIG_MAPPING:
        raise InputError(
            f"{model}: its model_type is {model_type!r}, which this version of Transformers does not have, and a "
            f"model's own code is never run. {HINT}"
        )
    arguments: dict[str, Any] = {**settings, "tie_word_embeddings": True}
    arguments.pop("model_type", None)
    return CONFIG_MAPPING[model_type](**arguments)


def spec_of(config: Any, model: str = "the config") -> EncoderSpec:
    """`model` is for messages."""
    _require_encoder(config, model)
    is_fused = _is_fused(config)
    family = FAMILIES[config.model_type] if is_fused else unfused.family_for(config)
    return EncoderSpec(
        family=config.model_type,
        is_fused=is_fused,
        dropout=getattr(config, family.dropout_keys[0], 0.0),
        attention_dropout=getattr(config, family.attention_dropout_key, 0.0),
        origin=config,
        **family.shape(config),
    )


def family_of(spec: EncoderSpec) -> Family:
    return FAMILIES[spec.family] if spec.is_fused else unfused.family_for(spec.origin)


def spec_of_size(size: str, vocab_size: int, tokenizer: HfTokenizer | None = None) -> EncoderSpec:
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id", None) for name in ("pad", "cls", "sep")}
    settings = {"vocab_size": vocab_size, "pad_token_id": ids["pad_token_id"], **size_settings(size)}
    if size in MODERN:
        ids |= {"bos_token_id": ids["cls_token_id"], "eos_token_id": ids["sep_token_id"]}
        settings |= {"model_type": "modernbert", "classifier_pooling": "mean", **ids}
    return spec_of(config_from(settings, size))


def config_of(spec: EncoderSpec) -> Any:
    return family_of(spec).config_of(spec)


def _is_fused(config: Any) -> bool:
    if config.model_type not in FAMILIES:
        return False
    rotations = config.rope_parameters if hasattr(type(config), "rope_parameters") else {}
    are_rotations_plain = all(rotation["rope_type"] == "default" for rotation in rotations.values())
    required = FAMILIES[config.model_type].required
    return are_rotations_plain and all(getattr(config, key) == value for key, value in required.items())


def _require_encoder(config: Any, model: str) -> None:
    kind = type(config)
    generates = kind in MODEL_FOR_CAUSAL_LM_MAPPING and kind not in MODEL_FOR_MASKED_LM_MAPPING
    has_decoder = getattr(config, "is_decoder", False) or getattr(config, "is_encoder_decoder", False)
    reads_text = all(hasattr(config, key) for key in ("vocab_size", "hidden_size", "max_position_embeddings"))
    if generates or has_decoder or not reads_text or kind not in MODEL_MAPPING:
        raise InputError(f"{model}: it is a {config.model_type!r} model, and not a text encoder alone. {HINT}")
    # Transformers 5 would ignore this setting, and so compute nonsense too.
    positions = getattr(config, "position_embedding_type", "absolute")
    if config.model_type in FAMILIES and not hasattr(type(config), "rope_parameters") and positions != "absolute":
        raise InputError(
            f"{model}: its position_embedding_type is {positions!r}, and only 'absolute' is supported. {HINT}"
        )

"""Weights to and from Hugging Face folders.

The encoder and the MLM head are saved as a `BertForMaskedLM`. The SBO head has a file of its own beside them.
"""

import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import AutoConfig, BertConfig
from transformers.utils import cached_file

from spanbert_fast.errors import InputError
from spanbert_fast.files import check_version
from spanbert_fast.hub import loading
from spanbert_fast.model.sizes import SIZES

FORMAT_VERSION = 1
WEIGHTS_FILE = "model.safetensors"
_SBO_FILE = "span_boundary.safetensors"
_VERSION_KEY = "spanbert_fast_format_version"
_REMEDY = f"Give --model a size ({', '.join(SIZES)}), or the hub name or folder of a BERT model."

# Our modules and Transformers'. Where there are several of theirs, ours stacks them.
_MODULES = {
    "encoder.embeddings.pieces": ["bert.embeddings.word_embeddings"],
    "encoder.embeddings.positions": ["bert.embeddings.position_embeddings"],
    "encoder.embeddings.types": ["bert.embeddings.token_type_embeddings"],
    "encoder.embeddings.norm": ["bert.embeddings.LayerNorm"],
    "mlm_head": ["cls.predictions"],
    "mlm_head.dense": ["cls.predictions.transform.dense"],
    "mlm_head.norm": ["cls.predictions.transform.LayerNorm"],
}
_LAYER_MODULES = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "attention_out": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "expand": ["intermediate.dense"],
    "contract": ["output.dense"],
    "output_norm": ["output.LayerNorm"],
}


def _their_names(name: str) -> list[str]:
    module, parameter = name.rsplit(".", 1)
    if layer := re.fullmatch(r"encoder\.layers\.(\d+)\.(\w+)", module):
        return [f"bert.encoder.layer.{layer[1]}.{theirs}.{parameter}" for theirs in _LAYER_MODULES[layer[2]]]
    return [f"{theirs}.{parameter}" for theirs in _MODULES[module]]


def check_config(config: BertConfig, name: str) -> None:
    """Refuse what our encoder would compute differently from Transformers."""
    required = {
        "model_type": "bert",
        "hidden_act": "gelu",
        "position_embedding_type": "absolute",
        "is_decoder": False,
        "tie_word_embeddings": True,
    }
    for key, value in required.items():
        if (found := getattr(config, key, value)) != value:
            raise InputError(f"{name}: its {key} is {found!r}, and only {value!r} is supported. {_REMEDY}")


def model_identity(name: str | Path) -> str:
    """The same however a folder's path is spelled. It may since have gone, so a hub name is known by its form."""
    is_path = name not in SIZES and (Path(name).exists() or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", str(name)))
    return str(Path(name).resolve() if is_path else name)


def read_config(name: str) -> BertConfig:
    with loading("model", name, _REMEDY):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    check_config(config, name)
    check_version(Path(name), getattr(config, _VERSION_KEY, FORMAT_VERSION), FORMAT_VERSION)
    return config


def load_weights(model: nn.Module, name: str) -> list[str]:
    """Fill the model from a hub name or folder, and return the heads that were not there."""
    from transformers import BertForMaskedLM  # Slow to import, and a model from scratch does not need it.

    with loading("model", name, _REMEDY):
        loaded: Any = BertForMaskedLM.from_pretrained(
            name, dtype=torch.float32, weights_only=True, output_loading_info=True
        )
        theirs, report = loaded
        if missing := sorted(key for key in report["missing_keys"] if key.startswith("bert.")):
            raise InputError(f"{name}: {len(missing)} encoder weights are missing, such as {missing[0]}. {_REMEDY}")
        found = {key: value for key, value in theirs.state_dict().items() if key not in report["missing_keys"]}
        state = {
            ours: torch.cat([found[key] for key in _their_names(ours)])
            for ours in model.state_dict()
            if not ours.startswith("sbo_head.") and all(key in found for key in _their_names(ours))
        }
        if hasattr(theirs.config, _VERSION_KEY):
            sbo_path = cached_file(name, _SBO_FILE, _raise_exceptions_for_missing_entries=False)
            state |= load_file(sbo_path) if sbo_path else {}
        absent = model.load_state_dict(state, strict=False).missing_keys
    return [head for head in ("MLM", "SBO") if any(key.startswith(head.lower()) for key in absent)]


def save_weights(state: Mapping[str, Tensor], config: BertConfig, folder: Path) -> None:
    theirs: dict[str, Tensor] = {}
    sbo = {}
    for name, tensor in state.items():
        if name.startswith("sbo_head."):
            sbo[name] = tensor
        else:
            names = _their_names(name)
            theirs.update(zip(names, tensor.chunk(len(names)), strict=True))
    saved = copy.deepcopy(config)
    saved.update({"architectures": ["BertForMaskedLM"], "dtype": tensor.dtype, _VERSION_KEY: FORMAT_VERSION})
    saved.save_pretrained(folder)
    save_tensors(theirs, folder / WEIGHTS_FILE)
    save_tensors(sbo, folder / _SBO_FILE)


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    # safetensors makes its files private, whatever the umask, and refuses tensors that share memory.
    path.touch()
    mode = path.stat().st_mode
    own = {name: t.to("cpu", copy=t.nbytes != t.untyped_storage().nbytes()) for name, t in tensors.items()}
    save_file(own, path, {"format": "pt"})
    path.chmod(mode)

"""Reading any BERT's config and tensors, from the hub, a folder or the SpanBERT authors' files. No code is run."""

import pickle
import re
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import BertConfig
from transformers.utils import cached_file

from spanbert_fast.console import say
from spanbert_fast.errors import InputError
from spanbert_fast.files import RUN_RECIPE, check_version, checksum, read_json
from spanbert_fast.hub import loading
from spanbert_fast.model.integrity import IF_ON_PURPOSE, changed_weights

FORMAT_VERSION = 1
VERSION_KEY = "spanbert_fast_format_version"
TASK_KEY = "spanbert_fast_task"  # Under it, config.json holds what a task needs in prediction.
WEIGHTS_FILE, SBO_FILE = "model.safetensors", "span_boundary.safetensors"
PIECES = "embeddings.word_embeddings.weight"
REMEDY = "Give --model the hub name or folder of a BERT model."
# In order of preference. model.pt is the authors' file with heads.
_WEIGHT_FILES = (
    WEIGHTS_FILE,
    f"{WEIGHTS_FILE}.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "model.pt",
)
_HEADS = {
    "ForSequenceClassification": "classifying texts",
    "ForTokenClassification": "labelling tokens",
    "ForMultipleChoice": "multiple choice",
    "ForQuestionAnswering": "answering questions",
}
_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt")


def folder_of(name: str) -> str:
    """A model may be named by its file of weights."""
    path = Path(name)
    if path.is_file() and path.suffix.lower() not in _WEIGHT_SUFFIXES:
        raise InputError(
            f"{name}: this file holds no weights that can be read. If it is an archive, unpack it. {REMEDY}"
        )
    if (path / RUN_RECIPE).is_file() and not (path / "config.json").exists():
        inner = path / "model" if (path / "model").exists() else f"a folder in {path / 'checkpoints'}"
        raise InputError(f"{name}: this is a run's folder. Give --model {inner}.")
    return str(path.absolute().parent) if path.is_file() else name


def weights_checksum(name: str) -> str | None:
    """None unless they are on disk under this name. That of an index is followed by its shards', each after a +."""
    first = next(filter(Path.is_file, [Path(name), *(Path(name, file) for file in _WEIGHT_FILES)]), None)
    if first is None:
        return None
    files = [first, *(first.with_name(shard) for shard in _shards(first))]
    return "+".join(f"{checksum(path):08x}" if path.is_file() else "missing" for path in files)


def check_config(config: BertConfig, name: str) -> None:
    """Refuse what our encoder would compute differently from Transformers."""
    required = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    for key, value in required.items():
        if (found := getattr(config, key, value)) != value:
            raise InputError(f"{name}: its {key} is {found!r}, and only {value!r} is supported. {REMEDY}")


def other_head(config: BertConfig, architecture: str) -> str | None:
    """What the model's head is for, if it is not the `architecture`'s. Several keep their weights under one name."""
    names = config.architectures or ()
    ends = [end for end in _HEADS if any(str(name).endswith(end) for name in names)]
    return _HEADS[ends[0]] if ends and not architecture.endswith(tuple(ends)) else None


def read_config(name: str) -> BertConfig:
    folder = folder_of(name)
    with loading("model", folder, REMEDY):
        if Path(folder).is_dir():
            files = [path for file in ("config.json", "bert_config.json") if (path := Path(folder, file)).is_file()]
        else:
            files = [Path(str(cached_file(name, "config.json")))]
        settings = read_json(files[0], REMEDY) if files else _settings_from_shapes(name)
        if (kind := settings.pop("model_type", "bert")) != "bert":
            raise InputError(f"{name}: its model_type is {kind!r}, and only 'bert' is supported. {REMEDY}")
        config = BertConfig(**settings | {"tie_word_embeddings": True})
    check_config(config, name)
    check_version(Path(name), getattr(config, VERSION_KEY, FORMAT_VERSION), FORMAT_VERSION)
    return config


def _settings_from_shapes(name: str) -> dict[str, int]:
    """The authors' file with heads has no config. Nothing in a file tells the head count, but theirs is known."""
    tensors = read_tensors(name)
    if not any(key.startswith("cls.pair_target_predictions.") for key in tensors) or PIECES not in tensors:
        raise InputError(f"{name}: there is no config.json here. {REMEDY}")
    pieces, width = tensors[PIECES].shape
    return {
        "vocab_size": pieces,
        "hidden_size": width,
        "num_attention_heads": max(1, width // 64),
        "num_hidden_layers": sum(key.endswith("attention.self.query.weight") for key in tensors),
        "intermediate_size": len(tensors["encoder.layer.0.intermediate.dense.weight"]),
        "max_position_embeddings": len(tensors["embeddings.position_embeddings.weight"]),
        "type_vocab_size": len(tensors["embeddings.token_type_embeddings.weight"]),
    }


def read_tensors(name: str) -> dict[str, Tensor]:
    """Under the names of Transformers' `BertModel` and its heads, with no prefix."""
    folder = folder_of(name)

    def fetch(file: str) -> str | None:
        return cached_file(
            folder, file, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
        )

    with loading("model", folder, REMEDY):
        if not (path := name if folder != name else next(filter(None, map(fetch, _WEIGHT_FILES)), None)):
            raise InputError(f"{name}: cannot load a model: it has no {WEIGHTS_FILE} or pytorch_model.bin. {REMEDY}")
        paths = [str(cached_file(folder, shard)) for shard in _shards(Path(path))] or [path]
        if (config := fetch("config.json")) and VERSION_KEY.encode() in Path(config).read_bytes():
            paths += filter(None, [fetch(SBO_FILE)])
        tensors = {_plain_name(key): tensor for path in paths for key, tensor in _read_file(path).items()}
    if change := changed_weights(Path(folder)):  # Not an error, since Transformers may have saved over it.
        say(f"warning: {change}, so the model may be damaged. Restore it from a copy. {IF_ON_PURPOSE}")
    return tensors


def _shards(path: Path) -> list[str]:
    """The files that an index names. A file of weights names none."""
    if path.suffix != ".json":
        return []
    match read_json(path, REMEDY):
        case {"weight_map": dict(files)}:
            return sorted(set(map(str, files.values())))
    raise InputError(f"{path}: it has no weight_map. {REMEDY}")


def _read_file(path: str) -> dict[str, Tensor]:
    if path.lower().endswith(".safetensors"):
        return load_file(path)
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path}: it is damaged, or holds more than tensors and could run code when opened. If you trust it, save "
            "its state dict alone."
        ) from None
    return {key: value for key, value in content.items() if isinstance(value, Tensor)}


def _plain_name(key: str) -> str:
    key = key.removeprefix("module.").removeprefix("decoder.").removeprefix("bert.")
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", key))

"""Reading a model's tensors from the hub, a folder or the SpanBERT authors' files. No code is run."""

import pickle
import re
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import RUN_RECIPE, checksum, read_json
from spanbert_fast.io.hub import fetch, loading
from spanbert_fast.model.configs import HINT
from spanbert_fast.model.integrity import CHECKSUMS, IF_ON_PURPOSE, changed_weights

WEIGHTS_FILE, SBO_FILE = "model.safetensors", "span_boundary.safetensors"
# In order of preference. model.pt is the authors' file with heads.
_WEIGHT_FILES = (
    WEIGHTS_FILE,
    f"{WEIGHTS_FILE}.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "model.pt",
)
_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt")


def folder_of(name: str) -> str:
    """A model may be named by its file of weights."""
    path = Path(name)
    if path.is_file() and path.suffix.lower() not in _WEIGHT_SUFFIXES:
        raise InputError(f"{name}: this file holds no weights that can be read. If it is an archive, unpack it. {HINT}")
    if (path / RUN_RECIPE).is_file() and not (path / "config.json").exists():
        inner = path / "model" if (path / "model").exists() else f"a folder in {path / 'checkpoints'}"
        raise InputError(f"{name}: this is a run's folder. Give {inner} instead.")
    return str(path.absolute().parent) if path.is_file() else name


def weights_checksum(name: str) -> str | None:
    """None unless they are on disk under this name. That of an index is followed by its shards', each after a +."""
    first = next(filter(Path.is_file, [Path(name), *(Path(name, file) for file in _WEIGHT_FILES)]), None)
    if first is None:
        return None
    files = [first, *(first.with_name(shard) for shard in _shards(first))]
    return "+".join(f"{checksum(path):08x}" if path.is_file() else "missing" for path in files)


def read_tensors(name: str, revision: str | None, prefix: str, is_ours: bool) -> dict[str, Tensor]:
    """Under Transformers' names, without the family's `prefix`. One of our models may have an SBO head."""
    folder = folder_of(name)
    with loading("model", folder, HINT):
        candidates = (fetch(folder, file, revision) for file in _WEIGHT_FILES)
        first = Path(name) if folder != name else next(filter(None, candidates), None)
        if first is None:
            raise InputError(f"{name}: cannot load a model: it has no {WEIGHTS_FILE} or pytorch_model.bin. {HINT}")
        paths = [fetch(folder, shard, revision, is_required=True) for shard in _shards(first)] or [first]
        if is_ours:
            paths.append(fetch(folder, SBO_FILE, revision))
        checksums = fetch(folder, CHECKSUMS, revision) if is_ours else None
        tensors: dict[str, Tensor] = {}
        for path in filter(None, paths):
            tensors |= {_plain_name(key, prefix): tensor for key, tensor in _read_file(path).items()}
    if change := changed_weights(checksums.parent if checksums else Path(folder)):
        raise InputError(f"{change}, so the model may be damaged. Restore it from a copy. {IF_ON_PURPOSE}")
    return tensors


def _shards(path: Path) -> list[str]:
    """The files that an index names. A file of weights names none."""
    if path.suffix != ".json":
        return []
    match read_json(path, HINT):
        case {"weight_map": dict(files)}:
            return sorted(set(map(str, files.values())))
    raise InputError(f"{path}: it has no weight_map. {HINT}")


def _read_file(path: Path) -> dict[str, Tensor]:
    if path.suffix.lower() == ".safetensors":
        return load_file(path)
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path}: it is damaged, or holds more than tensors and could run code when opened. If you trust it, save "
            "its state dict alone."
        ) from None
    return {key: value for key, value in content.items() if isinstance(value, Tensor)}


def _plain_name(key: str, prefix: str) -> str:
    key = re.sub(r"^decoder\.(?=bert\.|cls\.)", "", key.removeprefix("module."))  # The authors' file has that.
    key = key.removeprefix(f"{prefix}.")
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", key))

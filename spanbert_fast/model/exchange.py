"""Our weights to and from Transformers' names. The SBO head, which Transformers lacks, has a file of its own."""

import copy
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import BertConfig

from spanbert_fast.errors import InputError
from spanbert_fast.model.integrity import write_checksums
from spanbert_fast.model.pretrained import (
    FORMAT_VERSION,
    PIECES,
    REMEDY,
    SBO_FILE,
    TASK_KEY,
    VERSION_KEY,
    WEIGHTS_FILE,
    read_tensors,
)

# Our modules and Transformers'. Where there are several of theirs, ours stacks them. Any other has one name in both.
_MODULES = {
    "encoder.embeddings.pieces": "embeddings.word_embeddings",
    "encoder.embeddings.positions": "embeddings.position_embeddings",
    "encoder.embeddings.types": "embeddings.token_type_embeddings",
    "encoder.embeddings.norm": "embeddings.LayerNorm",
    "pooler": "pooler.dense",
    "nsp_head": "cls.seq_relationship",
    "mlm_head": "cls.predictions",
    "mlm_head.dense": "cls.predictions.transform.dense",
    "mlm_head.norm": "cls.predictions.transform.LayerNorm",
}
_LAYER_MODULES = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "attention_out": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "expand": ["intermediate.dense"],
    "contract": ["output.dense"],
    "output_norm": ["output.LayerNorm"],
}
# The SBO head in the authors' released file.
_RELEASED_SBO = {
    "cls.pair_target_predictions": "sbo_head",
    "cls.pair_target_predictions.position_embeddings": "sbo_head.positions",
    "cls.pair_target_predictions.mlp_layer_norm.linear1": "sbo_head.first",
    "cls.pair_target_predictions.mlp_layer_norm.layer_norm1": "sbo_head.first_norm",
    "cls.pair_target_predictions.mlp_layer_norm.linear2": "sbo_head.second",
    "cls.pair_target_predictions.mlp_layer_norm.layer_norm2": "sbo_head.second_norm",
}
_BY_PIECE = ("encoder.embeddings.pieces.weight", "mlm_head.bias", "sbo_head.bias")
_POSITIONS, _DECODER = "sbo_head.positions.weight", "cls.predictions.decoder"


def _their_names(name: str) -> list[str]:
    module, _, parameter = name.rpartition(".")
    if layer := re.fullmatch(r"encoder\.layers\.(\d+)\.(\w+)", module):
        return [f"encoder.layer.{layer[1]}.{theirs}.{parameter}" for theirs in _LAYER_MODULES[layer[2]]]
    return [f"{_MODULES.get(module, module)}.{parameter}"]


@torch.no_grad()
def load_weights(model: nn.Module, name: str, replaced: Collection[str] = (), new_pieces: int = 0) -> dict[str, bool]:
    """Fill the model from a hub name or folder. Return the heads left as they were, and which of them it had.

    The model's last `new_pieces` are not in the file. Each starts as the others' mean, plus its own random values.
    """
    wanted = model.state_dict()
    found = _with_heads_as_ours(read_tensors(name), wanted)
    missing = [ours for ours in wanted if not all(key in found for key in _their_names(ours))]
    if lost := [ours for ours in missing if ours.startswith("encoder.")]:
        raise InputError(
            f"{name}: {len(lost)} encoder weights are missing, such as {_their_names(lost[0])[0]}. {REMEDY}"
        )
    if f"encoder.layer.{len(model.get_submodule('encoder.layers'))}.output.dense.weight" in found:  # type: ignore[arg-type]
        raise InputError(f"{name}: its weights have more layers than its config says. Restore its own config.json.")
    left = {ours.partition(".")[0]: False for ours in missing}
    left |= {head: any(key.startswith(f"{head}.") for key in found) for head in replaced}
    for ours, whole in wanted.items():
        if ours.partition(".")[0] not in left:
            tensor = whole[:-new_pieces] if new_pieces and ours in _BY_PIECE else whole
            for key, part in zip(keys := _their_names(ours), tensor.chunk(len(keys)), strict=True):
                if not found[key].is_floating_point() or found[key].itemsize < 2:
                    raise InputError(f"{name}: {key} is quantised ({found[key].dtype}). Use the unquantised model.")
                if found[key].shape != part.shape:
                    raise InputError(
                        f"{name}: {key} has the shape {list(found[key].shape)}, and its config says "
                        f"{list(part.shape)}. Restore its own config.json."
                    )
                part.copy_(found[key])
            if tensor is not whole:
                whole[-new_pieces:] += tensor.mean(0)
    return left


def _with_heads_as_ours(tensors: dict[str, Tensor], wanted: Mapping[str, Tensor]) -> dict[str, Tensor]:
    found = {}
    for key, tensor in tensors.items():
        module, _, parameter = key.rpartition(".")
        found[f"{_RELEASED_SBO.get(module, module)}.{parameter}"] = tensor
    if _POSITIONS in found and _POSITIONS in wanted:  # Their table is shorter. Later pieces share its last row.
        found[_POSITIONS] = found[_POSITIONS][
            torch.arange(len(wanted[_POSITIONS])).clamp(max=len(found[_POSITIONS]) - 1)
        ]
    # These two are one tensor with the decoder's, and a file may hold either name.
    for own, decoder in ((PIECES, f"{_DECODER}.weight"), ("cls.predictions.bias", f"{_DECODER}.bias")):
        if decoder in found:
            found.setdefault(own, found[decoder])
    if f"{_DECODER}.weight" in found and not torch.equal(found[f"{_DECODER}.weight"], found[PIECES]):
        found.pop("cls.predictions.bias", None)  # An MLM head with a decoder of its own is of no use here.
    return found


def save_weights(
    state: Mapping[str, Tensor],
    config: BertConfig,
    folder: Path,
    architecture: str = "BertForMaskedLM",
    settings: Mapping[str, Any] | None = None,
) -> None:
    """`settings` join the config."""
    theirs: dict[str, Tensor] = {}
    sbo = {}
    for name, tensor in state.items():
        if name.startswith("sbo_head."):
            sbo[name] = tensor
        else:
            names = [f"bert.{key}" if name.startswith(("encoder.", "pooler.")) else key for key in _their_names(name)]
            theirs.update(zip(names, tensor.chunk(len(names)), strict=True))
    saved = copy.deepcopy(config)
    # Those of the task that the starting model had, which would size its head wrongly in Transformers.
    for key in (TASK_KEY, "finetuning_task"):
        vars(saved).pop(key, None)
    saved.update(
        {"id2label": {0: "LABEL_0", 1: "LABEL_1"}, "label2id": {"LABEL_0": 0, "LABEL_1": 1}, "problem_type": None}
    )
    saved.update(
        {"architectures": [architecture], "dtype": tensor.dtype, VERSION_KEY: FORMAT_VERSION, **(settings or {})}
    )
    saved.save_pretrained(folder)
    save_tensors(theirs, folder / WEIGHTS_FILE)
    if sbo:
        save_tensors(sbo, folder / SBO_FILE)
    write_checksums(folder, [WEIGHTS_FILE, *[SBO_FILE] * bool(sbo)])


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    # safetensors makes its files private, whatever the umask, and refuses tensors that share memory.
    path.touch()
    mode = path.stat().st_mode
    save_file({name: _with_own_storage(tensor.cpu()) for name, tensor in tensors.items()}, path, {"format": "pt"})
    path.chmod(mode)


def _with_own_storage(tensor: Tensor) -> Tensor:
    """A slice of a tensor as a whole one, with no copy."""
    if tensor.nbytes == tensor.untyped_storage().nbytes():
        return tensor
    return torch.from_numpy(tensor.reshape(-1).view(torch.uint8).numpy()).view(tensor.dtype).view(tensor.shape)

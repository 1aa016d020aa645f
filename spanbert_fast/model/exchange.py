"""Our weights to and from Transformers' names. The SBO head, which Transformers lacks, has a file of its own."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor

from spanbert_fast.io.errors import InputError
from spanbert_fast.model.configs import HINT, config_of, family_of
from spanbert_fast.model.families import Family
from spanbert_fast.model.integrity import write_checksums
from spanbert_fast.model.saved import FORMAT_VERSION, TASK_KEY, VERSION_KEY, SavedModel
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.model.weight_files import SBO_FILE, WEIGHTS_FILE

# The SBO head in the authors' released file.
_RELEASED_SBO = {
    "cls.pair_target_predictions": "sbo_head",
    "cls.pair_target_predictions.position_embeddings": "sbo_head.positions",
    "cls.pair_target_predictions.mlp_layer_norm.linear1": "sbo_head.first",
    "cls.pair_target_predictions.mlp_layer_norm.layer_norm1": "sbo_head.first_norm",
    "cls.pair_target_predictions.mlp_layer_norm.linear2": "sbo_head.second",
    "cls.pair_target_predictions.mlp_layer_norm.layer_norm2": "sbo_head.second_norm",
}
_EMBEDDING, _MLM_BIAS = "encoder.embeddings.pieces.weight", "mlm_head.bias"
_BY_TOKEN = (_EMBEDDING, _MLM_BIAS, "sbo_head.bias")
_IN_EVERY_FAMILY = {"tagger": "classifier"}
_POSITIONS = "sbo_head.positions.weight"
# Before the names of Transformers' own modules, in an encoder or a head that is not fused.
_WRAPPER = re.compile(r"encoder\.model\.|\w+\.parts\.")


class Rows(NamedTuple):
    """For each index along a weight's dimension: the saved weight's index, or None for a new one."""

    dimension: int
    sources: Sequence[int | None]


def rows_from(names: Sequence[object], saved_names: Sequence[object], dimension: int = 0) -> Rows:
    """The names say what each index is for."""
    numbers = {name: number for number, name in enumerate(saved_names)}
    return Rows(dimension, [numbers.get(name) for name in names])


def _their_names(name: str, family: Family) -> list[str]:
    if wrapper := _WRAPPER.match(name):
        return [name[wrapper.end() :]]
    module, _, parameter = name.rpartition(".")
    if layer := re.fullmatch(r"encoder\.layers\.(\d+)\.(\w+)", module):
        return [f"{family.layers}.{layer[1]}.{theirs}.{parameter}" for theirs in family.layer_modules[layer[2]]]
    return [f"{family.modules.get(module) or _IN_EVERY_FAMILY.get(module, module)}.{parameter}"]


@torch.no_grad()
def load_weights(
    state: Mapping[str, Tensor],
    saved: SavedModel,
    replaced: Collection[str] = (),
    rearranged: Mapping[str, Rows] | None = None,
) -> dict[str, bool]:
    """Copy a model's weights into a state dict. Return the heads left as they were, and whether the model had each.

    The state may have more tokens than the model. Each of those starts as the others' mean, plus its random values.
    The `rearranged` weights are of a head whose labels have changed.
    """
    family, known_tokens = family_of(saved.spec), saved.spec.vocab_size
    found = _with_heads_as_ours(saved.tensors(), state, family)
    missing = [ours for ours in state if not all(key in found for key in _their_names(ours, family))]
    lacks_pooler = [ours for ours in missing if ours.startswith("encoder.model.pooler.")]  # As a masked model does.
    missing = [ours for ours in missing if ours not in lacks_pooler]
    if lost := [ours for ours in missing if ours.startswith("encoder.")]:
        example = _their_names(lost[0], family)[0]
        raise InputError(f"{saved.name}: {len(lost)} encoder weights are missing, such as {example}. {HINT}")
    if any(key.startswith(f"{family.layers}.{saved.spec.layers}.") for key in found):
        raise InputError(
            f"{saved.name}: its weights have more layers than its config says. Restore its own config.json."
        )
    left = {ours.partition(".")[0]: False for ours in missing}
    left |= {head: head not in left for head in replaced}
    for ours, whole in state.items():
        if ours.partition(".")[0] in left or ours in lacks_pooler:
            continue
        keys = _their_names(ours, family)
        if rearranged and ours in rearranged:
            dimension, sources = rearranged[ours]
            for target, source in enumerate(sources):
                if source is not None:
                    whole.select(dimension, target).copy_(found[keys[0]].select(dimension, source))
            continue
        is_unfused_table = ours.startswith("encoder.model.") and found[keys[0]].shape[:1] == (known_tokens,)
        known = whole[:known_tokens] if ours in _BY_TOKEN or is_unfused_table else whole
        for key, part in zip(keys, known.chunk(len(keys)), strict=True):
            _require_fit(found[key], part, f"{saved.name}: {key}")
            part.copy_(found[key])
        if len(known) < len(whole):
            whole[known_tokens:] += known.mean(0)
    return left


def _require_fit(found: Tensor, wanted: Tensor, subject: str) -> None:
    if wanted.is_floating_point() and (not found.is_floating_point() or found.itemsize < 2):
        raise InputError(f"{subject} is quantised ({found.dtype}). Use the unquantised model.")
    if found.shape != wanted.shape:
        raise InputError(
            f"{subject} has the shape {list(found.shape)}, and its config says {list(wanted.shape)}. Restore its own "
            "config.json."
        )


def _with_heads_as_ours(tensors: dict[str, Tensor], wanted: Mapping[str, Tensor], family: Family) -> dict[str, Tensor]:
    found = {}
    for key, tensor in tensors.items():
        module, _, parameter = key.rpartition(".")
        found[f"{_RELEASED_SBO.get(module, module)}.{parameter}"] = tensor
    if _POSITIONS in found and _POSITIONS in wanted:  # Their table is shorter. Later tokens share its last entry.
        entries = torch.arange(len(wanted[_POSITIONS])).clamp(max=len(found[_POSITIONS]) - 1)
        found[_POSITIONS] = found[_POSITIONS][entries]
    if not family.decoder:
        return found
    # These two are one tensor with the decoder's, and a file may hold either name.
    [embedding], [bias] = _their_names(_EMBEDDING, family), _their_names(_MLM_BIAS, family)
    for key, decoder_key in ((embedding, f"{family.decoder}.weight"), (bias, f"{family.decoder}.bias")):
        if decoder_key in found:
            found.setdefault(key, found[decoder_key])
    if f"{family.decoder}.weight" in found and not torch.equal(found[f"{family.decoder}.weight"], found[embedding]):
        found.pop(bias, None)  # An MLM head with a decoder of its own is of no use here.
    return found


def save_weights(
    state: Mapping[str, Tensor],
    spec: EncoderSpec,
    folder: Path,
    architecture: str = "ForMaskedLM",
    settings: Mapping[str, Any] | None = None,
) -> None:
    """`architecture` is how the name of Transformers' class ends. `settings` join the config."""
    family = family_of(spec)
    theirs: dict[str, Tensor] = {}
    sbo = {}
    for name, tensor in state.items():
        if name.startswith("sbo_head."):
            sbo[name] = tensor
        else:
            names = _their_names(name, family)
            if name.startswith("encoder.") or (name.startswith("pooler.") and names[0].startswith("pooler.")):
                names = [f"{family.weight_prefix}.{key}" for key in names]
            theirs.update(zip(names, tensor.chunk(len(names)), strict=True))
    config, dtype = config_of(spec), next(tensor.dtype for tensor in state.values() if tensor.is_floating_point())
    # Those of the task that the starting model had, which would size its head wrongly in Transformers.
    for key in (TASK_KEY, "finetuning_task"):
        vars(config).pop(key, None)
    no_task = {"id2label": {0: "LABEL_0", 1: "LABEL_1"}, "label2id": {"LABEL_0": 0, "LABEL_1": 1}, "problem_type": None}
    ours = {"architectures": [family.class_prefix + architecture], "dtype": dtype, VERSION_KEY: FORMAT_VERSION}
    config.update(no_task | ours | dict(settings or {}))
    config.save_pretrained(folder)
    save_tensors(theirs, folder / WEIGHTS_FILE)
    if sbo:
        save_tensors(sbo, folder / SBO_FILE)
    write_checksums(folder, [WEIGHTS_FILE, SBO_FILE] if sbo else [WEIGHTS_FILE])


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

"""Loading a fine-tuned model for one task, and refusing one that is for another."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from spanbert_fast.inference.exported import ExportedModel, read_manifest
from spanbert_fast.inference.model import FineTunedModel
from spanbert_fast.io.errors import InputError, import_extra
from spanbert_fast.io.files import EXPORT_MANIFEST


def load_fine_tuned(
    model: str | os.PathLike[str],
    revision: str | None,
    task_names: Sequence[str],
    head: str,
    tokenizer: str | os.PathLike[str] | None = None,
    takes_tokenizer: bool = False,
) -> FineTunedModel:
    """`task_names` are those under which a model may have been trained, the usual one first."""
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"the model is {model!r}, but it must be a folder or a hub name.")
    opened: FineTunedModel
    if is_exported(model):
        if tokenizer is not None:
            raise InputError(f"{model}: an exported model keeps its own tokenizer. Leave --tokenizer out.")
        opened = ExportedModel(Path(model), head, task_names[0])
    else:
        _require_pytorch(model)
        from spanbert_fast.inference.torch_model import TorchModel

        opened = TorchModel(model, revision, tokenizer, takes_tokenizer, head, task_names[0])
    if opened.task not in (None, *task_names):
        raise InputError(f"{opened.lack}, being fine-tuned for {opened.task}. Use `predict {opened.task}`.")
    return opened


def task_settings(model: str | os.PathLike[str], revision: str | None) -> Mapping[str, Any]:
    """With neither its weights nor its tokenizer read."""
    if is_exported(model):
        return read_manifest(Path(model)).get("settings", {})
    _require_pytorch(model)
    from spanbert_fast.model.saved import read_model

    return read_model(model, revision).task_settings


def is_exported(model: str | os.PathLike[str]) -> bool:
    return os.path.isfile(Path(model, EXPORT_MANIFEST))  # noqa: PTH113  It raises nothing, whatever the name.


def _require_pytorch(model: str | os.PathLike[str]) -> None:
    if Path(model).suffix == ".onnx" and not os.path.isdir(model):  # noqa: PTH112
        raise InputError(f"{model}: a graph alone cannot be used. Give the whole folder that `export` wrote.")
    import_extra("torch", f"{model} is no folder that `export` wrote, so it")

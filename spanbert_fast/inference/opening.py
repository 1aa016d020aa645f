"""Loading a fine-tuned model for one task, and refusing one that is for another."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from spanbert_fast.inference.exported import ExportedModel, read_manifest
from spanbert_fast.inference.model import FineTunedModel
from spanbert_fast.inference.onnx_runtime import GRAPH
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import EXPORT_MANIFEST
from spanbert_fast.io.installation import needing_full
from spanbert_fast.model.integrity import changed_weights

_HINT = "Give a folder that `finetune` or `export` wrote, or the name of such a model on the hub."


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
    if folder := exported_folder(model, revision):
        if tokenizer is not None:
            raise InputError(f"{model}: an exported model keeps its own tokenizer. Leave --tokenizer out.")
        opened = ExportedModel(folder, head, task_names[0])
        opened.name = str(model)  # Not its folder in the hub's cache.
    else:
        with _needing_pytorch(model):
            from spanbert_fast.inference.torch_model import TorchModel

        opened = TorchModel(model, revision, tokenizer, takes_tokenizer, head, task_names[0])
    if opened.task not in (None, *task_names):
        raise InputError(f"{opened.lack}, being fine-tuned for {opened.task}. Use `predict {opened.task}`.")
    return opened


def task_settings(model: str | os.PathLike[str], revision: str | None) -> Mapping[str, Any]:
    """With neither its weights nor its tokenizer read."""
    if folder := exported_folder(model, revision):
        return read_manifest(folder).get("settings", {})
    with _needing_pytorch(model):
        from spanbert_fast.model.saved import read_model

    return read_model(model, revision).task_settings


def is_exported(model: str | os.PathLike[str]) -> bool:
    """It fetches no graph, and leaves any error to be reported when the model is loaded."""
    with suppress(InputError):
        return _manifest_of(os.fspath(model), None) is not None
    return False


def exported_folder(model: str | os.PathLike[str], revision: str | None = None) -> Path | None:
    """None if it is no export. One on the hub is fetched into the hub's cache, all from one commit."""
    name = os.fspath(model)
    if not (manifest := _manifest_of(name, revision)):
        # Without its manifest an export would pass for a model with no weights.
        if os.path.isfile(Path(name, GRAPH)) and (change := changed_weights(Path(name))):  # noqa: PTH113
            raise InputError(f"{change}. Copy the whole folder again.")
        return None
    if not os.path.exists(name):  # noqa: PTH110  It raises nothing, whatever the name.
        from spanbert_fast.io.hub import commit_in, fetch, fetch_all, loading

        with loading("model", name, _HINT):
            fetch(name, GRAPH, commit_in(manifest))  # The large one, with a progress bar.
            fetch_all(name, ["*.json", "*.onnx*"], commit_in(manifest))
    elif revision:
        raise InputError(
            f"{name} is a folder, which has no revisions. Leave --revision out, or name the model on the hub."
        )
    return manifest.parent


def _manifest_of(name: str, revision: str | None) -> Path | None:
    if Path(name).suffix == ".onnx" and os.path.isfile(name):  # noqa: PTH113
        raise InputError(f"{name}: a graph alone cannot be used. Give the whole folder that `export` wrote.")
    if os.path.exists(name):  # noqa: PTH110
        return Path(name, EXPORT_MANIFEST) if os.path.isfile(Path(name, EXPORT_MANIFEST)) else None  # noqa: PTH113
    from spanbert_fast.io.hub import commit_in, fetch, loading  # A folder need not wait for the hub's client.

    with loading("model", name, _HINT):
        config = fetch(name, "config.json", revision, is_required=True)  # Any model has one, so it tells the commit.
        return fetch(name, EXPORT_MANIFEST, commit_in(config) or revision)


def _needing_pytorch(model: str | os.PathLike[str]) -> AbstractContextManager[None]:
    return needing_full(f"{model} is no folder that `export` wrote, so it")

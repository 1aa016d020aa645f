"""A model on disk or on the hub, as its config.json describes it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import AutoModel

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import EXPORT_MANIFEST, check_version, read_json
from spanbert_fast.io.hub import commit_in, fetch, loading
from spanbert_fast.model.configs import HINT, config_from, family_of, spec_of
from spanbert_fast.model.families import BERT
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.model.weight_files import folder_of, read_tensors

FORMAT_VERSION = 1
VERSION_KEY = "spanbert_fast_format_version"
TASK_KEY = "spanbert_fast_task"
_PURPOSES = {
    "ForSequenceClassification": "classifying texts",
    "ForTokenClassification": "labelling tokens",
    "ForMultipleChoice": "multiple choice",
    "ForQuestionAnswering": "answering questions",
}


@dataclass(frozen=True, kw_only=True)
class SavedModel:
    name: str
    """A hub name, a folder, or a file of weights."""
    revision: str | None
    """On the hub, the commit that its config was read from. Its other files must come from the same."""
    spec: EncoderSpec
    labels: list[str]
    problem_type: str | None
    architectures: list[str]
    """The classes of Transformers that saved it."""
    task_settings: Mapping[str, Any]
    """If we fine-tuned it: the task's name, and what the task needs in prediction."""
    is_ours: bool

    def tensors(self) -> dict[str, Tensor]:
        """Under Transformers' names, without the encoder's prefix."""
        tensors = read_tensors(self.name, self.revision, family_of(self.spec).weight_prefix, self.is_ours)
        if self.spec.is_fused or self.is_ours:
            return tensors
        folder = folder_of(self.name)
        with loading("model", folder, HINT):  # Only Transformers knows which weights it has renamed over time.
            model, report = AutoModel.from_pretrained(
                folder, revision=self.revision, trust_remote_code=False, output_loading_info=True
            )
        return tensors | {
            key: tensor for key, tensor in model.state_dict().items() if key not in report["missing_keys"]
        }

    def other_head(self, architecture: str) -> str | None:
        """What its head is for, if that is not the `architecture`'s. Several keep their weights under one name."""
        endings = [ending for ending in _PURPOSES if any(name.endswith(ending) for name in self.architectures)]
        return _PURPOSES[endings[0]] if endings and not architecture.endswith(tuple(endings)) else None


def read_model(model: str | os.PathLike[str], revision: str | None = None) -> SavedModel:
    """Reads no weights, unless there is no config to read."""
    name = os.fspath(model)
    folder = folder_of(name)
    with loading("model", folder, HINT):
        if Path(folder).is_dir():
            if revision:
                raise InputError(
                    f"{name} is a folder, which has no revisions. Leave --revision out, or name the model on the hub."
                )
            path = fetch(folder, "config.json") or fetch(folder, "bert_config.json")
        else:
            path = fetch(folder, "config.json", revision, is_required=True)
            revision = commit_in(path) or revision
        if fetch(folder, EXPORT_MANIFEST, revision):
            raise InputError(f"{name}: an export only predicts. Give the model that it was made from.")
        settings = read_json(path, HINT) if path else _settings_from_shapes(name)
        config = config_from(settings, name)
        spec = spec_of(config, name)
    check_version(Path(name), settings.get(VERSION_KEY, FORMAT_VERSION), FORMAT_VERSION)
    labels: Any = config.id2label or {}
    return SavedModel(
        name=name,
        revision=revision,
        spec=spec,
        labels=[str(labels[number]) for number in sorted(labels)],
        problem_type=settings.get("problem_type"),
        architectures=list(map(str, config.architectures or ())),
        task_settings=settings.get(TASK_KEY, {}),
        is_ours=VERSION_KEY in settings,
    )


def _settings_from_shapes(name: str) -> dict[str, Any]:
    """The authors' file with heads has no config. Nothing in a file tells the head count, but theirs is known."""
    tensors = read_tensors(name, None, BERT.weight_prefix, is_ours=False)
    embedding = tensors.get("embeddings.word_embeddings.weight")
    if embedding is None or not any(key.startswith("cls.pair_target_predictions.") for key in tensors):
        raise InputError(f"{name}: there is no config.json here. {HINT}")
    vocab_size, hidden_size = embedding.shape
    return {
        "vocab_size": vocab_size,
        "hidden_size": hidden_size,
        "num_attention_heads": max(1, hidden_size // 64),
        "num_hidden_layers": sum(key.endswith("attention.self.query.weight") for key in tensors),
        "intermediate_size": len(tensors["encoder.layer.0.intermediate.dense.weight"]),
        "max_position_embeddings": len(tensors["embeddings.position_embeddings.weight"]),
        "type_vocab_size": len(tensors["embeddings.token_type_embeddings.weight"]),
    }

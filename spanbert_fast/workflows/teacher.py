"""A teacher: whether it can be used as it is, and its labels for the raw text."""

from collections.abc import Iterator
from itertools import chain, tee
from pathlib import Path
from typing import Any

import torch

from spanbert_fast.documents.names import folded
from spanbert_fast.inference.opening import exported_folder, is_exported, task_settings
from spanbert_fast.io.json_files import json_lines
from spanbert_fast.io.messages import suppressed
from spanbert_fast.model.saved import read_model
from spanbert_fast.ops.int8 import weight_levels
from spanbert_fast.tasks.config import FinetuneConfig
from spanbert_fast.tasks.partial_labels import PartialLabels
from spanbert_fast.tasks.task import Predicted, Task, TaskFiles, Writer
from spanbert_fast.tasks.teaching import Record, Teaching
from spanbert_fast.workflows.predict import all_ranks, write_results
from spanbert_fast.workflows.tasks import TASKS
from spanbert_fast.workflows.teaching_folder import TeachingFolder


def has_head_for(task: Task, teaching: Teaching[Any], model: str | Path, revision: str | None = None) -> bool:
    settings = task_settings(model, revision)
    if name := settings.get("name"):
        return name in TASKS and TASKS[name].training == task.training and teaching.takes_head(settings)
    if is_exported(model):  # Opening it shows what it is for.
        return True
    ending = teaching.HUB_HEAD
    return bool(ending) and any(name.endswith(str(ending)) for name in read_model(model, revision).architectures)


def predictor_of(task: Task, teaching: Teaching[Any], folder: TeachingFolder, model: str | Path) -> Any:
    with suppressed():
        return _files(task, teaching, folder, model).predictor


def size_of(model: str | Path) -> int:
    """The bytes of its weights."""
    if exported := exported_folder(model):
        return sum(file.stat().st_size for file in exported.glob("*.onnx*"))
    saved = read_model(model)
    return sum(tensor.nbytes for tensor in saved.tensors().values())


def label_raw_text(
    task: Task, teaching: Teaching[Any], folder: TeachingFolder, teacher: str | Path, partial: PartialLabels | None
) -> None:
    """This is `predict`, so the ranks share it, and it goes on after a kill."""

    def write(results: Iterator[Predicted]) -> Iterator[bytes]:
        pairs = zip(folder.read_records(), results, strict=True)
        labelled = filter(None, (teaching.labelled(record, result.record) for record, result in pairs))
        return json_lines(_with_old_labels(labelled, teaching, partial, files.predictor) if partial else labelled)

    with all_ranks() as ranks:
        if not ranks.gather(folder.labels.exists())[0]:
            files = _files(task, teaching, folder, teacher, precision=_labelling_precision(teaching.config, teacher))
            write_results(files, ranks, Writer(write))
        ranks.wait_for_all()


def _with_old_labels(
    records: Iterator[Record], teaching: Teaching[Any], partial: PartialLabels, teacher: Any
) -> Iterator[Record]:
    """The student is itself the teacher of the types that it knows and is not being taught."""
    config = teaching.config
    taught = set(map(folded, filter(None, map(teaching.spelled, teacher._label_names))))
    old = [x for x in partial.old_labels(config, read_model(config.model, config.revision)) if folded(x) not in taught]
    for first in records:
        if not old or not partial.applies_to([teaching.example(first, "")]):
            yield from chain([first], records)
            return
        waiting, to_label = tee(chain([first], records))
        examples = ((teaching.example(record, ""), old) for record in to_label)
        found = partial.taught(examples, config, "cpu" if config.device == "cpu" else None)
        for marks, record in zip(found, waiting, strict=True):
            yield record | {partial.PART: [*record[partial.PART], *marks]}


def _labelling_precision(config: FinetuneConfig, teacher: str | Path) -> str:
    """On a CPU int8 is the fastest, and changes far fewer labels than the teacher gets wrong."""
    is_on_cpu = config.device == "cpu" or not torch.cuda.is_available()
    if is_exported(teacher):
        return "auto"
    can_use_int8 = is_on_cpu and weight_levels() and read_model(teacher).spec.is_fused
    return "int8" if config.precision == "auto" and can_use_int8 else config.precision


def _files(task: Task, teaching: Teaching[Any], folder: TeachingFolder, model: str | Path, **more: Any) -> TaskFiles:
    device = "cpu" if teaching.config.device == "cpu" else None
    settings: dict[str, Any] = {"model": model, "input": folder.records, "out": folder.labels, "device": device}
    return task.files(task.predict_config(**settings, **teaching.predict_settings, **more))

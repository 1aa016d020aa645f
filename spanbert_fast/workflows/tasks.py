"""The tasks by name, and `finetune` and `score` for any of them. Only `finetune` imports PyTorch, when it is called."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from spanbert_fast.analysis.errors import find_errors
from spanbert_fast.formats import error_list
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.installation import needing_full
from spanbert_fast.io.messages import counted, log
from spanbert_fast.io.outputs import check_output, write_output
from spanbert_fast.io.settings import from_keywords
from spanbert_fast.io.sources import paths_among, sources_of
from spanbert_fast.io.text_files import content_suffix
from spanbert_fast.tasks.classification.task import CLASSIFY
from spanbert_fast.tasks.config import ScoreConfig
from spanbert_fast.tasks.coref.task import COREF
from spanbert_fast.tasks.entities.task import ENTITIES
from spanbert_fast.tasks.qa.task import QA
from spanbert_fast.tasks.relation.task import RELATION
from spanbert_fast.tasks.task import Task
from spanbert_fast.training.config import with_recipe

_GLUE = replace(CLASSIFY, name="glue", summary="Another name for classify.")
TASKS = {task.name: task for task in (QA, COREF, ENTITIES, RELATION, CLASSIFY, _GLUE)}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"{name!r} is not a task. The tasks are {', '.join(TASKS)}.")
    return TASKS[name]


def finetune(task: str, /, **settings: Any) -> Path:
    """Fine-tune a model, or resume doing so, and return the folder of the one that was best on dev.

    The settings are the flags of `spanbert-fast finetune TASK`, such as `model`, `train`, `dev`, `out` and `epochs`.
    `train` and `dev` are paths, lists of dicts or datasets.
    """
    chosen = task_named(task)
    config = with_recipe(chosen.finetune_config, settings, f"finetune {task}")

    with needing_full("`finetune`"):
        from spanbert_fast.tasks.finetune import run_finetuning
        from spanbert_fast.workflows.teaching import is_taught, run_teaching

    if is_taught(chosen, config):
        return run_teaching(chosen, config)
    return run_finetuning(chosen, config)


def score(task: str, /, gold: Any, pred: Any, **settings: Any) -> dict[str, Any]:
    """Score predictions with a task's official metrics, in percent.

    `gold` and `pred` are paths, lists of dicts or datasets. The settings are the flags of `spanbert-fast score TASK`.
    """
    chosen = task_named(task)
    if isinstance(pred, Mapping) and all(isinstance(answer, str) for answer in pred.values()):
        pred = [pred]  # SQuAD's object of ids and answers.
    config = from_keywords(chosen.score_config, {"gold": gold, "pred": pred, **settings}, f"score {task}")
    return run_scoring(chosen, config)


def run_scoring(task: Task, config: ScoreConfig) -> dict[str, Any]:
    inputs = paths_among(sources_of([*config.gold, *config.pred])) if config.errors else []
    out = check_output(config.errors, inputs, error_list.SUFFIXES, "--errors")
    if out and content_suffix(out) != ".html" and any(out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise InputError(f"--errors {out}: it would lie among the data, and be read as data. Name a file elsewhere.")
    metrics, part, compared = task.score(config)
    if out:
        found = find_errors(part, compared)
        write_output(out, error_list.error_bytes(found, content_suffix(out)))
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(e.kind for e in found.errors).most_common())
        log(f"Wrote {counted(len(found.errors), 'error')} to {out}{kinds and ': '}{kinds}")
    return metrics

"""The commands that name a task, such as `finetune qa`."""

import json
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from spanbert_fast.cli.flags import Command, Given, Group
from spanbert_fast.io.messages import aligned, is_main_process, log
from spanbert_fast.tasks.config import TEACHING, Comparison, Grid
from spanbert_fast.tasks.task import Task
from spanbert_fast.workflows.predict import run_command
from spanbert_fast.workflows.tasks import TASKS, finetune, run_scoring


@dataclass(kw_only=True, frozen=True)
class WithRecipe:
    recipe: str | None = None
    """A TOML file of settings. Flags override it."""


def _finetune(task: Task, given: Given) -> None:
    model = finetune(task.name, **given)

    from spanbert_fast.tasks.finetune import dev_scores

    if is_main_process():
        print(json.dumps({"model": str(model), **dev_scores(model)}))
        log(f"Use it with: spanbert-fast predict {task.name} --model {shlex.quote(str(model))} {task.usage}")


@dataclass(kw_only=True, frozen=True)
class SearchFlags(Grid, WithRecipe):
    """Fine-tune at each learning rate and batch size, and keep the best model on dev. The same command resumes."""

    LEFT_OUT: ClassVar = ("lr", "batch_size", "keep_checkpoints", *TEACHING)


def _search(task: Task, given: Given) -> None:
    from spanbert_fast.workflows.search import search

    result = search(task.name, **given)
    if is_main_process():
        names = [name for name, value in (result.best.scores or {}).items() if type(value) in (int, float)]
        rows: list[list[object]] = [["lr", "batch", *names, ""]]
        for trial in result.trials:
            if trial.scores:
                cells = [*(trial.scores.get(name, "-") for name in names), "best" if trial is result.best else ""]
            else:
                cells = [*("-" for _ in names), "diverged"]
            rows.append([f"{trial.lr:g}", trial.batch_size, *cells])
        print(aligned(rows))
        print(f"The best on dev is in {result.model}")


@dataclass(kw_only=True, frozen=True)
class CompareFlags(Comparison, WithRecipe):
    """Fine-tune several models alike, and say whether they differ beyond the noise. The same command resumes."""

    LEFT_OUT: ClassVar = ("model", "keep_checkpoints", *TEACHING)


def _compare(task: Task, given: Given) -> None:
    from spanbert_fast.workflows.compare import compare

    results = compare(task.name, **given)
    header = ["model", results[0]["metric"], "std", "each seed", "lr", "batch", "against the first", ""]
    table = aligned([header, *map(_comparison_row, results)])
    if is_main_process() and sys.stdout.isatty():
        print(f"\n{table}")
    elif is_main_process():
        log(f"\n{table}")
        print(json.dumps(results))


def _comparison_row(result: dict[str, Any]) -> list[object]:
    difference, verdict = "", ""
    if result["margin"] is not None:
        difference = f"{result['difference']:+.2f} ± {result['margin']:.2f}"
        verdict = ("better" if result["difference"] > 0 else "worse") if result["beyond_noise"] else "within the noise"
    elif result["difference"] is not None:
        difference, verdict = f"{result['difference']:+.2f}", "one seed cannot tell"
    seeds = " ".join(f"{score:.1f}" for score in result["scores"])
    std, lr = "-" if result["std"] is None else result["std"], f"{result['lr']:g}"
    return [result["model"], result["mean"], std, seeds, lr, result["batch_size"], difference, verdict]


def _predict(task: Task, given: Given) -> None:
    run_command(task.files(task.predict_config(**given)))


def _score(task: Task, given: Given) -> None:
    print(json.dumps(run_scoring(task, task.score_config(**given))))


def _for_each_task(
    summary: str, flags_of: Callable[[Task], tuple[type, ...]], run: Callable[[Task, Given], None]
) -> Group:
    commands = {name: Command(task.summary, flags_of(task), partial(run, task)) for name, task in TASKS.items()}
    return Group(summary, commands)


def task_commands() -> dict[str, Group]:
    return {
        "finetune": _for_each_task(
            "Fine-tune a pre-trained model for a task.", lambda task: (task.finetune_config, WithRecipe), _finetune
        ),
        "search": _for_each_task(
            "Fine-tune over a grid of learning rates and batch sizes.",
            lambda task: (SearchFlags, task.finetune_config),
            _search,
        ),
        "compare": _for_each_task(
            "Say which of several models fine-tunes best.", lambda task: (CompareFlags, task.finetune_config), _compare
        ),
        "predict": _for_each_task("Run a fine-tuned model on files.", lambda task: (task.predict_config,), _predict),
        "score": _for_each_task(
            "Score predictions with a task's official metric.", lambda task: (task.score_config,), _score
        ),
    }

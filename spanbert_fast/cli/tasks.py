"""The commands that name a task, such as `finetune qa`."""

import json
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tyro.conf import Suppress

from spanbert_fast.cli.flags import WithRecipe, parse, parse_with_recipe
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import aligned, is_main_process, say
from spanbert_fast.tasks.config import Comparison, Grid
from spanbert_fast.tasks.task import Task
from spanbert_fast.workflows import tasks
from spanbert_fast.workflows.predict import run_command


class TaskCommand:
    def __init__(self, name: str, summary: str, run: Callable[[Task, Sequence[str]], None]) -> None:
        self._name, self.__doc__, self._run, self.tasks = name, summary, run, tuple(tasks.TASKS)

    def main(self, arguments: Sequence[str]) -> None:
        task, *rest = arguments or ["--help"]
        lines = [f"  {name:<10}{tasks.TASKS[name].summary}" for name in self.tasks]
        usage = "\n".join(
            [f"usage: spanbert-fast {self._name} TASK [FLAGS]", "", *lines, "", "Each has its own --help."]
        )
        if task in ("-h", "--help"):
            print(usage)
        elif task in self.tasks:
            self._run(tasks.TASKS[task], rest)
        else:
            raise InputError(f"{task!r} is not a task of `{self._name}`.\n\n{usage}")


def _finetune(task: Task, arguments: Sequence[str]) -> None:
    config, _ = parse_with_recipe(task.finetune_config, WithRecipe, f"finetune {task.name}", arguments)

    from spanbert_fast.tasks.finetune import dev_scores, run_finetuning

    model = run_finetuning(task, config)
    if is_main_process():
        print(json.dumps({"model": str(model), **dev_scores(model)}))
        say(f"Use it with: spanbert-fast predict {task.name} --model {shlex.quote(str(model))} {task.usage}")


@dataclass(kw_only=True, frozen=True)
class SearchFlags(Grid, WithRecipe):
    """Fine-tune at each learning rate and batch size, and keep the best model on dev. The same command resumes."""

    # The search sets these itself.
    lr: Suppress[float | None] = None
    batch_size: Suppress[int | None] = None
    keep_checkpoints: Suppress[int] = 1


def _search(task: Task, arguments: Sequence[str]) -> None:
    config, grid = parse_with_recipe(task.finetune_config, SearchFlags, f"search {task.name}", arguments)

    from spanbert_fast.workflows.search import run_search

    result = run_search(task, config, grid)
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

    # The comparison sets these itself.
    model: Suppress[str | None] = None
    keep_checkpoints: Suppress[int] = 1


def _compare(task: Task, arguments: Sequence[str]) -> None:
    config, comparison = parse_with_recipe(task.finetune_config, CompareFlags, f"compare {task.name}", arguments)

    from spanbert_fast.workflows.compare import run_comparison

    results = run_comparison(task, config, comparison)
    header = ["model", results[0]["metric"], "std", "each seed", "lr", "batch", "against the first", ""]
    table = aligned([header, *map(_comparison_row, results)])
    if is_main_process() and sys.stdout.isatty():
        print(f"\n{table}")
    elif is_main_process():
        say(f"\n{table}")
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


def _predict(task: Task, arguments: Sequence[str]) -> None:
    run_command(task.prediction(parse(task.predict_config, f"predict {task.name}", arguments)), task.noun)


def _score(task: Task, arguments: Sequence[str]) -> None:
    print(json.dumps(task.score(parse(task.score_config, f"score {task.name}", arguments))))


finetune = TaskCommand("finetune", "Fine-tune a pre-trained model for a task.", _finetune)
search = TaskCommand("search", "Fine-tune over a grid of learning rates and batch sizes.", _search)
compare = TaskCommand("compare", "Say which of several models fine-tunes best.", _compare)
predict = TaskCommand("predict", "Run a fine-tuned model on files.", _predict)
score = TaskCommand("score", "Score predictions with a task's official metric.", _score)

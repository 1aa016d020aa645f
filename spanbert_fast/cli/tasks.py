"""The commands that name a task, such as `finetune qa`."""

import json
import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from tyro.conf import Suppress

from spanbert_fast.cli import coref, glue, qa, relation
from spanbert_fast.cli.flags import WithRecipe, parse_with_recipe
from spanbert_fast.console import aligned, is_main_process, say
from spanbert_fast.errors import InputError

# Each module has `predict` and `score`, and names its config and its task. The task's class needs PyTorch.
TASKS: dict[str, Any] = {"qa": qa, "coref": coref, "relation": relation, "glue": glue}


class TaskCommand:
    def __init__(
        self, name: str, summary: str, run: Callable[[str, Sequence[str]], None], tasks: Sequence[str] = tuple(TASKS)
    ) -> None:
        self._name, self.__doc__, self._run, self.tasks = name, summary, run, tasks

    def main(self, arguments: Sequence[str]) -> None:
        task, *rest = arguments or ["--help"]
        lines = [f"  {name:<10}{TASKS[name].__doc__}" for name in self.tasks]
        usage = "\n".join(
            [f"usage: spanbert-fast {self._name} TASK [FLAGS]", "", *lines, "", "Each has its own --help."]
        )
        if task in ("-h", "--help"):
            print(usage)
        elif task in self.tasks:
            self._run(task, rest)
        else:
            raise InputError(f"{task!r} is not a task of `{self._name}`.\n\n{usage}")


def _finetune(task: str, arguments: Sequence[str]) -> None:
    config, _ = parse_with_recipe(TASKS[task].CONFIG, WithRecipe, f"finetune {task}", arguments)

    from spanbert_fast.tasks.finetune import dev_scores, finetune

    model = finetune(resolve_name(TASKS[task].TASK_CLASS), config)
    if is_main_process():
        print(json.dumps({"model": str(model), **dev_scores(model)}))
        say(f"Use it with: spanbert-fast predict {task} --model {shlex.quote(str(model))} {TASKS[task].EXAMPLE_INPUT}")


@dataclass(kw_only=True, frozen=True)
class Grid(WithRecipe):
    """Fine-tune at each rate and batch size, and keep the model that is best on dev. The same command resumes."""

    lrs: tuple[float, ...] = (5e-6, 1e-5, 2e-5, 3e-5, 5e-5)
    """The rates to try, in place of --lr. These are the paper's; small models want higher ones."""
    batch_sizes: tuple[int, ...] = (16, 32)
    """The batch sizes to try, in place of --batch-size."""
    # The search sets these itself.
    lr: Suppress[float | None] = None
    batch_size: Suppress[int] = 1
    keep_checkpoints: Suppress[int] = 1

    def __post_init__(self) -> None:
        for name, values in (("--lrs", self.lrs), ("--batch-sizes", self.batch_sizes)):
            if not values or not all(0 < value < math.inf for value in values):
                raise InputError(f"{name} is {list(values)}, but it must be one or more numbers above 0.")


def _search(task: str, arguments: Sequence[str]) -> None:
    config, grid = parse_with_recipe(TASKS[task].CONFIG, Grid, f"search {task}", arguments)

    from spanbert_fast.tasks.search import search

    trials, best, model = search(resolve_name(TASKS[task].TASK_CLASS), config, grid.lrs, grid.batch_sizes)
    if is_main_process():
        names = [name for name, value in (best.scores or {}).items() if isinstance(value, int | float)]
        rows = [
            [f"{trial.lr:g}", trial.batch_size, *((trial.scores or {}).get(name, "-") for name in names),
             "best" if trial is best else "" if trial.scores else "diverged"]
            for trial in trials
        ]  # fmt: skip
        print(aligned([["lr", "batch", *names, ""], *rows]))
        print(f"The best on dev is in {model}")


search = TaskCommand("search", "Fine-tune over a grid of rates and batch sizes.", _search, ("qa", "relation", "glue"))
finetune = TaskCommand("finetune", "Fine-tune a pre-trained model for a task.", _finetune)
predict = TaskCommand("predict", "Run a fine-tuned model on a file.", lambda task, rest: TASKS[task].predict(rest))
score = TaskCommand(
    "score", "Score predictions with a task's official metric.", lambda task, rest: TASKS[task].score(rest)
)

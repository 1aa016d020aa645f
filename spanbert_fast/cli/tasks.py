"""The commands that name a task, such as `finetune qa`."""

import json
import shlex
from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import Any

from spanbert_fast.cli import coref, qa
from spanbert_fast.cli.flags import WithRecipe, parse_with_recipe
from spanbert_fast.console import is_main_process, say
from spanbert_fast.errors import InputError

# Each module has `predict` and `score`, and names its config and its task. The task's class needs PyTorch.
TASKS: dict[str, Any] = {"qa": qa, "coref": coref}


class TaskCommand:
    def __init__(self, name: str, summary: str, run: Callable[[str, Sequence[str]], None]) -> None:
        self._name, self.__doc__, self._run = name, summary, run

    def main(self, arguments: Sequence[str]) -> None:
        task, *rest = arguments or ["--help"]
        lines = [f"  {name:<10}{module.__doc__}" for name, module in TASKS.items()]
        usage = "\n".join(
            [f"usage: spanbert-fast {self._name} TASK [FLAGS]", "", *lines, "", "Each has its own --help."]
        )
        if task in ("-h", "--help"):
            print(usage)
        elif task in TASKS:
            self._run(task, rest)
        else:
            raise InputError(f"{task!r} is not a task.\n\n{usage}")


def _finetune(task: str, arguments: Sequence[str]) -> None:
    config, _ = parse_with_recipe(TASKS[task].CONFIG, WithRecipe, f"finetune {task}", arguments)

    from spanbert_fast.tasks.finetune import dev_scores, finetune

    model = finetune(resolve_name(TASKS[task].TASK_CLASS), config)
    if is_main_process():
        print(json.dumps({"model": str(model), **dev_scores(model)}))
        say(f"Use it with: spanbert-fast predict {task} --model {shlex.quote(str(model))} {TASKS[task].EXAMPLE_INPUT}")


finetune = TaskCommand("finetune", "Fine-tune a pre-trained model for a task.", _finetune)
predict = TaskCommand("predict", "Run a fine-tuned model on a file.", lambda task, rest: TASKS[task].predict(rest))
score = TaskCommand(
    "score", "Score predictions with a task's official metric.", lambda task, rest: TASKS[task].score(rest)
)

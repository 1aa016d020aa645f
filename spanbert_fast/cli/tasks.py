"""The commands that name a task: `finetune qa`, `predict qa` and `score qa`."""

from collections.abc import Sequence

from spanbert_fast.cli import qa
from spanbert_fast.errors import InputError

_TASKS = {"qa": qa}


class TaskCommand:
    def __init__(self, name: str, summary: str) -> None:
        self._name, self.__doc__ = name, summary

    def main(self, arguments: Sequence[str]) -> None:
        task, *rest = arguments or ["--help"]
        lines = [f"  {name:<10}{module.__doc__}" for name, module in _TASKS.items()]
        usage = "\n".join(
            [f"usage: spanbert-fast {self._name} TASK [FLAGS]", "", *lines, "", "Each has its own --help."]
        )
        if task in ("-h", "--help"):
            print(usage)
        elif task in _TASKS:
            getattr(_TASKS[task], self._name)(rest)
        else:
            raise InputError(f"{task!r} is not a task.\n\n{usage}")


finetune = TaskCommand("finetune", "Fine-tune a pre-trained model for a task.")
predict = TaskCommand("predict", "Run a fine-tuned model on a file.")
score = TaskCommand("score", "Score predictions with a task's official metric.")

"""The GLUE tasks (Wang et al. 2019), as their official folders hold them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

TaskName = Literal["cola", "sst-2", "mrpc", "sts-b", "qqp", "mnli", "qnli", "rte", "wnli"]


@dataclass(frozen=True)
class GlueTask:
    name: str
    """Its folder's, and its submission file's."""
    texts: tuple[str, ...]
    label: str
    labels: tuple[str, ...] | None
    """None for a number."""
    metrics: tuple[str, ...] = ("accuracy",)
    epochs: int = 10
    id: str | None = "index"
    header: tuple[str, ...] | None = None
    """Of its files that have none."""
    parts: tuple[tuple[str, str], ...] = (("", ""),)
    """For each dev and test set, how its file's name ends, and how its submission file's does."""
    bounds: tuple[float, float] | None = None
    """Of a submitted number."""
    breaks_lines: bool = False
    """Whether a few of its texts have a line break in them."""


_PAIR, _BINARY, _ENTAILS = ("sentence1", "sentence2"), ("0", "1"), ("entailment", "not_entailment")
GLUE = {
    task.name.lower(): task
    for task in (
        GlueTask("CoLA", ("sentence",), "label", _BINARY, ("matthews",), epochs=4,
                 header=("source", "label", "mark", "sentence")),
        GlueTask("SST-2", ("sentence",), "label", _BINARY),
        GlueTask("MRPC", ("#1 String", "#2 String"), "Quality", _BINARY, ("f1", "accuracy")),
        GlueTask("STS-B", _PAIR, "score", None, ("pearson", "spearman"), bounds=(0, 5)),
        GlueTask("QQP", ("question1", "question2"), "is_duplicate", _BINARY, ("f1", "accuracy"), id="id",
                 breaks_lines=True),
        GlueTask("MNLI", _PAIR, "gold_label", ("entailment", "neutral", "contradiction"),
                 parts=(("_matched", "-m"), ("_mismatched", "-mm"))),
        GlueTask("QNLI", ("question", "sentence"), "label", _ENTAILS),
        GlueTask("RTE", _PAIR, "label", _ENTAILS),
        GlueTask("WNLI", _PAIR, "label", _BINARY),
    )
}  # fmt: skip


def task_at(path: Path) -> str | None:
    """A GLUE task is known by its folder's name."""
    name = (path if path.is_dir() else path.parent).absolute().name.lower()
    return next((task for task in GLUE if name.replace("_", "-") in (task, task.replace("-", ""))), None)


def files_of(path: Path, task: GlueTask | None, split: str) -> list[Path]:
    """A task's folder stands for its train, dev or test files."""
    if task is None or not path.is_dir():
        return [path]
    return [path / f"{split}{end}.tsv" for end, _ in (task.parts if split != "train" else [("", "")])]

"""The settings of classification, for a user's own table or a GLUE task."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from spanbert_fast.formats.absent_labels import AbsentLabelsConfig
from spanbert_fast.formats.glue import TaskName, task_at
from spanbert_fast.formats.tables import TableConfig
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import Probability, Settings, Share
from spanbert_fast.io.sources import Names, Source
from spanbert_fast.tasks.classification.decoding import THRESHOLD
from spanbert_fast.tasks.config import FinetuneConfig, KeepingConfig, PickingConfig, PredictConfig, ScoreConfig


@dataclass(kw_only=True, frozen=True)
class TextColumns:
    text_column: str | None = None
    """By default, text; in prediction, the one that the model was trained on."""
    pair_column: str | None = None
    """The second text, if there is one."""


@dataclass(kw_only=True, frozen=True)
class TargetColumns(Settings):
    label_column: str | None = None
    """By default, label."""
    number_column: str | None = None
    """In place of --label-column, to predict a number."""
    label_separator: str | None = None
    """What stands between a text's several labels in one cell, such as '|'. A list needs none."""
    task: TaskName | None = None
    """The GLUE task; by default, the one that the folder is named after. Naming a column means your own table."""

    def _check(self) -> None:
        if self.label_column and self.number_column:
            raise InputError("--label-column and --number-column both name what is predicted. Leave one out.")
        if self.label_separator and self.number_column:
            raise InputError("--label-separator is for labels, and --number-column predicts a number. Leave one out.")
        if self.task and names_columns(self):
            raise InputError(
                f"--task {self.task} has its own columns. Leave out --task, or the flags that name columns."
            )


def names_columns(config: Any) -> bool:
    names = ("text_column", "pair_column", "label_column", "number_column", "label_separator")
    return any(getattr(config, name, None) for name in names)


def with_task_of(config: Any, source: Source) -> Any:
    """A GLUE task is known by its folder's name, unless the task or a column is named."""
    if config.task or names_columns(config) or not isinstance(source, Path):
        return config
    return replace(config, task=task_at(source)) if source.is_dir() or source.suffix == ".tsv" else config


@dataclass(kw_only=True, frozen=True)
class ClassifyConfig(KeepingConfig, AbsentLabelsConfig, TableConfig, TargetColumns, TextColumns, FinetuneConfig):
    """Fine-tune to give texts a label, several labels or a number. The same command again resumes the run."""

    windows: bool | None = None
    """Read a long text whole, in windows, instead of cutting it; by default, except in GLUE's tasks."""
    documents: Literal["file", "line"] | None = None
    """What one text is in a text file of --unlabelled; by default, each of several small files, and else a line."""
    threshold: Share = THRESHOLD
    """Where a text may have several labels: the probability from which a label applies."""


@dataclass(kw_only=True, frozen=True)
class ClassifyPredictConfig(PickingConfig, TableConfig, TextColumns, PredictConfig):
    """Give texts their labels or numbers, or write a GLUE submission."""

    model: str | Path
    """A fine-tuned model's folder, or the hub name of any encoder that classifies texts."""
    input: Names
    """Files, folders or patterns: tables, text files, or a GLUE task's folder."""
    out: str | Path | None = None
    """JSON Lines, .csv, .tsv or .parquet. Left out: standard output. A GLUE model's .tsv or folder is a submission."""
    documents: Literal["file", "line"] = "file"
    """What one text is in a text file."""
    threshold: Probability | None = None
    """Where a text may have several labels: the probability from which one applies; by default, the model's own."""
    seq_len: int | None = None
    """The most tokens in a sequence; by default, the model's own."""
    tokenizer: str | Path | None = None
    """For a model that comes without one."""


@dataclass(kw_only=True, frozen=True)
class ClassifyScoreConfig(AbsentLabelsConfig, TargetColumns, TableConfig, ScoreConfig):
    """Print accuracy and F1, correlations or a GLUE task's metrics, and as `score` their mean; all in percent."""

    gold: Names
    """The labelled tables."""
    pred: Names
    """What `predict` wrote for them."""

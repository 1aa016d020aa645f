"""The settings of `classify`, which is for a user's own table, and of `glue`, which also knows GLUE's tasks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from spanbert_fast.data.config import check_encoding
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import require
from spanbert_fast.io.sources import Names, Source
from spanbert_fast.tasks.classification.glue import TaskName, task_at
from spanbert_fast.tasks.config import FinetuneConfig, PredictConfig, ScoreConfig

THRESHOLD = 0.5


@dataclass(kw_only=True, frozen=True)
class FileConfig:
    """How a table is saved."""

    id_column: str | None = None
    """The column that tells its rows apart in predictions. Left out, they are numbered from 0."""
    delimiter: str | None = None
    """Such as ';' or tab; by default, the one that gives a header with the named columns."""
    quoting: bool = True
    """Read quotation marks as a spreadsheet does. Without, they are text, as they always are in GLUE's files."""
    encoding: str = "utf-8-sig"
    """Of a CSV, TSV or text file."""

    def __post_init__(self) -> None:
        check_encoding(self.encoding)
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter is {self.delimiter!r}, but it must be one character, such as ';', or tab.")


@dataclass(kw_only=True, frozen=True)
class TextColumns:
    text_column: str | None = None
    """By default, text; in prediction, the one that the model was trained on."""
    pair_column: str | None = None
    """The second text, if there is one."""


@dataclass(kw_only=True, frozen=True)
class TargetColumns:
    label_column: str | None = None
    """By default, label."""
    number_column: str | None = None
    """In place of --label-column, to predict a number."""

    def __post_init__(self) -> None:
        if self.label_column and self.number_column:
            raise InputError("--label-column and --number-column both name what is predicted. Leave one out.")


@dataclass(kw_only=True, frozen=True)
class _OfClassify(TargetColumns):
    task: ClassVar[None] = None
    takes_lists: ClassVar[bool] = True

    label_separator: str | None = None
    """What stands between a text's several labels in one cell, such as '|'. A list needs none."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_separator and self.number_column:
            raise InputError("--label-separator is for labels, and --number-column predicts a number. Leave one out.")


@dataclass(kw_only=True, frozen=True)
class _OfGlue(TargetColumns):
    label_separator: ClassVar[None] = None
    takes_lists: ClassVar[bool] = False

    task: TaskName | None = None
    """The GLUE task; by default, the one that the folder is named after. Naming a column means your own table."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task and names_columns(self):
            raise InputError(
                f"--task {self.task} has its own columns. Leave out --task, or the flags that name columns."
            )


def names_columns(config: Any) -> bool:
    return any(getattr(config, f"{kind}_column", None) for kind in ("text", "pair", "label", "number"))


def with_task_of(config: Any, source: Source) -> Any:
    """`glue` knows a task by its folder's name, unless the task or a column is named."""
    if isinstance(config, _OfGlue) and not (config.task or names_columns(config)) and isinstance(source, Path):
        return replace(config, task=task_at(source))
    return config


@dataclass(kw_only=True, frozen=True)
class _Windows:
    windows: bool | None = None
    """Read a long text whole, in windows, instead of cutting it; by default, except in GLUE's tasks."""


@dataclass(kw_only=True, frozen=True)
class ClassifyConfig(FileConfig, _OfClassify, TextColumns, _Windows, FinetuneConfig):
    """Fine-tune to give texts a label, several labels or a number. The same command again resumes the run."""

    threshold: float = THRESHOLD
    """Where a text may have several labels: the probability from which a label applies."""

    def __post_init__(self) -> None:
        FinetuneConfig.__post_init__(self)
        FileConfig.__post_init__(self)
        _OfClassify.__post_init__(self)
        require(self, "threshold", 0, 1)


@dataclass(kw_only=True, frozen=True)
class GlueConfig(FileConfig, _OfGlue, TextColumns, _Windows, FinetuneConfig):
    """Fine-tune on a GLUE folder, or as `classify` does on a table. The same command again resumes the run."""

    threshold: ClassVar[float] = THRESHOLD

    def __post_init__(self) -> None:
        FinetuneConfig.__post_init__(self)
        FileConfig.__post_init__(self)
        _OfGlue.__post_init__(self)


@dataclass(kw_only=True, frozen=True)
class _PredictConfig(FileConfig, TextColumns, PredictConfig):
    model: str | Path
    """A fine-tuned model's folder, or the hub name of any encoder that classifies texts."""
    seq_len: int | None = None
    """The most tokens in a sequence; by default, the model's own."""
    tokenizer: str | Path | None = None
    """For a model that comes without one."""

    def __post_init__(self) -> None:
        PredictConfig.__post_init__(self)
        FileConfig.__post_init__(self)


@dataclass(kw_only=True, frozen=True)
class GluePredictConfig(_PredictConfig):
    """Give each row of some tables its label or number, or write a GLUE submission."""

    threshold: ClassVar[None] = None

    input: Names
    """Tables, as files, folders or patterns; or a GLUE task's folder, for its test sets."""
    out: str | Path | None = None
    """.jsonl, .csv or .tsv (for GLUE, a submission); a folder for a GLUE folder. Left out: standard output."""


@dataclass(kw_only=True, frozen=True)
class ClassifyPredictConfig(_PredictConfig):
    """Give each text file, or each row of a table, its labels or its number."""

    input: Names
    """Files, folders or patterns: text files, or tables with the columns of training unless flags name others."""
    out: str | Path | None = None
    """.jsonl, .csv or .tsv. Left out: standard output."""
    documents: Literal["file", "line"] = "file"
    """What one text is in a text file."""
    threshold: float | None = None
    """For a model that gives several labels: the probability from which one applies; by default, the model's own."""


@dataclass(kw_only=True, frozen=True)
class _ScoreConfig(FileConfig, ScoreConfig):
    gold: Names
    """The labelled tables."""
    pred: Names
    """What `predict` wrote for them."""

    def __post_init__(self) -> None:
        ScoreConfig.__post_init__(self)
        FileConfig.__post_init__(self)


@dataclass(kw_only=True, frozen=True)
class ClassifyScoreConfig(_OfClassify, _ScoreConfig):
    """Print accuracy and F1, or for numbers correlations, and as `score` their mean; all in percent."""

    def __post_init__(self) -> None:
        _ScoreConfig.__post_init__(self)
        _OfClassify.__post_init__(self)


@dataclass(kw_only=True, frozen=True)
class GlueScoreConfig(_OfGlue, _ScoreConfig):
    """Print a GLUE task's official metrics, or those of your own table, and as `score` their mean; all in percent."""

    def __post_init__(self) -> None:
        _ScoreConfig.__post_init__(self)
        _OfGlue.__post_init__(self)

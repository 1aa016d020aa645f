"""The settings of GLUE and of a user's own table."""

from dataclasses import dataclass
from typing import Any

from spanbert_fast.data.config import check_encoding
from spanbert_fast.errors import InputError
from spanbert_fast.tasks.config import FinetuneConfig
from spanbert_fast.tasks.glue.benchmark import TaskName


@dataclass(kw_only=True, frozen=True)
class FileConfig:
    """How a table is saved."""

    id_column: str | None = None
    """Of your own table: what tells its rows apart in predictions. Left out, they are numbered from 0."""
    delimiter: str | None = None
    """Of your own table, such as ';' or tab; by default, the one that gives a header with the named columns."""
    quoting: bool = True
    """Read quotation marks in your own table as a spreadsheet does. Without, they are text, as in GLUE."""
    encoding: str = "utf-8-sig"
    """Of a CSV or TSV file."""

    def __post_init__(self) -> None:
        check_encoding(self.encoding)
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter is {self.delimiter!r}, but it must be one character, such as ';', or tab.")


@dataclass(kw_only=True, frozen=True)
class TextColumns:
    text_column: str | None = None
    """Of your own table; by default, text."""
    pair_column: str | None = None
    """Its second text, if it has one."""


@dataclass(kw_only=True, frozen=True)
class TargetColumns:
    task: TaskName | None = None
    """The GLUE task; by default, the one that the folder is named after. Naming a column means your own table."""
    label_column: str | None = None
    """Of your own table; by default, label."""
    number_column: str | None = None
    """In place of --label-column, to predict a number."""


def names_columns(config: Any) -> bool:
    return any(getattr(config, f"{kind}_column", None) for kind in ("text", "pair", "label", "number"))


def check_columns(config: TargetColumns) -> None:
    if config.label_column and config.number_column:
        raise InputError("--label-column and --number-column both name what is predicted. Leave one out.")
    if config.task and names_columns(config):
        raise InputError(f"--task {config.task} has its own columns. Leave out --task, or the flags that name columns.")


@dataclass(kw_only=True, frozen=True)
class GlueConfig(FileConfig, TargetColumns, TextColumns, FinetuneConfig):
    """Fine-tune on a GLUE folder, or on your own table of texts. The same command again resumes the run."""

    epochs: float | None = None
    """Passes over the training data; by default 10, or 4 for CoLA."""

    def __post_init__(self) -> None:
        FinetuneConfig.__post_init__(self)
        FileConfig.__post_init__(self)
        check_columns(self)

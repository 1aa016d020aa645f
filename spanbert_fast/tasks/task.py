"""What a task supplies to the commands that all tasks share. This imports no PyTorch, and nor does a task's `task`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from spanbert_fast.io.json_files import json_lines
from spanbert_fast.io.outputs import check_output, write_output
from spanbert_fast.io.sources import Source, paths_among, sources_of, with_folders_opened
from spanbert_fast.tasks.config import FinetuneConfig, PredictConfig, ScoreConfig

Example = TypeVar("Example")


class Predicted(NamedTuple):
    file: str | None
    """The example's, unless it was given in memory."""
    example: Any
    result: Any


class Prediction(ABC, Generic[Example]):
    """One `predict`: how the task reads its input, and writes its results."""

    def __init__(self, config: Any) -> None:
        self.config = config

    @cached_property
    def predictor(self) -> Any:
        return self.open()

    @abstractmethod
    def open(self) -> Any:
        """The task's predictor. Importing it takes seconds, so that is done here."""

    @abstractmethod
    def jobs(self) -> Mapping[Path | None, Sequence[Source]]:
        """Each output, checked, with the files whose predictions go to it."""

    def job(self, kinds: Sequence[tuple[str, ...]], written: Sequence[str] | None) -> dict[Path | None, list[Source]]:
        """The usual one. `kinds` are the extensions that are read in a folder, and `written` those of --out."""
        sources = with_folders_opened(sources_of(self.config.input), *kinds)
        return {check_output(self.config.out, paths_among(sources), written): sources}

    @abstractmethod
    def read(self, source: Source) -> Iterator[Example]: ...

    def needs_distinct_ids(self, out: Path | None) -> bool:
        """Whether this output tells results apart by their ids alone."""
        return False

    def predict(self, examples: Iterable[Example], on_progress: Callable[[float], None]) -> Iterator[Any]:
        return self.predictor.predict(examples, on_progress=on_progress)

    @abstractmethod
    def record(self, predicted: Predicted) -> dict[str, Any]:
        """A line of JSON Lines."""

    def write(self, predictions: Iterator[Predicted], out: Path | None) -> None:
        """As they come. With no `out`, to standard output."""
        write_output(out, json_lines(map(self.record, predictions)))


def file_field(predicted: Predicted) -> dict[str, str]:
    return {} if predicted.file is None else {"file": predicted.file}


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    summary: str
    noun: str
    """What it calls an example."""
    finetune_config: type[FinetuneConfig]
    training: str
    """Its `Training`, as "module:class", since that needs PyTorch."""
    predict_config: type[PredictConfig]
    prediction: type[Prediction[Any]]
    score_config: type[ScoreConfig]
    score: Callable[[Any], dict[str, Any]]
    usage: str = "--input FILE"
    """The flags that `finetune` suggests for `predict`."""
    can_be_searched: bool = True

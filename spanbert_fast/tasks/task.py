"""What a task supplies to the commands that all tasks share. This imports no PyTorch, and nor does a task's `task`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from spanbert_fast.inference.unknown_text import share_if_unreadable
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import open_input
from spanbert_fast.io.json_files import JSON_LINES, json_lines
from spanbert_fast.io.messages import warn
from spanbert_fast.io.outputs import check_output, write_output
from spanbert_fast.io.sources import Source, paths_among, sources_of, with_folders_opened
from spanbert_fast.tasks.config import FinetuneConfig, PredictConfig, ScoreConfig

Example = TypeVar("Example")
# The fields of which `predict` writes one set in each record, and how it begins a table.
_OUR_FIELDS = ({"text_id", "answer", "score"}, {"prediction"}, {"relation", "probabilities"}, {"clusters", "mentions"})
_OUR_HEADER = re.compile(r'"id".("file".)?"text".("pair".)?"prediction"')


class Predicted(NamedTuple):
    file: str | None
    """The example's, unless it was given in memory."""
    example: Any
    result: Any


class Prediction(ABC, Generic[Example]):
    """One `predict`: how the task reads its input, and writes its results."""

    NOUN: ClassVar[str | None] = None
    """What it calls an input, if that is not what its task does."""

    def __init__(self, config: Any) -> None:
        self.config = config
        self.sources: list[Source] = []
        """What `job` found."""
        self.skipped: list[str] = []
        """The files and folders that could not be read."""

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
        sources: list[Source] = []
        for name in self.config.input:
            try:
                sources += self._opened(sources_of([name]), kinds)
            except InputError as error:
                self.skip(error, name)
        self.sources = with_folders_opened(sources)
        return {check_output(self.config.out, paths_among(self.sources), written): self.sources}

    def skip(self, error: InputError | OSError, name: object = None, remedy: str = "") -> None:
        """Raise the error, unless what is unreadable is to be left out."""
        cause = str(error)
        if isinstance(error, OSError):
            name = name or error.filename
            cause = f"{name}: {error.strerror}. Check the path and its permissions."
        if not self.config.skip_unreadable:
            raise InputError(cause + remedy) from None
        warn(f"a file is skipped. {cause}")
        self.skipped.append(str(name))

    def _opened(self, named: Sequence[Source], kinds: Sequence[tuple[str, ...]]) -> list[Source]:
        return with_folders_opened(named, *kinds, is_input=self._is_input, on_error=self.skip)

    def _is_input(self, file: Path) -> bool:
        """Of a folder's files. Those that an earlier `predict` wrote there are none."""
        if not file.is_file():
            return self.config.skip_unreadable and not file.exists()  # A dangling link is then listed.
        with suppress(InputError, OSError, StopIteration), open_input(file, "") as opened:
            if opened.suffix in JSON_LINES:
                names = next(opened.records(""))[1].keys()
                return not ("file" in names and any(names >= fields for fields in _OUR_FIELDS))
            return not _OUR_HEADER.match(opened.start)
        return True

    @abstractmethod
    def read(self, source: Source) -> Iterator[Example]: ...

    def needs_distinct_ids(self, out: Path | None) -> bool:
        """Whether this output tells results apart by their ids alone."""
        return False

    def predict(self, examples: Iterable[Example], on_progress: Callable[[float], None]) -> Iterator[Any]:
        return self.predictor.predict(examples, on_progress=on_progress)

    @abstractmethod
    def stored(self, result: Any) -> Any:
        """As plain values, which an unfinished job keeps. They need not hold what the example does."""

    @abstractmethod
    def restored(self, example: Example, stored: Any) -> Any:
        """The result again."""

    @abstractmethod
    def record(self, predicted: Predicted) -> dict[str, Any]:
        """A line of JSON Lines."""

    def write(self, predictions: Iterator[Predicted], out: Path | None) -> None:
        """As they come. With no `out`, to standard output."""
        write_output(out, json_lines(map(self.marked_record, predictions)))

    def unknown_share(self, example: Example) -> float | None:
        """None unless the model cannot read most of it."""
        return share_if_unreadable(example, self.predictor._text_encoder)

    def marked_record(self, predicted: Predicted) -> dict[str, Any]:
        share = self.unknown_share(predicted.example)
        return self.record(predicted) | ({"unknown_share": share} if share else {})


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
    prediction: Callable[[Any], Prediction[Any]]
    score_config: type[ScoreConfig]
    score: Callable[[Any], dict[str, Any]]
    code: Callable[[Mapping[str, Any]], str]
    """From a model's settings, to Python for its card: an import, and then lines that run the model in `folder`."""
    usage: str = "--input FILE"
    """The flags that `finetune` suggests for `predict`."""
    form: Callable[[Any], tuple["Task", Any]] | None = None
    """If the data may be of several kinds: from a fine-tuning config, to the task and the config for its kind."""

    def in_form_of(self, config: FinetuneConfig) -> tuple["Task", FinetuneConfig]:
        return self.form(config) if self.form and config.train else (self, config)

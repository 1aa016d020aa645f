"""What a task supplies to the commands. This imports no PyTorch, and nor does a task's own `task` module."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple

from spanbert_fast.documents.comparison import Scored
from spanbert_fast.formats.folders import files_in
from spanbert_fast.formats.labelling_tools import Project, Suggestion
from spanbert_fast.formats.registry import RECORD_INPUTS, Accepted
from spanbert_fast.formats.rows import TABLE_SUFFIXES, Rows, table_bytes
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import open_input
from spanbert_fast.io.json_files import JSON_LINES, json_lines
from spanbert_fast.io.outputs import check_output
from spanbert_fast.io.parquet_files import PARQUET
from spanbert_fast.io.settings import values_of
from spanbert_fast.io.sources import Source, paths_among
from spanbert_fast.io.text_files import content_suffix
from spanbert_fast.tasks.config import FinetuneConfig, PredictConfig, ScoreConfig

# The fields of which `predict` writes one set in each record, and how it begins a table.
_OUR_FIELDS = ({"text_id", "answer", "score"}, {"prediction"}, {"relation", "probabilities"}, {"clusters", "mentions"})
_OUR_COLUMNS = {"id", "kind", "start", "end", "label", "score", "sentence"}
_OUR_HEADER = re.compile(r'"id".("file".)?"text".("pair".)?"prediction"')


class Predicted(NamedTuple):
    example: Any
    record: dict[str, Any]
    """The result, as a line of JSON Lines has it."""


class Writer(NamedTuple):
    write: Callable[[Iterator[Predicted]], Iterable[bytes]]
    needs_distinct_ids: bool = False
    """Whether the format tells results apart by their ids alone."""


class Picking(NamedTuple):
    """For --to-label."""

    project: Project
    suggestions: Callable[[Predicted], Iterable[Suggestion]]
    has_pairs: bool = False


class TaskFiles(ABC):
    """The formats that one `predict` reads and writes."""

    NOUN: ClassVar[str] = "example"
    WRITERS: ClassVar[Mapping[str, Writer]] = {}
    """By the extension of --out. A table's gets the `table`, and any other JSON Lines."""
    accepted: Accepted = RECORD_INPUTS

    def __init__(self, config: Any, loader: str) -> None:
        """`loader` names the function that gives the predictor, as "module:name". Importing that takes seconds."""
        self.config, self._loader = config, loader
        self.options: dict[str, Any] = {}
        """Further arguments of the predictor's `predict`."""

    @cached_property
    def predictor(self) -> Any:
        """The loader gets the settings that it has parameters for."""
        load = resolve_name(self._loader)
        parameters = inspect.signature(load).parameters
        return load(**{name: value for name, value in values_of(self.config).items() if name in parameters})

    @abstractmethod
    def read(self, source: Source, report: DataReport) -> Iterator[Any]: ...

    @abstractmethod
    def record(self, example: Any, result: Any, file: dict[str, str]) -> dict[str, Any]:
        """`file` is the field that names the example's file, or is empty."""

    def gathered(self, examples: Iterator[tuple[str | None, Any]]) -> Iterator[tuple[str | None, Any]]:
        """What is predicted, from what was read. Each comes with its file, unless it is made of several."""
        return examples

    def count(self, examples: int) -> int:
        """How many `gathered` makes of so many."""
        return examples

    def parted(self, result: Predicted) -> Iterable[Predicted]:
        """Where an example has several records, its `record` holds them all, and this takes them apart."""
        return [result]

    def table(self, results: Iterator[Predicted]) -> Rows:
        """Unless a task knows better: the fields of its records that are single values."""
        first = next(results)
        columns = {name: type(value) for name, value in first.record.items() if isinstance(value, str | int | float)}
        columns.pop("unknown_share", None)
        return Rows(columns, (result.record for result in chain([first], results)))

    def picking(self) -> Picking:
        """A task whose config has `to_label` needs this. It is called before any prediction."""
        raise NotImplementedError

    def find(self, named: Sequence[Source], on_error: Callable[[OSError], None]) -> list[Source]:
        return files_in(named, self.accepted, self._is_input, on_error)

    def outputs(self, find: Callable[[], list[Source]]) -> Mapping[Path | None, Sequence[Source]]:
        """Each output, checked, with the files whose results go to it. `find` gives the files of --input."""
        sources, suffixes = find(), (".jsonl", *TABLE_SUFFIXES, *self.WRITERS)
        return {check_output(self.config.out, paths_among(sources), suffixes): sources}

    def writer(self, out: Path | None) -> Writer:
        if (suffix := content_suffix(out) if out else "") in TABLE_SUFFIXES:
            return Writer(lambda results: table_bytes(self.table(results), suffix))
        return self.WRITERS.get(suffix, Writer(lambda results: json_lines(result.record for result in results)))

    def _is_input(self, file: Path) -> bool:
        """Of a folder's files. Those that an earlier `predict` wrote there are none."""
        if not file.is_file():
            return self.config.skip_unreadable and not file.exists()  # A dangling link is then listed.
        with suppress(InputError, OSError, StopIteration), open_input(file, "") as opened:
            if opened.suffix in (*JSON_LINES, *PARQUET):
                names = next(opened.records(""))[1].keys()
                is_ours = "file" in names and any(names >= fields for fields in _OUR_FIELDS)
                return not (is_ours or names >= _OUR_COLUMNS)
            return not _OUR_HEADER.match(opened.start)
        return True


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    summary: str
    finetune_config: type[FinetuneConfig]
    training: str
    """Its `Training`, as "module:class", since that needs PyTorch."""
    predict_config: type[PredictConfig]
    files: Callable[[Any], TaskFiles]
    score_config: type[ScoreConfig]
    score: Callable[[Any], Scored]
    code: Callable[[Mapping[str, Any]], str]
    """From a model's settings, to Python for its card: an import, and then lines that run the model in `folder`."""
    usage: str = "--input FILE"
    """The flags that `finetune` suggests for `predict`."""

    def training_for(self, config: FinetuneConfig) -> tuple[Any, Any]:
        """The `Training` class and the config that suit the data."""
        kind = resolve_name(self.training)
        return kind.for_data(config) if config.train else (kind, config)

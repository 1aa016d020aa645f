"""Classification from raw text."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from spanbert_fast.formats.labelled_texts import Columns, Texts, columns_of, read_texts
from spanbert_fast.formats.registry import TABLES_AND_TEXTS
from spanbert_fast.formats.tables import TableConfig
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import Source, can_be_read_twice
from spanbert_fast.tasks.label_teaching import LabelTeaching
from spanbert_fast.tasks.labels import has_label_sets
from spanbert_fast.tasks.teaching import Record

_FIELDS = ("text", "pair")
_BYTES_FOR_A_CHARACTER, _BYTES_OF_A_LETTER = 4, 10_000


class ClassifierTeaching(LabelTeaching[Texts]):
    INPUTS, HUB_HEAD = TABLES_AND_TEXTS, "ForSequenceClassification"

    def __init__(self, config: Any, train: Sequence[Texts], dev: Sequence[Texts]) -> None:
        super().__init__(config, train, dev)
        texts = [example.texts[0] for example in train or dev]
        self._longest_with_lines = max((len(text) for text in texts if "\n" in text), default=0)
        self._longest, self._has_several_files = max(map(len, texts), default=0), False

    def files(self, sources: Sequence[Source]) -> list[Source]:
        files = super().files(sources)
        self._has_several_files = len(files) > 1
        return files

    def lack_of(self, teacher: Any) -> str:
        def result(has_labels: object, has_several: object) -> str:
            return "several labels" if has_several else "one label" if has_labels else "a number"

        given, examples = result(teacher._label_names, teacher._output.is_multi_label), self.train or self.dev
        wanted = result(self.labels, has_label_sets(examples))
        return f"gives a text {given}, and not {wanted}" if examples and given != wanted else super().lack_of(teacher)

    @property
    def predict_settings(self) -> dict[str, Any]:
        return dict(zip(("text_column", "pair_column"), _FIELDS[: len(self._columns.texts)], strict=False))

    @property
    def _columns(self) -> Columns:
        return replace(columns_of(self.config), target=None)

    def suit(self, teacher: Any) -> None:
        changes = dict(zip(("text_column", "pair_column"), teacher.columns or (), strict=False))
        changes = {name: getattr(self.config, name) or column for name, column in changes.items()}
        if not teacher._label_names:
            changes["number_column"] = self.config.number_column or "label"
        self.config = self.config if self.config.task else replace(self.config, **changes)

    def records(self, source: Source, report: DataReport) -> Iterator[Record]:
        reading = TableConfig(encoding=self.config.encoding, quoting=self.config.quoting)
        documents = self.config.documents or ("file" if self._is_one_text(source) else "line")
        examples = read_texts(source, self._columns_in(source, reading), reading, documents, report)
        for example in examples:
            if len(example.texts) != len(self._columns.texts):
                raise InputError(f"{example.place}: this is one text, and the task takes pairs. Give a table of those.")
            if any(example.texts):
                yield {"id": example.place, **dict(zip(_FIELDS, example.texts, strict=False))}

    def _is_one_text(self, source: Source) -> bool:
        """If it is small and one of several, or about the size of the labelled texts that have several lines."""
        most = _BYTES_FOR_A_CHARACTER * self._longest_with_lines
        if self._has_several_files:
            most = max(_BYTES_OF_A_LETTER, _BYTES_FOR_A_CHARACTER * self._longest)
        return isinstance(source, Path) and source.is_file() and source.stat().st_size <= most

    def _columns_in(self, source: Source, reading: TableConfig) -> Columns:
        """Those of the labelled data, or else `text` and `pair`."""
        plain = Columns(_FIELDS[: len(self._columns.texts)])
        for columns in (self._columns, plain) if can_be_read_twice(source) else ():
            with suppress(InputError):
                next(read_texts(source, columns, reading, "line", DataReport()), None)
                return columns
        return self._columns

    @staticmethod
    def text_of(example: Texts) -> str:
        return example.texts[0]

    def labelled(self, record: Record, prediction: Record) -> Record:
        result = self.respelled(prediction["prediction"], prediction.get("probabilities", {}))
        return record | result.to_dict()

    def example(self, labelled: Record, place: str) -> Texts:
        label, texts = labelled["label"], tuple(labelled[name] for name in _FIELDS if name in labelled)
        return Texts("", texts, tuple(sorted(label)) if isinstance(label, list) else label, place=place)

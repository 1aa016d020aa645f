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
from spanbert_fast.tasks.teaching import Record

_FIELDS = ("text", "pair")
_BYTES_FOR_A_CHARACTER = 4


class ClassifierTeaching(LabelTeaching[Texts]):
    INPUTS, HUB_HEAD = TABLES_AND_TEXTS, "ForSequenceClassification"

    def __init__(self, config: Any, train: Sequence[Texts], dev: Sequence[Texts]) -> None:
        super().__init__(config, train, dev)
        texts = [example.texts[0] for example in train or dev]
        self._longest_with_lines = max((len(text) for text in texts if "\n" in text), default=0)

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
        """A text file has a text on each line, unless the labelled texts have several lines and are about its size."""
        is_file = isinstance(source, Path) and source.is_file()
        is_one_text = is_file and Path(str(source)).stat().st_size <= _BYTES_FOR_A_CHARACTER * self._longest_with_lines
        reading = TableConfig(encoding=self.config.encoding, quoting=self.config.quoting)
        examples = read_texts(
            source, self._columns_in(source, reading), reading, "file" if is_one_text else "line", report
        )
        for example in examples:
            if len(example.texts) != len(self._columns.texts):
                raise InputError(f"{example.place}: this is one text, and the task takes pairs. Give a table of those.")
            if any(example.texts):
                yield {"id": example.place, **dict(zip(_FIELDS, example.texts, strict=False))}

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

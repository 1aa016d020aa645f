"""Classification, for the commands."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_fast.documents.document import Document
from spanbert_fast.formats.glue import GLUE, GlueTask, submission_files
from spanbert_fast.formats.labelled_texts import Columns, Texts, read_texts
from spanbert_fast.formats.labelling_tools import Suggestion, doubt, doubts_in
from spanbert_fast.formats.registry import TABLES_AND_TEXTS
from spanbert_fast.formats.rows import TABLE_SUFFIXES, Row, Rows
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.outputs import check_output
from spanbert_fast.io.sources import Source, paths_among
from spanbert_fast.io.text_files import content_suffix
from spanbert_fast.tasks.classification.config import (
    ClassifyConfig,
    ClassifyPredictConfig,
    ClassifyScoreConfig,
    names_columns,
)
from spanbert_fast.tasks.classification.scoring import score_files
from spanbert_fast.tasks.label_prediction import Classification
from spanbert_fast.tasks.task import Picking, Predicted, Task, TaskFiles, Writer

_TEXT_FIELDS = ("text", "pair")


def _submission(results: Iterable[Predicted], task: GlueTask) -> Iterator[bytes]:
    yield b"index\tprediction\n"
    for _, record in results:
        label = f"{np.clip(record['prediction'], *task.bounds):.3f}" if task.bounds else record["prediction"]
        yield f"{record['id']}\t{label}\n".encode()


class ClassifyFiles(TaskFiles):
    accepted = TABLES_AND_TEXTS

    def __init__(self, config: ClassifyPredictConfig) -> None:
        super().__init__(config, "spanbert_fast.tasks.classification.predictor:TextClassifier.from_pretrained")

    @cached_property
    def _columns(self) -> Columns:
        """As in training, but for those that are named."""
        config, (first, second) = self.config, [*(self.predictor.columns or ["text"]), None][:2]
        is_own_table = names_columns(config) or config.id_column or config.delimiter
        texts = tuple(filter(None, [config.text_column or first, config.pair_column or second]))
        return Columns(texts, task=None if is_own_table else GLUE.get(self.predictor.glue_task))

    def read(self, source: Source, report: DataReport) -> Iterator[Texts]:
        return read_texts(source, self._columns, self.config, self.config.documents, report)

    def record(self, example: Texts, result: Classification, file: dict[str, str]) -> dict[str, Any]:
        texts = {} if example.is_whole_file else dict(zip(_TEXT_FIELDS, example.texts, strict=False))
        record = {"id": example.id, **file, **texts, "prediction": result.label}
        return record | ({"probabilities": result.probabilities} if result.probabilities else {})

    def table(self, results: Iterator[Predicted]) -> Rows:
        def row_of(result: Predicted) -> Row:
            example, record = result
            row: Row = {name: record[name] for name in ("id", "file") if name in record}
            row |= {name: record.get(name, "") for name in _TEXT_FIELDS[: len(example.texts)]}
            label = row["prediction"] = record["prediction"]
            return row | ({"probability": record["probabilities"][label]} if isinstance(label, str) else {})

        first = row_of(next(results))
        return Rows({name: type(cell) for name, cell in first.items()}, chain([first], map(row_of, results)))

    def picking(self) -> Picking:
        output = self.predictor._output
        if not output.labels:
            raise InputError("--to-label needs probabilities, and this model predicts a number. Label texts at random.")

        def suggestions(result: Predicted) -> list[Suggestion]:
            (text, *pair), record = result.example.texts, result.record
            labels = record["prediction"] if output.is_multi_label else [record["prediction"]]
            ranked = list(record["probabilities"].values())
            unsure = max(map(doubt, ranked)) if output.is_multi_label else 1 - (ranked[0] - ranked[1])
            document = Document(id=result.example.place, text=text, labels=labels)
            return [Suggestion(document, doubts_in((part, unsure) for part in result.example.texts), *pair)]

        return Picking("labels" if output.is_multi_label else "label", suggestions, len(self._columns.texts) > 1)

    def outputs(self, find: Callable[[], list[Source]]) -> Mapping[Path | None, Sequence[Source]]:
        """From a GLUE task's folder to a folder of submission files, each test file has its own output."""
        (first, *others), out = self.config.input, self.config.out
        folder = Path(str(first)).expanduser()
        is_to_a_folder = (
            out and not self.config.to_label and content_suffix(Path(out)) not in (".jsonl", *TABLE_SUFFIXES)
        )
        if not (is_to_a_folder and not others and os.path.isdir(folder) and self._columns.task):  # noqa: PTH112
            return super().outputs(find)
        names = submission_files(folder, self._columns.task)
        return {check_output(Path(out, name), paths_among(names), None): [file] for file, name in names.items()}

    def writer(self, out: Path | None) -> Writer:
        if out and content_suffix(out) == ".tsv" and self._columns.task:
            return Writer(partial(_submission, task=self._columns.task), needs_distinct_ids=True)
        return super().writer(out)


def _code(settings: Mapping[str, Any]) -> str:
    pair = ', "The mill is running."' if len(settings.get("columns", ())) == 2 else ""
    return f"""from spanbert_fast import TextClassifier
classifier = TextClassifier.from_pretrained(folder)
print(classifier("The old mill turns again."{pair}))"""


CLASSIFY = Task(
    name="classify",
    summary="A label, several labels or a number for one text or two: your own table, or GLUE.",
    finetune_config=ClassifyConfig,
    training="spanbert_fast.tasks.classification.training:ClassifierTraining",
    predict_config=ClassifyPredictConfig,
    files=ClassifyFiles,
    score_config=ClassifyScoreConfig,
    score=score_files,
    code=_code,
)

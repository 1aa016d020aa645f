"""Classification, for the commands. `glue` is `classify` with GLUE's files, metrics and submissions."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.outputs import check_output, write_output
from spanbert_fast.io.sources import Source, is_folder, paths_among, sources_of
from spanbert_fast.io.text_files import PLAIN_TEXT, content_suffix
from spanbert_fast.tasks.classification import writing
from spanbert_fast.tasks.classification.config import (
    ClassifyConfig,
    ClassifyPredictConfig,
    ClassifyScoreConfig,
    GlueConfig,
    GluePredictConfig,
    GlueScoreConfig,
    names_columns,
    with_task_of,
)
from spanbert_fast.tasks.classification.glue import GLUE, submission_files
from spanbert_fast.tasks.classification.reading import Columns, Texts, read_texts
from spanbert_fast.tasks.classification.scoring import score_files
from spanbert_fast.tasks.classification.tables import TABLE_FILES, table_lines
from spanbert_fast.tasks.labelling.prediction import LabelPrediction
from spanbert_fast.tasks.task import Predicted, Task

_WRITTEN = (".jsonl", ".csv", ".tsv")


class ClassifyPrediction(LabelPrediction[Texts]):
    def open(self) -> Any:
        from spanbert_fast.tasks.classification.predictor import TextClassifier

        return TextClassifier.from_pretrained(**self.config.opening("seq_len", "tokenizer", "threshold"))

    def jobs(self) -> Mapping[Path | None, Sequence[Source]]:
        return self.job([(*TABLE_FILES, *PLAIN_TEXT)], _WRITTEN)

    def columns(self) -> Columns:
        """As in training, but for those that are named."""
        first, second = [*(self.predictor.columns or ["text"]), None][:2]
        return Columns(tuple(filter(None, [self.config.text_column or first, self.config.pair_column or second])))

    def read(self, source: Source) -> Iterator[Texts]:
        return read_texts(source, self.columns(), self.config, self.config.documents)

    def record(self, predicted: Predicted) -> dict[str, Any]:
        return writing.record_of(predicted)

    def names_files_in_tables(self) -> bool:
        return bool(paths_among(self.sources))

    def write(self, predictions: Iterator[Predicted], out: Path | None) -> None:
        suffix = content_suffix(out) if out else ""
        if suffix in (".csv", ".tsv"):
            rows = writing.table_rows(predictions, self.names_files_in_tables())
            write_output(out, table_lines(rows, "," if suffix == ".csv" else "\t"))
        else:
            super().write(predictions, out)


class GluePrediction(ClassifyPrediction):
    def jobs(self) -> Mapping[Path | None, Sequence[Source]]:
        (first, *others), out = self.config.input, self.config.out
        folder = Path(str(first)).expanduser()
        if not out or content_suffix(Path(out)) in _WRITTEN or others or not os.path.isdir(folder):  # noqa: PTH112
            return self.job([TABLE_FILES], _WRITTEN)
        task = self.columns().task
        if not task:
            raise InputError(
                f"--out {out}: only a GLUE task's model writes a folder of submission files. Name a file that ends in "
                f"{', '.join(_WRITTEN)}."
            )
        names = submission_files(folder, task)
        return {check_output(Path(out, name), paths_among(names), None): [file] for file, name in names.items()}

    def columns(self) -> Columns:
        is_own_table = names_columns(self.config) or self.config.id_column or self.config.delimiter
        return replace(super().columns(), task=None if is_own_table else GLUE.get(self.predictor.glue_task))

    def read(self, source: Source) -> Iterator[Texts]:
        return read_texts(source, self.columns(), self.config)

    def names_files_in_tables(self) -> bool:
        """The table of one file keeps the columns that programs know."""
        return len(self.sources) > 1

    def needs_distinct_ids(self, out: Path | None) -> bool:
        return self._is_submission(out) and len(self.sources) > 1

    def write(self, predictions: Iterator[Predicted], out: Path | None) -> None:
        if self._is_submission(out):
            write_output(out, writing.submission(predictions, GLUE[self.predictor.glue_task]))
        else:
            super().write(predictions, out)

    def _is_submission(self, out: Path | None) -> bool:
        return bool(out and content_suffix(out) == ".tsv" and self.columns().task)


def _glue_form(config: GlueConfig) -> tuple[Task, GlueConfig]:
    """A GLUE task is known by its folder, which has its dev data too."""
    first = sources_of(config.train or ())[0]
    config = with_task_of(config, first)
    return GLUE_TASKS, replace(config, dev=config.dev or ((first,) if config.task and is_folder(first) else None))


def _code(settings: Mapping[str, Any]) -> str:
    pair = ', "The mill is running."' if len(settings.get("columns", ())) == 2 else ""
    return f"""from spanbert_fast import TextClassifier
classifier = TextClassifier.from_pretrained(folder)
print(classifier("The old mill turns again."{pair}))"""


CLASSIFY = Task(
    name="classify",
    summary="Your own table: a label, several labels or a number for one text or two.",
    noun="example",
    finetune_config=ClassifyConfig,
    training="spanbert_fast.tasks.classification.training:ClassifierTraining",
    predict_config=ClassifyPredictConfig,
    prediction=ClassifyPrediction,
    score_config=ClassifyScoreConfig,
    score=score_files,
    code=_code,
)
GLUE_TASKS = replace(
    CLASSIFY,
    name="glue",
    summary="The GLUE benchmark, with its metrics and submissions.",
    finetune_config=GlueConfig,
    predict_config=GluePredictConfig,
    prediction=GluePrediction,
    score_config=GlueScoreConfig,
    form=_glue_form,
)

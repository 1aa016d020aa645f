"""GLUE and users' own tables on the fine-tuning path."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

from spanbert_fast.console import say
from spanbert_fast.data.paths import expand
from spanbert_fast.errors import InputError
from spanbert_fast.tasks.classification.labels import Classification, labels_of
from spanbert_fast.tasks.classification.network import ClassifierNetwork
from spanbert_fast.tasks.classification.task import ClassificationTask
from spanbert_fast.tasks.glue import scoring
from spanbert_fast.tasks.glue.benchmark import GLUE, files_of, task_at
from spanbert_fast.tasks.glue.config import GlueConfig, names_columns
from spanbert_fast.tasks.glue.reading import Texts, columns_of, read_examples
from spanbert_fast.tasks.glue.rows import TextCoder


class TableTask(ClassificationTask[Texts]):
    NAME, BEST_BY = "glue", "score"
    CARD = (
        "Fine-tuned with spanbert-fast to give a text, or a pair of texts, a label or a number. The scores are on the "
        "dev data that chose it, in percent.",
        "text-classification",
        "AutoModelForSequenceClassification",
    )
    FIXED = ("task",)
    coder: TextCoder

    @staticmethod
    def complete(config: GlueConfig) -> GlueConfig:
        assert config.train
        first = expand(config.train[0])[0]
        name: Any = config.task or (None if names_columns(config) else task_at(first))
        task = GLUE.get(name)
        dev = config.dev or ((first,) if task and first.is_dir() else None)
        return replace(config, task=name, dev=dev, epochs=config.epochs or (task.epochs if task else 10))

    @staticmethod
    def read(config: GlueConfig, paths: Sequence[Path], is_dev: bool) -> list[Texts]:
        columns = columns_of(config)
        files = [file for path in paths for file in files_of(path, columns.task, "dev" if is_dev else "train")]
        return [example for file in files for example in read_examples(file, columns, config)]

    @staticmethod
    def source_of(example: Texts) -> Hashable:
        return example.texts

    def coder_for(self, examples: Sequence[Texts]) -> TextCoder:
        columns, length = columns_of(self.config), self.config.seq_len
        say(
            f"Task       {columns.task.name if columns.task else 'your own table'}: {columns.target!r} from "
            f"{' and '.join(map(repr, columns.texts))}, scored by {' and '.join(columns.metrics)}"
        )
        if columns.task:
            return TextCoder(self.tokenizer, length, columns.task.labels)
        if not columns.is_number:
            labels = labels_of(examples)
            if len(labels) > 10 and all(re.fullmatch(r"[-+\d.,]+", label) for label in labels):
                say(f"warning: the {len(labels):,} labels are all numbers. To predict a quantity, use --number-column.")
            return TextCoder(self.tokenizer, length, labels)
        # Adam moves a weight by about the rate each step, so it would never reach numbers as large as prices.
        numbers: list[Any] = [example.label for example in examples]
        if not (spread := pstdev(numbers)):
            raise InputError(
                f"{examples[0].place}: this and every other training row has the number {numbers[0]:g}. Give others "
                "too."
            )
        return TextCoder(self.tokenizer, length, None, (fmean(numbers), spread))

    def network(self, start: str) -> ClassifierNetwork:
        # GLUE's tasks mean different things by 0 and 1, but what a head knows of one scale is of use on another.
        return self.loaded(ClassifierNetwork(self.bert, self.coder.labels), start, *["task"] * bool(self.coder.labels))

    def score(self, examples: Sequence[Texts], predictions: Sequence[Classification]) -> dict[str, Any]:
        return scoring.score(examples, [own.label for own in predictions], columns_of(self.config).metrics)

    def model_settings(self, dev_figures: dict[str, Any]) -> dict[str, Any]:
        own = {"task": self.config.task, "columns": columns_of(self.config).texts, "scaling": self.coder.scaling}
        return {"seq_len": self.config.seq_len, **own}

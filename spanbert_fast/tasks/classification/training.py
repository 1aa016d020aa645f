"""Classification on the fine-tuning path."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from statistics import fmean, pstdev
from typing import Any

from spanbert_fast.formats.glue import files_of
from spanbert_fast.formats.labelled_texts import Columns, Texts, columns_of, read_labelled
from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import log
from spanbert_fast.io.sources import Source, is_folder, sources_of
from spanbert_fast.model.opening import LoadedModel
from spanbert_fast.ops.cross_entropy import NO_LABEL
from spanbert_fast.tasks.classification import scoring
from spanbert_fast.tasks.classification.config import with_task_of
from spanbert_fast.tasks.classification.decoding import THRESHOLD, Output
from spanbert_fast.tasks.classification.encoding import TextsEncoder
from spanbert_fast.tasks.classification.head import ClassifierNetwork
from spanbert_fast.tasks.classification.partial import PartialLabelSets
from spanbert_fast.tasks.classification.predictor import TASK_NAMES, TextClassifier
from spanbert_fast.tasks.classification.teaching import ClassifierTeaching
from spanbert_fast.tasks.label_prediction import Classification
from spanbert_fast.tasks.label_training import LabelTraining
from spanbert_fast.tasks.labels import has_label_sets, labels_in, labels_of, with_label_sets
from spanbert_fast.tasks.training import Training


class ClassifierTraining(LabelTraining[Texts]):
    KEY, BEST_BY = "classify", "score"
    CARD = (
        "Fine-tuned with spanbert-fast to give a text, or a pair of texts, labels or a number.",
        "text-classification",
        "AutoModelForSequenceClassification",
    )
    FIXED = ("task", "threshold", "windows")
    TEACHING, PARTIAL = ClassifierTeaching, PartialLabelSets()
    encoder: TextsEncoder

    def __init__(self, config: Any, model: LoadedModel, examples: Sequence[Texts], report: DataReport) -> None:
        super().__init__(config, model, examples, report)
        columns = self._columns = columns_of(config)
        self._metrics = scoring.metric_names(columns, has_label_sets(examples))
        log(
            f"Task       {columns.task.name if columns.task else 'your own table'}: {columns.target!r} from "
            f"{' and '.join(map(repr, columns.texts))}, scored by {' and '.join(self._metrics)}"
        )
        # GLUE's tasks mean different things by 0 and 1, but what a head knows of one scale is of use on another.
        self._known = self.known_labels(TASK_NAMES, {} if columns.is_number else {"task": config.task})
        self._output = _output_for(
            examples, columns, config, self._known, bool(self.PARTIAL.old_labels(config, model.saved))
        )
        self.labels = self._output.labels
        self.encoder = TextsEncoder(model.text_encoder(), config.seq_len, config.windows)

    @classmethod
    def for_data(cls, config: Any) -> tuple[type[Training[Any]], Any]:
        """A GLUE task's folder has its dev data too."""
        first = sources_of(config.train)[0]
        config = with_task_of(config, first)
        return cls, replace(config, dev=config.dev or ((first,) if config.task and is_folder(first) else None))

    @staticmethod
    def read(config: Any, sources: Sequence[Source], is_dev: bool, report: DataReport) -> list[Texts]:
        columns = columns_of(config)
        files = [file for source in sources for file in files_of(source, columns.task, "dev" if is_dev else "train")]
        examples = [example for file in files for example in read_labelled(file, columns, config, report)]
        sets = [example.label for example in examples if isinstance(example.label, tuple)]
        if len(sets) < len(examples) and {len(labels) for labels in sets} == {1}:  # doccano lists even a single label.
            return [replace(example, label=labels_in(example)[0]) for example in examples]
        return scoring.as_label_sets(examples, config, report) if has_label_sets(examples) else examples

    @staticmethod
    def content(example: Texts) -> list[Any]:
        said = [example.complete.to_dict()] if example.complete else []
        return [example.id, example.texts, example.label, example.part, *said]

    @staticmethod
    def input_of(example: Texts) -> Hashable:
        return example.texts

    def targets(self, examples: Sequence[Texts]) -> Sequence[Any]:
        given: list[Any] = [example.label for example in examples]
        if not self.labels:
            shift, scale = self._output.scaling
            return [(number - shift) / scale for number in given]
        if self._output.is_multi_label:
            return [[_target(example, label) for label in self.labels] for example in examples]
        return super().targets(examples)

    def network(self) -> ClassifierNetwork:
        return self.loaded(ClassifierNetwork(self.model.spec, self._output), self._known)

    def check_dev(self, examples: Sequence[Texts]) -> None:
        if has_label_sets(examples) and not self._output.is_multi_label:
            raise InputError(
                f"{examples[0].place}: the dev data has lists of labels, and the training data has one label for "
                "each text. Give both in the same way."
            )
        super().check_dev(examples)

    def chance(self, examples: Sequence[Texts]) -> float:
        return super().chance(with_label_sets(examples) if self._output.is_multi_label else examples)

    def predict(self, runtime: TorchRuntime[Any], examples: Sequence[Texts]) -> Iterator[Classification]:
        return TextClassifier(runtime, self.encoder, self._output, self.model_settings({})).predict(
            examples, report=DataReport()
        )

    def score(self, examples: Sequence[Texts], predictions: Sequence[Classification]) -> dict[str, Any]:
        gold = with_label_sets(examples) if self._output.is_multi_label else examples
        return scoring.score(gold, [result.label for result in predictions], self._metrics)

    def model_settings(self, dev_metrics: dict[str, Any]) -> dict[str, Any]:
        settings = {
            "seq_len": self.config.seq_len,
            "windows": self.config.windows,
            "task": self.config.task,
            "columns": self._columns.texts,
            "scaling": self._output.scaling,
        }
        return settings | ({"threshold": self._output.threshold} if self._output.is_multi_label else {})


def _target(example: Texts, label: str) -> int:
    return 1 if label in labels_in(example) else 0 if scoring.is_judged(example, label) else NO_LABEL


def _output_for(
    examples: Sequence[Texts], columns: Columns, config: Any, known: Sequence[str], keeps_all: bool
) -> Output:
    if columns.task:
        return Output(columns.task.labels or ())
    if has_label_sets(examples):
        return Output(labels_of(examples, known, keeps_all), config.threshold)
    if config.threshold != THRESHOLD:
        raise InputError("--threshold is for texts that may have several labels, and none here does. Leave it out.")
    if not columns.is_number:
        labels = labels_of(examples, known)
        if not known or set(labels) - set(known):
            _refuse_quantities(examples, labels)
            _refuse_joined_labels(examples, labels)
        return Output(labels)
    # Adam moves a weight by about the learning rate each step, so it would never reach numbers as large as prices.
    numbers: list[Any] = [example.label for example in examples]
    spread = pstdev(numbers)
    if not spread:
        raise InputError(
            f"{examples[0].place}: this and every other training row has the number {numbers[0]:g}. Give others too."
        )
    return Output(scaling=(fmean(numbers), spread))


def _refuse_quantities(examples: Sequence[Texts], labels: Sequence[str]) -> None:
    """Whole numbers that recur may well be the ids of classes."""
    are_like_ids = all(map(str.isdecimal, labels)) and 2 * len(labels) <= len(examples)
    if len(labels) > 10 and not are_like_ids and all(re.fullmatch(r"[-+]?\d*[.,]?\d+", label) for label in labels):
        raise InputError(
            f"{examples[0].place}: the {len(labels):,} labels are all numbers. To predict a quantity, name its "
            "column with --number-column. If they are classes, put a letter before each."
        )


def _refuse_joined_labels(examples: Sequence[Texts], labels: Sequence[str]) -> None:
    known = set(labels)
    for label, separator in product(labels, "|;,"):
        if separator in label and known.issuperset(map(str.strip, label.split(separator))):
            location = next(example.place for example in examples if example.label == label)
            raise InputError(
                f"{location}: the label {label!r} is made of others. If a text may have several, add --label-separator "
                f"'{separator}'. If it is one label, rename it."
            )

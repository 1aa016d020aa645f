"""Classifying texts with a fine-tuned model."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self, overload

from spanbert_fast.formats.labelled_texts import Texts, text_in
from spanbert_fast.inference.model import AnyDevice, FineTunedModel, Machine
from spanbert_fast.inference.opening import load_fine_tuned
from spanbert_fast.inference.predictor import Predictor, numbered, paired_texts, texts_of
from spanbert_fast.inference.runtime import Runtime
from spanbert_fast.inference.trial import Sample
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.runtime.options import Kernels, PredictionPrecision
from spanbert_fast.tasks.classification.decoding import THRESHOLD, Output
from spanbert_fast.tasks.classification.encoding import TextsEncoder
from spanbert_fast.tasks.label_prediction import Classification, logits_of

TASK_NAMES = ("classify", "glue")


class TextClassifier(Predictor[Classification]):
    """Gives a text, or a pair of texts, a label, several labels or a number. Make one with `from_pretrained`.

    `predict` takes texts, pairs of texts, or dicts with the columns of training or with `text`.
    """

    _NOUN = "example"

    def __init__(
        self, _runtime: Runtime, _encoder: TextsEncoder, _output: Output, _settings: Mapping[str, Any]
    ) -> None:
        self._runtime, self._encoder, self._output = _runtime, _encoder, _output
        self._text_encoder, self._label_names = _encoder.text_encoder, _output.labels
        self._decisions_noun = "labels" if _output.labels else ""
        self.columns: tuple[str, ...] | None = tuple(_settings["columns"]) if "columns" in _settings else None
        """The names of the one or two columns that it was trained on, if we trained it."""
        self.glue_task: str | None = _settings.get("task")
        """The GLUE task that it was trained for, if any."""

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        revision: str | None = None,
        device: AnyDevice = None,
        seq_len: int | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
        threshold: float | None = None,
        precision: PredictionPrecision = "auto",
        kernels: Kernels = "auto",
    ) -> Self:
        """Load one of our models, or any encoder's `ForSequenceClassification`.

        For one that gives several labels, `threshold` is the probability from which a label applies.
        """
        trained = load_fine_tuned(model, revision, TASK_NAMES, "classification", tokenizer, takes_tokenizer=True)
        output = _output_of(trained, threshold)
        encoder = TextsEncoder(
            trained.text_encoder, trained.sequence_length(seq_len, 512), trained.settings.get("windows", False)
        )
        runtime = trained.load(partial(_network, output), Machine(device, precision, kernels))
        return cls(runtime, encoder, output, trained.settings)

    @overload
    def __call__(self, text: str, pair: str | None = None) -> Classification: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, text: str | Sequence[str], pair: str | Sequence[str] | None = None) -> list[Classification]: ...

    def __call__(
        self, text: str | Sequence[str], pair: str | Sequence[str] | None = None
    ) -> Classification | list[Classification]:
        """Either may be a list, which gives a list of results in the same order."""
        results = self._all(texts_of(text) if pair is None else paired_texts(text, pair, ("texts", "pairs")))
        return results[0] if isinstance(text, str) and isinstance(pair, str | None) else results

    def _results(self, examples: Iterator[Texts], report: DataReport | None) -> Iterator[Classification]:
        all_logits = logits_of(examples, lambda e: sum(map(len, e.texts)), self._encoder, self._runtime, report)
        return (self._output.decode(self._output.pooled(logits)) for logits in all_logits)

    def _trial(self, samples: Sequence[Sample]) -> list[Any]:
        texts = [sample.text for sample in samples]
        pairs = [(text, samples[number - number % 2].question) for number, text in enumerate(texts)]
        pairs[::3] = [(text, texts[number - number % 2]) for number, text in enumerate(texts)][::3]
        if self.columns:
            return [*pairs] if len(self.columns) == 2 else [*texts]
        return [pair if number % 4 == 3 else pair[0] for number, pair in enumerate(pairs)]

    def _decisions(self, result: Classification) -> list[str]:
        if isinstance(result.label, float):
            return []
        return [result.label] if isinstance(result.label, str) else result.label

    def _examples(self, inputs: Iterable[Any]) -> Iterator[Texts]:
        for location, item in numbered(inputs):
            example = item if isinstance(item, Texts) else Texts("", self._texts_in(item, location), place=location)
            if self.columns and len(self.columns) != len(example.texts):
                trained_on = (
                    "pairs of texts. Give the second too: as `pair`, or with --pair-column."
                    if len(self.columns) == 2
                    else "single texts. Leave out `pair`, or --pair-column."
                )
                raise InputError(f"{example.place}: this model was trained on {trained_on}")
            yield example

    def _texts_in(self, item: Any, location: str) -> tuple[str, ...]:
        match item:
            case str(text):
                return (text.strip(),)
            case [str(text), str(pair)]:
                return text.strip(), pair.strip()
            case dict():
                for columns in (self.columns, ("text", "pair"), ("text",)):
                    if columns and item.keys() >= set(columns):
                        return tuple(text_in(item[column], column, location) for column in columns)
        wanted = " and ".join(map(repr, self.columns or ["text"]))
        raise InputError(
            f"{location}: this is no text. Give each as a string, a pair of strings or a dict with {wanted}."
        )


def _output_of(trained: FineTunedModel, threshold: float | None) -> Output:
    if trained.problem_type == "multi_label_classification":
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"--threshold is {threshold}, but it must be from 0 to 1.")
        return Output(trained.labels, trained.settings.get("threshold", THRESHOLD) if threshold is None else threshold)
    if threshold is not None:
        raise InputError(
            f"{trained.name}: it gives each text one label or number, so --threshold has no use. Leave it out."
        )
    if len(trained.labels) == 1:
        return Output(scaling=trained.settings.get("scaling", (0.0, 1.0)))
    if trained.problem_type not in (None, "single_label_classification"):
        raise InputError(
            f"{trained.name}: its problem_type is {trained.problem_type}, with {len(trained.labels)} outputs. Use "
            "a model that gives labels, or one number."
        )
    return Output(trained.labels)


def _network(output: Output, spec: EncoderSpec) -> Any:
    from spanbert_fast.tasks.classification.head import ClassifierNetwork

    return ClassifierNetwork(spec, output)

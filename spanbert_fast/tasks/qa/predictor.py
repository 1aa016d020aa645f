"""Answering questions with a fine-tuned model."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain
from numbers import Integral
from typing import Any, Self, overload

from spanbert_fast.formats.questions import Question, as_question
from spanbert_fast.inference.model import AnyDevice, Machine
from spanbert_fast.inference.opening import load_fine_tuned
from spanbert_fast.inference.predictor import OnProgress, Predictor, numbered, paired_texts, reported
from spanbert_fast.inference.runtime import Runtime, groups
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.runtime.options import Kernels, PredictionPrecision
from spanbert_fast.tasks.qa.decoding import Answer, Candidates, decode
from spanbert_fast.tasks.qa.encoding import WindowConfig, WindowCutter

# Questions are answered in groups of about this many batches, which bounds the memory and keeps progress moving.
_BATCHES_IN_A_GROUP, _CHARACTERS_FOR_A_TOKEN = 16, 4


class QuestionAnswerer(Predictor[Any]):
    """Finds a question's answer in a passage of any length. Make one with `from_pretrained`."""

    _NOUN = "question"

    def __init__(self, _runtime: Runtime, _cutter: WindowCutter, _null_threshold: float | None) -> None:
        self._runtime, self._cutter, self._null_threshold = _runtime, _cutter, _null_threshold
        self._text_encoder = _cutter.text_encoder

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        revision: str | None = None,
        device: AnyDevice = None,
        tokenizer: str | os.PathLike[str] | None = None,
        seq_len: int | None = None,
        window_step: int | None = None,
        max_answer: int | None = None,
        null_threshold: float | None = None,
        precision: PredictionPrecision = "auto",
        kernels: Kernels = "auto",
    ) -> Self:
        """Load one of our models, or any encoder's `ForQuestionAnswering`. Settings left out are the model's own."""
        if null_threshold is not None and math.isnan(null_threshold):
            raise InputError("--null-threshold is nan, but it must be a number, or inf to answer always.")
        trained = load_fine_tuned(model, revision, ["qa"], "question-answering", tokenizer, takes_tokenizer=True)
        given = {"window_step": window_step, "max_answer": max_answer, "null_threshold": null_threshold}
        settings = {**trained.settings, **{name: value for name, value in given.items() if value is not None}}
        windows = WindowConfig(**{f.name: settings[f.name] for f in fields(WindowConfig) if f.name in settings})
        cutter = WindowCutter(trained.text_encoder, trained.sequence_length(seq_len, 512), windows)
        runtime = trained.load(_network, Machine(device, precision, kernels))
        return cls(runtime, cutter, settings.get("null_threshold"))

    @overload
    def __call__(self, question: str, passage: str) -> Answer: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, question: str | Sequence[str], passage: str | Sequence[str]) -> list[Answer]: ...
    @overload
    def __call__(self, question: str, passage: str, *, top_k: int) -> list[Answer]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(
        self, question: str | Sequence[str], passage: str | Sequence[str], *, top_k: int
    ) -> list[list[Answer]]: ...

    def __call__(self, question: str | Sequence[str], passage: str | Sequence[str], *, top_k: int | None = None) -> Any:
        """Either may be a list, which gives a list of results in the same order.

        With `top_k`, a result is a list of up to so many answers, the best first.
        """
        pairs = paired_texts(question, passage, ("questions", "passages"))
        results = self._all([Question("", *pair) for pair in pairs], top_k=top_k)
        return results[0] if isinstance(question, str) and isinstance(passage, str) else results

    def predict(
        self,
        inputs: Iterable[Any],
        *,
        top_k: int | None = None,
        on_progress: OnProgress | None = None,
        report: DataReport | None = None,
    ) -> Iterator[Any]:
        """Yield an answer for each (question, passage), or each dict with a `question` and a `context`, in order.

        With `top_k`, each is a list of up to so many answers, the best first.
        """
        return reported(self._results(self._examples(inputs), report, top_k), on_progress)

    def _examples(self, inputs: Iterable[Any]) -> Iterator[Question]:
        return (as_question(item, location) for location, item in numbered(inputs))

    def _results(
        self, examples: Iterator[Question], report: DataReport | None, top_k: int | None = None
    ) -> Iterator[Any]:
        for candidates in self.candidates(examples, top_k=1 if top_k is None else top_k, report=report):
            answers = candidates.answers(self._null_threshold)
            yield answers[0] if top_k is None else answers[:top_k]

    def _trial(self, texts: Sequence[str]) -> list[Any]:
        return [(f"What is said of {text.split()[-1]}?", text) for text in texts]

    def candidates(
        self, inputs: Iterable[Any], *, top_k: int = 1, report: DataReport | None = None
    ) -> Iterator[Candidates]:
        """As `predict`, but before the null threshold is applied. That is what tuning one needs."""
        if not isinstance(top_k, Integral) or top_k < 1:
            raise InputError(f"top_k is {top_k!r}, but it must be a whole number, and at least 1.")
        characters = self._runtime.batch_tokens * _BATCHES_IN_A_GROUP * _CHARACTERS_FOR_A_TOKEN
        with noting("question", report) as note:
            for group in groups(self._examples(inputs), _characters_of, characters):
                self._cutter.count_cut_questions(group, note)
                all_windows = self._cutter(group)
                logits = iter(self._runtime.logits(list(chain.from_iterable(all_windows))))
                for question, windows in zip(group, all_windows, strict=True):
                    window_logits = [next(logits) for _ in windows]
                    yield decode(question.passage, windows, window_logits, self._cutter.longest_answer, top_k)


def _characters_of(question: Question) -> int:
    return max(1, len(question.passage) + len(question.text))


def _network(spec: EncoderSpec) -> Any:
    from spanbert_fast.tasks.qa.head import QaNetwork

    return QaNetwork(spec)

"""Answering questions with a fine-tuned model."""

import math
import os
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Self, overload

import torch

from spanbert_fast.console import Progress
from spanbert_fast.errors import InputError
from spanbert_fast.tasks.inference import TrainedModel, paired_texts, predicting
from spanbert_fast.tasks.qa.config import WindowConfig
from spanbert_fast.tasks.qa.decoding import Answer
from spanbert_fast.tasks.qa.network import QaNetwork, read_passages
from spanbert_fast.tasks.qa.reading import Question
from spanbert_fast.tasks.qa.task import QaTask
from spanbert_fast.tasks.qa.windows import WindowCutter
from spanbert_fast.training.config import Kernels, Precision


class QuestionAnswerer:
    """Finds a question's answer in a passage of any length. Make one with `from_pretrained`."""

    def __init__(self, _network: QaNetwork, _cutter: WindowCutter, _longest: int, _threshold: float | None) -> None:
        self._network, self._cutter, self._longest, self._threshold = _network, _cutter, _longest, _threshold

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        device: str | torch.device | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
        seq_len: int | None = None,
        window_step: int | None = None,
        max_answer: int | None = None,
        null_threshold: float | None = None,
        precision: Precision = "auto",
        kernels: Kernels = "auto",
    ) -> Self:
        """Open one of our models, or any `BertForQuestionAnswering`. Settings that are left out are the model's own."""
        trained = TrainedModel(model, "qa", "question-answering", tokenizer)
        given: dict[str, Any] = {"window_step": window_step, "max_answer": max_answer, "null_threshold": null_threshold}
        settings = trained.settings | {key: value for key, value in given.items() if value is not None}
        if null_threshold is not None and math.isnan(null_threshold):
            raise InputError("--null-threshold is nan, but it must be a number, or inf to answer always.")
        windows = WindowConfig(**{f.name: settings[f.name] for f in fields(WindowConfig) if f.name in settings})
        length = trained.row_length(seq_len, QaTask.SEQ_LEN)
        network, cutter = (
            trained.fill(QaNetwork(trained.bert), device, precision, kernels),
            WindowCutter(trained.tokenizer, length, windows),
        )
        return cls(network, cutter, windows.max_answer, settings.get("null_threshold"))

    @overload
    def __call__(self, question: str, passage: str) -> Answer: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, question: str | Sequence[str], passage: str | Sequence[str]) -> list[Answer]: ...

    def __call__(self, question: str | Sequence[str], passage: str | Sequence[str]) -> Answer | list[Answer]:
        """Either may be a list, which gives a list of answers in the same order."""
        if isinstance(question, str) and isinstance(passage, str):
            return self._answer([Question("", question, passage)])[0]
        return self._answer(
            [Question("", *pair) for pair in paired_texts(question, passage, ("questions", "passages"))]
        )

    def _answer(self, questions: Sequence[Question]) -> list[Answer]:
        self._cutter.warn_of_cuts(questions, "question")
        answers = []
        with predicting(self._network), Progress(len(questions), is_shown=len(questions) > 1) as progress:
            for reading in read_passages(self._network, self._cutter, questions, self._longest):
                answers.append(reading.answer(self._threshold))
                progress.update(len(answers), f"{len(answers):,} of {len(questions):,} questions")
        return answers

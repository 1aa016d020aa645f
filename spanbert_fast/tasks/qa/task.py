"""Extractive question answering on the fine-tuning path."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from transformers import BertConfig

from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.tasks.qa import scoring
from spanbert_fast.tasks.qa.config import QaConfig, WindowConfig
from spanbert_fast.tasks.qa.decoding import Reading
from spanbert_fast.tasks.qa.network import QaNetwork, read_passages
from spanbert_fast.tasks.qa.reading import Question, read_questions, require_answers
from spanbert_fast.tasks.qa.samples import QaSamples
from spanbert_fast.tasks.qa.windows import WindowCutter
from spanbert_fast.tasks.task import Task

_WINDOW_SETTINGS = tuple(field.name for field in fields(WindowConfig))
_CHARACTERS_FOR_A_PIECE = 4


class QaTask(Task[Question, Reading]):
    NAME, BEST_BY, EXAMPLE = "qa", "f1", "question"
    CARD = (
        "Fine-tuned with spanbert-fast to find a question's answer in a passage. The scores are on the dev data that "
        "chose it, in percent.",
        "question-answering",
        "AutoModelForQuestionAnswering",
    )
    FIXED = (*_WINDOW_SETTINGS, "f1_unit")

    def __init__(self, config: QaConfig, bert: BertConfig, tokenizer: HfTokenizer) -> None:
        super().__init__(config, bert, tokenizer)
        self._cutter = WindowCutter(tokenizer, self.config.seq_len, config)
        self._abstains = False

    @staticmethod
    def read(config: QaConfig, paths: Sequence[Path], is_dev: bool) -> list[Question]:
        questions = [question for path in paths for question in read_questions(path)]
        if is_dev:
            require_answers(questions)
        return questions

    @staticmethod
    def source_of(example: Question) -> Hashable:
        return example.passage

    def encode(self, examples: Sequence[Question]) -> QaSamples:
        scoring.warn_of_unit(examples, self.config.f1_unit)
        self._abstains = any(question.answers == () for question in examples)
        return QaSamples(examples, self._cutter, self.bert)

    def check_dev(self, examples: Sequence[Question]) -> None:
        self._cutter.warn_of_cuts(examples, "dev question")

    def chance(self, examples: Sequence[Question]) -> float:
        """The better of never answering, and of giving each passage's start, as long as an answer may be."""
        questions = [question for question in examples if question.answers is not None]
        starts = [question.passage[: _CHARACTERS_FOR_A_PIECE * self.config.max_answer] for question in questions]
        return max(
            scoring.score(questions, own, self.config.f1_unit).get("f1", 0.0) for own in (starts, [""] * len(starts))
        )

    def network(self, start: str) -> QaNetwork:
        return QaNetwork(self.bert).load(start)

    def predict(self, network: QaNetwork, examples: Sequence[Question]) -> Iterator[Reading]:
        return read_passages(network, self._cutter, examples, self.config.max_answer)

    def score(self, examples: Sequence[Question], predictions: Sequence[Reading]) -> dict[str, Any]:
        # A share held out of the training data may have unlabelled questions.
        labelled = [pair for pair in zip(examples, predictions, strict=True) if pair[0].answers is not None]
        questions, readings = [question for question, _ in labelled], [reading for _, reading in labelled]
        tuned = {}
        if any(not question.answers for question in questions):
            spans, leads = [reading.span.text for reading in readings], [reading.lead for reading in readings]
            tuned["null_threshold"] = scoring.best_threshold(questions, spans, leads, self.config.f1_unit)
        threshold = self.model_settings(tuned)["null_threshold"]
        answers = [reading.answer(threshold).text for reading in readings]
        return {"exact_match": 0.0, "f1": 0.0} | scoring.score(questions, answers, self.config.f1_unit) | tuned

    def model_settings(self, dev_figures: dict[str, Any]) -> dict[str, Any]:
        threshold = dev_figures.get("null_threshold", 0.0 if self._abstains else None)
        return {name: getattr(self.config, name) for name in ("seq_len", *_WINDOW_SETTINGS)} | {
            "null_threshold": threshold
        }

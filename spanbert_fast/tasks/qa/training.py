"""Extractive question answering on the fine-tuning path."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from spanbert_fast.formats.questions import Question, read_questions, require_answers
from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted, log
from spanbert_fast.io.sources import Source
from spanbert_fast.model.opening import LoadedModel
from spanbert_fast.tasks.qa import scoring
from spanbert_fast.tasks.qa.config import QaConfig
from spanbert_fast.tasks.qa.decoding import Candidates
from spanbert_fast.tasks.qa.encoding import WindowCutter
from spanbert_fast.tasks.qa.head import QaNetwork
from spanbert_fast.tasks.qa.predictor import QuestionAnswerer
from spanbert_fast.tasks.qa.samples import QaSamples
from spanbert_fast.tasks.qa.targets import realigned, windows_and_targets
from spanbert_fast.tasks.qa.teaching import QaTeaching
from spanbert_fast.tasks.training import Training

_WINDOW_SETTINGS = ("window_step", "max_question", "max_answer")
_CHARACTERS_FOR_A_TOKEN = 4


class QaTraining(Training[Question]):
    KEY, BEST_BY = "qa", "f1"
    NOUN = "question"
    CARD = (
        "Fine-tuned with spanbert-fast to find a question's answer in a passage.",
        "question-answering",
        "AutoModelForQuestionAnswering",
    )
    FIXED = (*_WINDOW_SETTINGS, "f1_unit", "train_windows")
    TEACHING = QaTeaching

    def __init__(self, config: QaConfig, model: LoadedModel, examples: Sequence[Question], report: DataReport) -> None:
        super().__init__(config, model, examples, report)
        self._cutter = WindowCutter(model.text_encoder(), self.config.seq_len, config)
        self._unanswerable = sum(question.answers == () for question in examples)
        if self._unanswerable:
            log(f"The model will learn to abstain, from {counted(self._unanswerable, 'question')} with no answer.")

    @staticmethod
    def read(config: QaConfig, sources: Sequence[Source], is_dev: bool, report: DataReport) -> list[Question]:
        questions = []
        for source in sources:
            in_file = list(read_questions(source, report))
            questions += in_file if is_dev else realigned(in_file, str(source), report)
        if is_dev:
            require_answers(questions)
        return questions

    @staticmethod
    def input_of(example: Question) -> Hashable:
        return example.text, example.passage

    @staticmethod
    def spans_of(example: Question) -> Sequence[str]:
        return (example.answers or ())[:1]

    @staticmethod
    def content(example: Question) -> list[Any]:
        marks = [[mark.text, mark.start, mark.end] for mark in example.marks]
        return [example.id, example.text, example.passage, example.answers, marks]

    @staticmethod
    def text_of(example: Question) -> Hashable:
        return example.passage

    def samples(self) -> QaSamples:
        samples = self.encoded(self.examples, self.report)
        if not (samples.targets > 0).any():
            raise InputError(
                f"{self.examples[0].place}: neither this nor any other training question has an answer that can be "
                "found in its passage and fits a window. Give --train a labelled file, or a larger --seq-len."
            )
        return samples

    def encoded(self, examples: Sequence[Question], report: DataReport | None = None) -> QaSamples:
        windows, targets = windows_and_targets(examples, self._cutter, report or DataReport())
        return QaSamples(windows, targets, self.model.spec, self._cutter, self.config.train_windows, self.config.seed)

    def network(self) -> QaNetwork:
        network, start = QaNetwork(self.model.spec), self.model.saved
        # In some families, the last layers of all heads have one name.
        return network.load_for_training(start, ["qa_outputs"] if start.other_head(network.architecture) else [])

    def check_dev(self, examples: Sequence[Question]) -> None:
        with noting("dev question", self.report) as note:
            self._cutter.count_cut_questions(examples, note)

    def dev_cost(self, examples: Sequence[Question]) -> float:
        """Dev passages are read whole, in windows that overlap, at about a third of training's cost for a token."""
        if not self.config.train_windows:
            return 0.0
        length = self.config.seq_len

        def tokens_read(question: Question) -> float:
            tokens = len(question.passage) / _CHARACTERS_FOR_A_TOKEN
            return tokens if tokens <= length else length * (1 + (tokens - length) / self.config.window_step)

        trained = sum(min(tokens_read(question), self.config.train_windows * length) for question in self.examples)
        long = (tokens for tokens in map(tokens_read, examples) if tokens > self.config.train_windows * length)
        return sum(long) / 3 / max(1, trained)

    def chance(self, examples: Sequence[Question]) -> float:
        """The better of never answering, and of giving each passage's start, as long as an answer may be."""
        questions = [question for question in examples if question.answers is not None]
        starts = [question.passage[: _CHARACTERS_FOR_A_TOKEN * self.config.max_answer] for question in questions]
        guesses = (starts, [""] * len(starts))
        return max(scoring.score(questions, answers, self.config.f1_unit).get("f1", 0.0) for answers in guesses)

    def predict(self, runtime: TorchRuntime[Any], examples: Sequence[Question]) -> Iterator[Candidates]:
        return QuestionAnswerer(runtime, self._cutter, None).candidates(examples, report=DataReport())

    def score(self, examples: Sequence[Question], predictions: Sequence[Candidates]) -> dict[str, Any]:
        # A share held out of the training data may have unlabelled questions.
        labelled = [pair for pair in zip(examples, predictions, strict=True) if pair[0].answers is not None]
        questions, found = [question for question, _ in labelled], [candidates for _, candidates in labelled]
        tuned = {}
        if self.may_tune and any(not question.answers for question in questions):
            spans = [candidates.answers(None)[0].text for candidates in found]
            leads = [candidates.no_answer_lead for candidates in found]
            tuned["null_threshold"] = scoring.best_threshold(questions, spans, leads, self.config.f1_unit)
        threshold = self.model_settings(tuned)["null_threshold"]
        answers = [candidates.answers(threshold)[0].text for candidates in found]
        return {"exact_match": 0.0, "f1": 0.0} | scoring.score(questions, answers, self.config.f1_unit) | tuned

    def model_settings(self, dev_metrics: dict[str, Any]) -> dict[str, Any]:
        settings = {name: getattr(self.config, name) for name in ("seq_len", *_WINDOW_SETTINGS)}
        return settings | {"null_threshold": dev_metrics.get("null_threshold", 0.0 if self._unanswerable else None)}

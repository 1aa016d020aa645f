"""Answering questions with a fine-tuned model."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain, islice
from numbers import Integral
from typing import Any, Self, overload

from spanbert_fast.formats.questions import Question, as_question
from spanbert_fast.inference.model import AnyDevice, Machine
from spanbert_fast.inference.opening import load_fine_tuned
from spanbert_fast.inference.predictor import OnProgress, Predictor, numbered, paired_texts, reported, texts_of
from spanbert_fast.inference.runtime import Runtime, groups
from spanbert_fast.inference.trial import Sample
from spanbert_fast.inference.unknown_text import UNREADABLE, share_if_unreadable
from spanbert_fast.io.data_report import DataReport, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.runtime.options import Kernels, PredictionPrecision
from spanbert_fast.tasks.qa.decoding import Answer, Candidates, RankedAnswer, Reading, decode, decode_best
from spanbert_fast.tasks.qa.encoding import Window, WindowConfig, WindowCutter
from spanbert_fast.tasks.qa.index import Search, TextIndex

# Questions are answered in groups of about this many batches, which bounds the memory and keeps progress moving.
_BATCHES_IN_A_GROUP, _CHARACTERS_FOR_A_TOKEN = 16, 4
_Texts = str | Sequence[str]


class QuestionAnswerer(Predictor[Any]):
    """Finds a question's answer in a passage of any length. Make one with `from_pretrained`."""

    _NOUN = "question"
    _decisions_noun = "answers"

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
    def __call__(self, question: _Texts, passage: _Texts) -> list[Answer]: ...
    @overload
    def __call__(self, question: str, passage: str, *, top_k: int) -> list[Answer]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, question: _Texts, passage: _Texts, *, top_k: int) -> list[list[Answer]]: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, question: str, passage: _Texts | TextIndex, *, best: int, read_all: bool = False
    ) -> list[RankedAnswer]: ...
    @overload
    def __call__(
        self, question: Sequence[str], passage: _Texts | TextIndex, *, best: int, read_all: bool = False
    ) -> list[list[RankedAnswer]]: ...

    def __call__(
        self,
        question: _Texts,
        passage: _Texts | TextIndex,
        *,
        top_k: int | None = None,
        best: int | None = None,
        read_all: bool = False,
    ) -> Any:
        """Either may be a list, which gives a list of results in the same order.

        With `top_k`, a result is a list of up to so many answers, the best first. With `best`, each question is asked
        of all the passages together, or of their `index`, and gets one ranked list of so many answers. Only the
        likeliest windows are then read, unless `read_all`.
        """
        if best is None:
            if isinstance(passage, TextIndex):
                raise InputError("an index gives one ranked list of answers. Say how many, as with best=5.")
            pairs = paired_texts(question, passage, ("questions", "passages"))
            results = self._all([Question("", *pair) for pair in pairs], top_k=top_k)
            return results[0] if isinstance(question, str) and isinstance(passage, str) else results
        texts = passage if isinstance(passage, TextIndex) else self.index(passage)
        searches = [Search("", text, "", texts=texts) for text in texts_of(question)]
        results = self._all(searches, top_k=top_k, best=best, read_all=read_all)
        return results[0] if isinstance(question, str) else results

    def index(self, texts: _Texts) -> TextIndex:
        """Tokenise texts once, for any number of calls with `best`."""
        return self._index(list(numbered(texts_of(texts))))

    def _index(self, located: Sequence[tuple[str, str]]) -> TextIndex:
        with noting("text") as note:
            for place, text in located:
                if share_if_unreadable(text, self._text_encoder):
                    note(UNREADABLE, place)
        return TextIndex([text for _, text in located], self._cutter)

    def predict(
        self,
        inputs: Iterable[Any],
        *,
        top_k: int | None = None,
        best: int | None = None,
        read_all: bool = False,
        on_progress: OnProgress | None = None,
        report: DataReport | None = None,
    ) -> Iterator[Any]:
        """Yield an answer for each (question, passage), or each dict with a `question` and a `context`, in order.

        With `top_k`, each is a list of up to so many answers, the best first. With `best` too, but they do not
        overlap, and only the passage's likeliest windows are read, unless `read_all`.
        """
        if best is None:
            return reported(self._results(self._examples(inputs), report, top_k), on_progress)
        _require_count("best", best)
        if top_k is not None:
            raise InputError("best gives one ranked list, and top_k is for each text. Leave one out.")
        return reported(self._best(self._searches(self._examples(inputs)), best, read_all, report), on_progress)

    def _examples(self, inputs: Iterable[Any]) -> Iterator[Question]:
        return (as_question(item, location) for location, item in numbered(inputs))

    def _results(
        self, examples: Iterator[Question], report: DataReport | None, top_k: int | None = None
    ) -> Iterator[Any]:
        for candidates in self.candidates(examples, top_k=1 if top_k is None else top_k, report=report):
            answers = candidates.answers(self._null_threshold)
            yield answers[0] if top_k is None else answers[:top_k]

    def _trial(self, samples: Sequence[Sample]) -> list[Any]:
        return [(sample.question, sample.text) for sample in samples]

    def _decisions(self, result: Answer) -> list[tuple[int, int]]:
        return [(result.start, result.end)]

    def candidates(
        self, inputs: Iterable[Any], *, top_k: int = 1, report: DataReport | None = None
    ) -> Iterator[Candidates]:
        """As `predict`, but before the null threshold is applied. That is what tuning one needs."""
        _require_count("top_k", top_k)
        characters = self._runtime.batch_tokens * _BATCHES_IN_A_GROUP * _CHARACTERS_FOR_A_TOKEN
        with noting("question", report) as note:
            for group in groups(self._examples(inputs), _characters_of, characters):
                self._cutter.count_cut_questions(group, note)
                all_windows = self._cutter(group)
                logits = iter(self._runtime.logits(list(chain.from_iterable(all_windows))))
                for question, windows in zip(group, all_windows, strict=True):
                    window_logits = [next(logits) for _ in windows]
                    yield decode(question.passage, windows, window_logits, self._cutter.longest_answer, top_k)

    def _searches(self, questions: Iterable[Question]) -> Iterator[Search]:
        """Neighbours with one passage share its index."""
        texts = None
        for question in questions:
            if isinstance(question, Search):
                yield question
                continue
            if texts is None or texts.texts != [question.passage]:
                texts = TextIndex([question.passage], self._cutter)
            yield Search(**vars(question), texts=texts)

    def _best(
        self, searches: Iterable[Search], count: int, reads_all: bool, report: DataReport | None
    ) -> Iterator[list[Answer]]:
        most = self._runtime.batch_tokens * _BATCHES_IN_A_GROUP

        def chosen(search: Search) -> tuple[Search, dict[int, list[Window]]]:
            self._cutter.count_cut_questions([search], note)
            return search, search.texts._windows(search, self._cutter, None if reads_all else count)

        def tokens_in(item: tuple[Search, dict[int, list[Window]]]) -> int:
            return max(1, sum(map(len, chain.from_iterable(item[1].values()))))

        with noting("question", report) as note:
            for group in groups(map(chosen, searches), tokens_in, most):
                windows = (window for _, texts in group for own in texts.values() for window in own)
                logits = chain.from_iterable(map(self._runtime.logits, groups(windows, len, most)))
                for search, texts in group:
                    readings = [
                        Reading(search.texts.texts[number], own, list(islice(logits, len(own))), number)
                        for number, own in texts.items()
                    ]
                    found = decode_best(readings, self._cutter.longest_answer, count)
                    yield found.answers(self._null_threshold)[:count]


def _require_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} is {value!r}, but it must be a whole number, and at least 1.")


def _characters_of(question: Question) -> int:
    return max(1, len(question.passage) + len(question.text))


def _network(spec: EncoderSpec) -> Any:
    from spanbert_fast.tasks.qa.head import QaNetwork

    return QaNetwork(spec)

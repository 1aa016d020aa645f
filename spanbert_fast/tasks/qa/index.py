"""Texts that are tokenised and indexed once, for any number of questions."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from spanbert_fast.formats.questions import Question
from spanbert_fast.io.errors import InputError
from spanbert_fast.tasks.qa.encoding import Window, WindowCutter
from spanbert_fast.tasks.qa.ranking import Ranker

_SPARE_WINDOWS = 2  # Beyond one for each answer. Reading more gave no better first answers.


class TextIndex:
    """Made by `QuestionAnswerer.index`."""

    def __init__(self, texts: Sequence[str], cutter: WindowCutter) -> None:
        self.texts, self._cutter, self._passages = texts, cutter, cutter.passages(texts)
        self._tokens = sum(len(passage.ids) for passage in self._passages)
        digest = hashlib.sha256()
        for text in texts:
            digest.update(hashlib.sha256(text.encode(errors="surrogatepass")).digest())
        self._digest = digest.hexdigest()

    def __repr__(self) -> str:
        """A job's cache of results knows the texts by this."""
        return f"<TextIndex of {len(self.texts)} texts, {self._digest[:32]}>"

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(self._passages, self._cutter)

    def _windows(self, asked: Question, cutter: WindowCutter, answers: int | None) -> dict[int, list[Window]]:
        """The likeliest, enough for so many `answers`, or else all. They are listed by their texts' numbers."""
        if cutter is not self._cutter:
            raise InputError("this index was made by another QuestionAnswerer. Make one with this one's `index`.")
        [question] = cutter.questions([asked])

        def windows_of(number: int) -> list[Window]:
            return cutter.cut(question, self._passages[number])

        most = None if answers is None else answers + _SPARE_WINDOWS
        if most is None or self._tokens <= most * cutter.seq_len:
            every = {number: windows for number in range(len(self.texts)) if (windows := windows_of(number))}
            if most is None or sum(map(len, every.values())) <= most:
                return every
        chosen = defaultdict(list)
        for number, window in islice(self._ranker.windows(question, windows_of), most):
            chosen[number].append(window)
        return {number: sorted(chosen[number], key=lambda window: window.first) for number in sorted(chosen)}


@dataclass(frozen=True)
class Search(Question):
    """A question for one ranked list. Its `passage` is empty unless it came with one, which is then all its texts."""

    texts: TextIndex = field(kw_only=True)

"""Cutting questions and passages into rows of `[CLS] question [SEP] passage [SEP]`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.console import Tally
from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.tasks.qa.config import WindowConfig
from spanbert_fast.tasks.qa.reading import Question
from spanbert_fast.tasks.text_encoder import TextEncoder


class Pieces(NamedTuple):
    ids: NDArray[np.int32]
    offsets: NDArray[np.int32]
    """[pieces, 2]: each one's characters."""


@dataclass(frozen=True, slots=True)
class Window:
    prefix: NDArray[np.int32]
    """[CLS], the question and [SEP]."""
    passage: Pieces
    first: int
    end: int
    """It shows the passage's pieces from `first` to before `end`."""

    def __len__(self) -> int:
        return len(self.prefix) + self.end - self.first + 1

    def ids(self) -> NDArray[np.int32]:
        return np.concatenate([self.prefix, self.passage.ids[self.first : self.end], self.prefix[-1:]])

    def types(self) -> NDArray[np.int32]:
        return (np.arange(len(self)) >= len(self.prefix)).astype(np.int32)


class WindowCutter:
    def __init__(self, tokenizer: HfTokenizer, seq_len: int, config: WindowConfig) -> None:
        self._encoder = TextEncoder(tokenizer)
        self._seq_len, self._step, self._overlap = seq_len, config.window_step, config.max_answer
        self._longest_question = min(config.max_question, (seq_len - 3) // 2)

    def __call__(self, questions: Sequence[Question]) -> list[list[Window]]:
        """Each question's windows, which cover its passage. A passage with no piece has none."""
        texts = list(dict.fromkeys(question.passage for question in questions))
        passages = dict(zip(texts, self._encode(texts), strict=True))
        asked = self._encoder.ids([question.text.strip() for question in questions], self._longest_question)
        return [self._cut(own, passages[question.passage]) for question, own in zip(questions, asked, strict=True)]

    def warn_of_cuts(self, questions: Sequence[Question], noun: str) -> None:
        # No character gives more pieces than its bytes, so only a long question needs a look.
        long = [own for own in questions if len(own.text.encode(errors="replace")) >= self._longest_question]
        pieces = self._encoder.ids([question.text.strip() for question in long], self._longest_question + 1)
        with Tally(noun) as faults:
            for question, ids in zip(long, pieces, strict=True):
                if len(ids) > self._longest_question:
                    fault = f"the question is cut to its first {self._longest_question} pieces"
                    faults.add(fault, question.place, question.id)

    def _cut(self, question: NDArray[np.int32], passage: Pieces) -> list[Window]:
        cls, sep = self._encoder.cls, self._encoder.sep
        prefix = np.concatenate([[cls], question[: self._longest_question], [sep]], dtype=np.int32)
        room, pieces = self._seq_len - len(prefix) - 1, len(passage.ids)
        step = min(self._step, max(room // 2, room - self._overlap))  # So that no answer falls between two windows.
        firsts = range(0, max(1, pieces - room + step), step) if pieces else ()
        return [Window(prefix, passage, first, min(first + room, pieces)) for first in firsts]

    def _encode(self, texts: list[str]) -> list[Pieces]:
        return [Pieces(*own) for own in self._encoder.ids_and_offsets(texts)]

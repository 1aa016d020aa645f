"""Cutting questions and passages into windows: sequences such as `[CLS] question [SEP] passage [SEP]`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.formats.questions import Question
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.settings import Count, Settings


@dataclass(kw_only=True, frozen=True)
class WindowConfig(Settings):
    window_step: Count = 128
    """Tokens from the start of one window on a long passage to the start of the next: the step, not the overlap."""
    max_question: Count = 64
    """A question is cut to this many tokens, or to half of the sequence."""
    max_answer: Count = 30
    """The most tokens in a predicted answer."""


class PassageTokens(NamedTuple):
    ids: NDArray[np.int32]
    offsets: NDArray[np.int32]
    """[tokens, 2]: each one's characters."""


@dataclass(frozen=True, slots=True)
class Window:
    """A `TokenSequence` with an output for each token."""

    prefix: NDArray[np.int32]
    """All that comes before the passage."""
    passage: PassageTokens
    first: int
    end: int
    """It shows the passage's tokens from `first` to before `end`."""
    suffix: list[int]
    second_start: int
    selected: None = None

    def __len__(self) -> int:
        return len(self.prefix) + self.end - self.first + len(self.suffix)

    def overlaps(self, other: "Window") -> bool:
        """Of two on one passage."""
        return self.first < other.end and other.first < self.end

    @property
    def ids(self) -> NDArray[np.int32]:
        return np.concatenate([self.prefix, self.passage.ids[self.first : self.end], self.suffix], dtype=np.int32)


class WindowCutter:
    def __init__(self, encoder: TextEncoder, seq_len: int, config: WindowConfig) -> None:
        self.text_encoder = encoder
        self.seq_len, self._step, self.longest_answer = seq_len, config.window_step, config.max_answer
        self._longest_question = min(config.max_question, encoder.template.room(seq_len, 2) // 2)

    def __call__(self, questions: Sequence[Question]) -> list[list[Window]]:
        """Each question's windows, which cover its passage. A passage with no token has none."""
        passages, asked = self.passages([question.passage for question in questions]), self.questions(questions)
        return list(map(self.cut, asked, passages))

    def passages(self, texts: Sequence[str]) -> list[PassageTokens]:
        """Equal texts share their tokens."""
        distinct = list(dict.fromkeys(texts))
        tokens = dict(zip(distinct, starmap(PassageTokens, self.text_encoder.ids_and_offsets(distinct)), strict=True))
        return [tokens[text] for text in texts]

    def questions(self, questions: Sequence[Question]) -> list[NDArray[np.int32]]:
        asked = self.text_encoder.ids([question.text.strip() for question in questions], self._longest_question)
        return [ids[: self._longest_question] for ids in asked]

    @property
    def least_room(self) -> int:
        """The passage's tokens that a window holds, however long its question."""
        return self.text_encoder.template.room(self.seq_len, 2) - self._longest_question

    def count_cut_questions(self, questions: Sequence[Question], note: Note) -> None:
        # No character gives more tokens than its bytes, so only a long question needs a look.
        longest = self._longest_question
        long = [question for question in questions if len(question.text.encode(errors="replace")) >= longest]
        encoded = self.text_encoder.ids([question.text.strip() for question in long], longest + 1)
        for question, ids in zip(long, encoded, strict=True):
            if len(ids) > longest:
                note(f"the question is cut to its first {longest} tokens", question.place, question.id)

    def cut(self, question: NDArray[np.int32], passage: PassageTokens) -> list[Window]:
        template = self.text_encoder.template
        prefix = np.array([*template.before, *question.tolist(), *template.between], np.int32)
        room, length = template.room(self.seq_len, 2) - len(question), len(passage.ids)
        around = (template.after, template.second_start(len(question)))
        # So that no answer falls between two windows.
        step = min(self._step, max(room // 2, room - self.longest_answer))
        firsts = range(0, max(1, length - room + step), step) if length else ()
        return [Window(prefix, passage, first, min(first + room, length), *around) for first in firsts]

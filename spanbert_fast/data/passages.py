"""Regrouping a corpus's fragments into batches of passages, whose ids are those of the uncut documents."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.records import Fragment

# The tokenizer gives each core whole passages, and needs about a hundred bytes of memory for each token.
_PASSAGE_CHARACTERS, _LONGEST_PASSAGE = 1 << 12, 1 << 16
_BATCH_BYTES = 1 << 19
_BYTES_OF_AN_EMPTY_PASSAGE = 32
# Every kind of vocabulary splits between a word and a space. The others are for text that has no such place.
_CUTS = [re.compile(pattern, re.DOTALL) for pattern in (r".*\S(?= )", r".*\S(?=\s)", r".*\w(?=\W)", r".*")]


@dataclass
class Passages:
    texts: list[str] = field(default_factory=list)
    document_ends: list[int] = field(default_factory=list)
    """For each document that ends here, how many of the texts come before its end."""
    phrases: list[NDArray[np.int64]] = field(default_factory=list)
    """Arrays of [start, end) positions in the texts, end to end."""
    characters: int = 0
    size: int = 0

    def add(self, text: str) -> None:
        self.texts.append(text)
        self.characters += len(text)
        self.size += _BYTES_OF_AN_EMPTY_PASSAGE + (len(text) if text.isascii() else len(text.encode()))

    def is_full(self) -> bool:
        """A batch goes on while a phrase is open, within reason."""
        if self.size < _BATCH_BYTES or self.size >= 2 * _BATCH_BYTES or not self.phrases:
            return self.size >= _BATCH_BYTES
        starts, ends = self.phrases[-1].T
        return not ((starts < self.characters) & (ends > self.characters)).any()

    def successor(self) -> "Passages":
        """The next batch, which takes over the phrases of the text that is still to come."""
        if not self.phrases:
            return Passages()
        last = self.phrases.pop()
        is_later = last[:, 0] >= self.characters
        self.phrases.append(last[~is_later])
        return Passages(phrases=[last[is_later] - self.characters] if is_later.any() else [])


def batches_of(fragments: Iterable[Fragment]) -> Iterator[Passages]:
    batch, text, has_words, cut_at = Passages(), "", False, _PASSAGE_CHARACTERS
    for fragment in fragments:
        if fragment is None:
            if text and (has_words or not text.isspace()):  # A blank document is none.
                batch.add(text)
                has_words = True
            if has_words:
                batch.document_ends.append(len(batch.texts))
            text, has_words, cut_at = "", False, _PASSAGE_CHARACTERS
        elif isinstance(fragment, str):
            text += fragment
            if len(text) >= cut_at:
                if cut := _cut(text):
                    batch.add(text[:cut])
                    text, has_words = text[cut:], True
                cut_at = len(text) + _PASSAGE_CHARACTERS
        else:
            batch.phrases.append(fragment + batch.characters)
        if batch.size >= _BATCH_BYTES and batch.is_full():
            full, batch = batch, batch.successor()
            yield full
    yield batch


def parts_of(text: str) -> Iterator[tuple[int, int]]:
    """The [start, end) of passages that make up one text."""
    start = 0
    while len(text) - start > _LONGEST_PASSAGE:
        end = start + _cut(text[start : start + _LONGEST_PASSAGE])
        yield start, end
        start = end
    yield start, len(text)


def _cut(text: str) -> int:
    patterns = _CUTS if len(text) >= _LONGEST_PASSAGE else _CUTS[:1]
    for pattern in patterns:
        if match := pattern.match(text):
            return match.end()
    return 0

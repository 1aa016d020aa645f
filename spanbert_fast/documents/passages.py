"""Cutting a long raw text into passages like the labelled ones, and telling whether a text is among others."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from spanbert_fast.documents.document import Document, Offsets
from spanbert_fast.documents.splitting import cuts_among, sentence_edges
from spanbert_fast.io.text_files import without_surrogates

_SHORTEST, _USUAL, _LONGEST = 400, 1000, 1500  # In characters. A few hundred tokens fill a window.
_SHORTEST_QUOTE = 30


@dataclass(frozen=True)
class PassageCutter:
    longest: int
    joins_lines: bool
    language: str

    @classmethod
    def like(cls, texts: Sequence[str], language: str) -> Self:
        """A model does best on texts that are as long as those that it was trained on."""
        longest = np.quantile(list(map(len, texts)) or [_USUAL], 0.99).clip(_SHORTEST, _LONGEST)
        with_lines = sum("\n" in text.strip() for text in texts)
        return cls(int(longest), 2 * with_lines > len(texts), language)

    def __call__(self, document: Document) -> Iterator[Offsets]:
        """A passage ends with a paragraph if it can, and else with a sentence, a line or a word."""
        text = document.text
        sentences = np.array(sentence_edges(document, self.language))
        lines, words = (np.array([0, *(m.end() for m in re.finditer(gap, text))]) for gap in (r"[\r\n]\s*", r"\s+"))
        paragraphs = np.union1d(np.intersect1d(sentences, lines), [len(text)])
        for first, last in pairwise([0, len(text)] if self.joins_lines else paragraphs.tolist()):
            choices = [
                cuts[slice(*cuts.searchsorted([first, last + 1]))] for cuts in (paragraphs, sentences, lines, words)
            ]
            cuts = cuts_among([*(cuts - first for cuts in choices), np.arange(last - first + 1)], self.longest)
            for start, end in pairwise(first + cut for cut in cuts):
                if passage := text[start:end].strip():
                    start = text.index(passage, start)
                    yield start, start + len(passage)


class KnownTexts:
    """Case, spacing and the place where a text was cut make no difference."""

    def __init__(self, texts: Iterable[str], language: str) -> None:
        from ahocorasick_rs import AhoCorasick  # Prediction does without it.

        self._language = language
        self._whole = {_key(text): text for text in texts}
        self._sentences = Counter(s for text in self._whole.values() for s in set(self._sentences_of(text)))
        quotes = [*self._whole, *(sentence for sentence, texts in self._sentences.items() if texts == 1)]
        self._quotes = AhoCorasick([quote for quote in quotes if len(quote) >= _SHORTEST_QUOTE])

    def __contains__(self, text: str) -> bool:
        """Whether it is one of them, quotes one, or is mostly their sentences.

        A greeting is too short to be a quote, and a signature that several of them have is a quote of none.
        """
        key = _key(text)
        if key in self._whole or self._quotes.find_matches_as_indexes(key):
            return True
        return 2 * sum(len(sentence) for sentence in self._sentences_of(text) if sentence in self._sentences) > len(key)

    def _sentences_of(self, text: str) -> list[str]:
        edges = sentence_edges(Document(text=text), self._language)
        return [_key(text[start:end]) for start, end in pairwise(edges)]


def _key(text: str) -> str:
    return "".join(without_surrogates(text).casefold().split())

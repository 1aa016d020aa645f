"""A document as tokens, packed into segments that the encoder can take."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.documents.document import Document
from spanbert_fast.documents.splitting import cuts_among
from spanbert_fast.documents.words import unescaped

_FULL_STOPS = (".", "?", "!", "\u3002")


@dataclass(frozen=True)
class Segments:
    ids: NDArray[np.int32]
    """The whole document's, without special tokens."""
    word_offsets: NDArray[np.int64]
    """Word w has the tokens from word_offsets[w] to before word_offsets[w + 1]."""
    sentences: NDArray[np.intp]
    """Each word's."""
    cuts: list[int]
    """Segment s has the tokens from cuts[s] to before cuts[s + 1]."""
    special_ids: tuple[int, int]
    """[CLS] and [SEP]."""

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def sequence(self, segment: int) -> NDArray[np.int32]:
        cls, sep = self.special_ids
        return np.concatenate([[cls], self.ids[self.cuts[segment] : self.cuts[segment + 1]], [sep]], dtype=np.int32)

    def windows(self, tokens: int) -> Iterator[range]:
        """Runs of segments that cover the document, each of at most so many tokens or else of one segment."""
        first = 0
        while first < len(self):
            end = max(first + 1, bisect_right(self.cuts, self.cuts[first] + tokens) - 1)
            yield range(first, end)
            first = end


class Segmenter:
    def __init__(self, encoder: TextEncoder, seq_len: int) -> None:
        self.encoder, self._room = encoder, seq_len - 2

    def __call__(self, document: Document) -> Segments:
        """Every word has a token, and none has more than a segment holds."""
        encoder, spellings = self.encoder, list(_spellings(document))
        distinct = list(dict.fromkeys(spellings))
        ids_of = {
            word: ids[: self._room] if len(ids) else encoder.unknown
            for word, ids in zip(distinct, encoder.ids(distinct, self._room), strict=True)
        }
        tokens = [ids_of[word] for word in spellings]
        word_offsets = np.array([0, *accumulate(map(len, tokens))])
        ids = np.concatenate([np.empty(0, np.int32), *tokens])
        return segments_of(
            document, ids, word_offsets, self._room, (encoder.template.before[0], encoder.template.after[-1])
        )


def _spellings(document: Document) -> Iterator[str]:
    """Each word follows a space. In plain text the stop of "Mr." does not, since in treebanks it is no word."""
    offsets, number = document.words or (), 0
    for sentence in document.sentence_words:
        for word, following in pairwise([*sentence, ""]):
            is_inside = word == "." and following[:1].isalnum() and number
            yield "." if is_inside and offsets[number - 1][1] == offsets[number][0] else f" {unescaped(word)}"
            number += 1


def segments_of(
    document: Document, ids: NDArray[np.int32], word_offsets: NDArray[np.int64], room: int, special_ids: tuple[int, int]
) -> Segments:
    """Of at most `room` tokens each. One ends with a sentence if it can, or else at a full stop or a word."""
    sentence_ends = document.sentence_ends
    stops = [number for number, word in enumerate(document.word_texts, start=1) if word in _FULL_STOPS]
    cuts = cuts_among([word_offsets[sentence_ends], word_offsets[stops], word_offsets], room)
    sentences = np.searchsorted(sentence_ends, np.arange(len(document.word_texts)), side="right")
    return Segments(ids, word_offsets, sentences, cuts, special_ids)

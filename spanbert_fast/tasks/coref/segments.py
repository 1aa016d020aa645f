"""A document as pieces, cut into the encoder's segments. T counts pieces, and W is the most in a span."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.tasks.coref.config import GENRES, PLAIN_GENRE
from spanbert_fast.tasks.coref.document import Document
from spanbert_fast.tasks.text_encoder import TextEncoder
from spanbert_fast.tasks.treebank import unescaped

_FULL_STOPS = (".", "?", "!", "\u3002")


@dataclass(frozen=True)
class Passage:
    """Consecutive segments of one document, as the head sees them."""

    rows: list[NDArray[np.int32]]
    """Each segment, with [CLS] and [SEP]. T does not count those."""
    words: NDArray[np.int64]
    """[T]: each piece's word in the document. Likewise its segment and its speaker."""
    segments: NDArray[np.int64]
    speakers: NDArray[np.int64]
    genre: int
    candidates: NDArray[np.bool_]
    """[T, W]: for a first piece and a width less one, whether that span is whole words of one sentence."""
    gold: NDArray[np.int64]
    """[T, W]: that span's cluster, from 1, or 0 if it is no mention."""


class Segmented:
    def __init__(self, document: Document, pieces: list[NDArray[np.int32]], room: int, ends: tuple[int, int]) -> None:
        self._ends, self._genre = ends, GENRES.index(document.genre or PLAIN_GENRE)
        self._ids = np.concatenate([np.empty(0, np.int32), *pieces])
        self._word_offsets = np.array([0, *accumulate(map(len, pieces))])
        sentence_ends = list(accumulate(map(len, document.sentences)))
        self._sentences = np.searchsorted(sentence_ends, np.arange(len(pieces)), side="right")
        self._speakers = np.unique(document.speakers or [""] * len(pieces), return_inverse=True)[1]
        stops = [number for number, word in enumerate(document.words, start=1) if word in _FULL_STOPS]
        self.cuts = _cuts([self._word_offsets[sentence_ends], self._word_offsets[stops], self._word_offsets], room)
        """Segment s holds pieces cuts[s] to cuts[s + 1]."""
        labelled = enumerate(document.clusters or (), start=1)
        marks = np.array([(first, last + 1, n) for n, cluster in labelled for first, last in cluster], int).reshape(
            -1, 3
        )
        starts, stops_at = self._word_offsets[marks[:, :2]].T
        self._gold = np.stack([starts, stops_at - starts - 1, marks[:, 2]])

    @property
    def count(self) -> int:
        return len(self.cuts) - 1

    def passage(self, first: int, end: int, max_span: int) -> Passage:
        """Of the segments from `first` to before `end`."""
        cuts, (cls, sep) = self.cuts[first : end + 1], self._ends
        rows = [np.concatenate([[cls], self._ids[a:b], [sep]], dtype=np.int32) for a, b in pairwise(cuts)]
        piece_T = np.arange(cuts[0], cuts[-1])
        word_T = np.searchsorted(self._word_offsets, piece_T, side="right") - 1
        last_TW = np.arange(len(piece_T))[:, None] + np.arange(max_span)
        inside_TW, last_TW = last_TW < len(piece_T), last_TW.clip(max=len(piece_T) - 1)
        starts_T, ends_T = self._word_offsets[word_T] == piece_T, self._word_offsets[word_T + 1] == piece_T + 1
        sentence_T = self._sentences[word_T]
        candidates_TW = inside_TW & starts_T[:, None] & ends_T[last_TW] & (sentence_T[last_TW] == sentence_T[:, None])
        starts, widths, clusters = self._gold
        own = (cuts[0] <= starts) & (starts < cuts[-1]) & (widths < max_span)
        gold_TW = np.zeros(candidates_TW.shape, np.int64)
        gold_TW[starts[own] - cuts[0], widths[own]] = clusters[own]
        segment_T = np.arange(first, end).repeat(np.diff(cuts))
        return Passage(
            rows, word_T, segment_T, self._speakers[word_T], self._genre, candidates_TW, gold_TW * candidates_TW
        )

    def windows(self, pieces: int, max_span: int) -> Iterator[Passage]:
        """Passages of at most so many pieces, or of one segment, that cover the document."""
        first = 0
        while first < self.count:
            end = max(first + 1, int(np.searchsorted(self.cuts, self.cuts[first] + pieces, side="right")) - 1)
            yield self.passage(first, end, max_span)
            first = end


def _cuts(choices: list[NDArray[np.int64]], room: int) -> list[int]:
    """Each segment ends at the latest place that fits, of the first kind that has one. The last kind always has."""
    cuts = [0]
    while cuts[-1] < choices[-1][-1]:
        latest = (places[: np.searchsorted(places, cuts[-1] + room, side="right")][-1:] for places in choices)
        cuts.append(next(int(place[0]) for place in latest if len(place) and place[0] > cuts[-1]))
    return cuts


class Segmenter:
    def __init__(self, tokenizer: HfTokenizer, seq_len: int) -> None:
        self._encoder, self._room = TextEncoder(tokenizer), seq_len - 2

    def __call__(self, document: Document) -> Segmented:
        """Every word has a piece, and none has more than a segment holds."""
        encoder, words = self._encoder, list(dict.fromkeys(document.words))
        encoded = encoder.ids([f" {unescaped(word)}" for word in words], self._room)
        pieces = {
            word: ids[: self._room] if len(ids) else encoder.unknown for word, ids in zip(words, encoded, strict=True)
        }
        return Segmented(document, [pieces[word] for word in document.words], self._room, (encoder.cls, encoder.sep))

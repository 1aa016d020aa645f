"""A document's windows, as the head sees them. T counts tokens, and W is the most in a span."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.segments import Segments
from spanbert_fast.documents.document import Document
from spanbert_fast.documents.words import GENRES, word_clusters
from spanbert_fast.tasks.coref.features import Wording
from spanbert_fast.tasks.coref.shape import PLAIN_GENRE


@dataclass(frozen=True)
class Window:
    """Consecutive segments of one document."""

    sequences: list[NDArray[np.int32]]
    """Each segment, with [CLS] and [SEP]. T does not count those."""
    words: NDArray[np.intp]
    """[T]: each token's word in the document. Likewise its segment and its speaker."""
    segments: NDArray[np.int64]
    speakers: NDArray[np.intp]
    genre: int
    candidates: NDArray[np.bool_]
    """[T, W]: for a first token and a width less one, whether that span is whole words of one sentence."""
    gold: NDArray[np.int64]
    """[T, W]: that span's cluster, from 1, or 0 if it is no mention."""
    wording: Wording
    """Of the whole document."""

    @property
    def is_first(self) -> bool:
        return not self.words[0]


class EncodedDocument:
    def __init__(self, document: Document, segments: Segments) -> None:
        self.segments = segments
        self._genre = GENRES.index(document.genre or PLAIN_GENRE)
        self._wording = Wording(document, segments.sentences)
        offsets = self.segments.word_offsets
        mentions = [
            (offsets[first], offsets[last + 1] - offsets[first] - 1, number)
            for number, cluster in enumerate(word_clusters(document.clusters), start=1)
            for first, last in cluster
        ]
        self._gold = np.array(mentions, int).reshape(-1, 3).T

    def window(self, segments: range, max_span: int) -> Window:
        cuts, offsets = self.segments.cuts[segments.start : segments.stop + 1], self.segments.word_offsets
        token_T = np.arange(cuts[0], cuts[-1])
        word_T = np.searchsorted(offsets, token_T, side="right") - 1
        last_TW = np.arange(len(token_T))[:, None] + np.arange(max_span)
        inside_TW, last_TW = last_TW < len(token_T), last_TW.clip(max=len(token_T) - 1)
        starts_T, ends_T = offsets[word_T] == token_T, offsets[word_T + 1] == token_T + 1
        sentence_T = self.segments.sentences[word_T]
        candidates_TW = inside_TW & starts_T[:, None] & ends_T[last_TW] & (sentence_T[last_TW] == sentence_T[:, None])
        starts, widths, clusters = self._gold
        is_here = (cuts[0] <= starts) & (starts < cuts[-1]) & (widths < max_span)
        gold_TW = np.zeros(candidates_TW.shape, np.int64)
        gold_TW[starts[is_here] - cuts[0], widths[is_here]] = clusters[is_here]
        return Window(
            sequences=list(map(self.segments.sequence, segments)),
            words=word_T,
            segments=np.array(segments).repeat(np.diff(cuts)),
            speakers=self._wording.speakers[word_T],
            genre=self._genre,
            candidates=candidates_TW,
            gold=np.where(candidates_TW, gold_TW, 0),
            wording=self._wording,
        )

    def windows(self, tokens: int, max_span: int) -> Iterator[Window]:
        """Of at most so many tokens, or of one segment. They cover the document."""
        return (self.window(segments, max_span) for segments in self.segments.windows(tokens))

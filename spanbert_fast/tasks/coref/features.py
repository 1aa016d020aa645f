"""What the text says of a pair of mentions, in any language: how far apart they are, what they share, who speaks.

K counts the mentions to be linked, and J those and the ones before them.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.documents.document import Document
from spanbert_fast.tasks.coref.quotations import voices_in

_MENTIONS_APART = np.digitize(np.arange(129), [2, 3, 4, 5, 7, 10, 16, 32, 64, 128]).astype(np.uint8)
_SENTENCES_APART = np.digitize(np.arange(17), [1, 2, 3, 4, 8, 16]).astype(np.uint8)
_NESTED, _ADJACENT = 7, 8
_SAME_WORDING = 12
# How many values each feature has: mentions apart, sentences apart, names, other words, voices, speakers.
_VALUES = (11, 9, 6, 13, 28, 4)
VALUES = sum(_VALUES)
_LEADING_WORDS = 6  # What follows in a long mention is mostly about something else.
_LONGEST_NAME = 4
_SHORT_WORD, _FIRST_IDEOGRAPH = 3, "\u2e80"


def share_a_name(features_FKJ: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """[K, J]: whether the one has all the other's capitalised words, as "Ada Gray" has those of "Gray"."""
    return features_FKJ[2] >= sum(_VALUES[:2]) + 3


class Wording:
    """Arrays with an entry for each of a document's words."""

    def __init__(self, document: Document, sentences: NDArray[np.intp]) -> None:
        self._document, self.sentences = document, sentences

    @cached_property
    def forms(self) -> NDArray[np.int64]:
        """Words that differ only in case have one number."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(word.casefold(), len(numbers)) for word in self._document.word_texts])

    @cached_property
    def is_name(self) -> NDArray[np.bool_]:
        """A capital says so within a sentence. At its start, it does if the word is mostly written so."""
        words, counts = self._document.word_texts, Counter(self._document.word_texts)
        return np.array(
            [
                len(word) > 1 and word[0].isupper() and (before.islower() or counts[word] > 2 * counts[word.lower()])
                for before, word in zip(["", *words], words, strict=False)
            ]
        )

    @cached_property
    def is_telling(self) -> NDArray[np.bool_]:
        """Short words are mostly articles and the like, which any two mentions may share."""
        words = self._document.word_texts
        return np.array([len(word) > _SHORT_WORD or (word >= _FIRST_IDEOGRAPH and word.isalpha()) for word in words])

    @cached_property
    def voices(self) -> NDArray[np.int64]:
        return voices_in(self._document)

    @cached_property
    def speakers(self) -> NDArray[np.intp]:
        return np.unique(self._document.speakers or [""] * len(self._document.word_texts), return_inverse=True)[1]

    def wordings(self, spans_J2: NDArray[np.intp]) -> NDArray[np.int64]:
        """[J]: spans of the same words have the same number."""
        numbers: dict[bytes, int] = {}
        texts = (self.forms[first : last + 1].tobytes() for first, last in spans_J2.tolist())
        return np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.int64)

    def pair_features(
        self, spans_J2: NDArray[np.intp], numbers_J: NDArray[np.int64], count: int, with_speakers: bool
    ) -> NDArray[np.uint8]:
        """[features, K, J], for the last `count` spans. Each value, of whichever feature, has a number of its own.

        Spans are first and last words. `numbers_J` are their positions among all the document's mentions.
        """
        (firsts, lasts), latest = spans_J2.T, slice(len(spans_J2) - count, None)

        def apart(values_J: NDArray[np.integer]) -> NDArray[np.int32]:
            values = values_J.astype(np.int32)
            return values[latest, None] - values

        is_same = apart(self.wordings(spans_J2)) == 0
        distance = _SENTENCES_APART.take(apart(self.sentences[firsts]), mode="clip")
        distance[firsts[latest, None] <= lasts + 2] = _ADJACENT
        distance[firsts[latest, None] <= lasts] = _NESTED
        words = self._overlap(spans_J2, latest, self.is_telling) + np.uint8(6) * (apart(self.forms[lasts]) == 0)
        words[is_same] = _SAME_WORDING
        voices = self.voices[firsts]
        turns = np.where(voices[latest, None] % 2, 7, 0) + apart(voices).clip(0, 6)
        is_other = (apart(self.speakers[firsts]) != 0) & with_speakers
        features: Sequence[NDArray[np.integer]] = (
            _MENTIONS_APART.take(apart(numbers_J), mode="clip"),
            distance,
            self._overlap(spans_J2, latest, self.is_name),
            words,
            2 * turns + is_same,
            2 * is_other + is_same,
        )
        offsets = np.cumsum([0, *_VALUES[:-1]]).astype(np.uint8)
        return np.stack(features, dtype=np.uint8, casting="unsafe") + offsets[:, None, None]

    def are_names(self, spans_J2: NDArray[np.intp]) -> NDArray[np.bool_]:
        firsts, lasts = spans_J2.T
        return self.is_name[lasts] & (lasts - firsts < _LONGEST_NAME)

    def _overlap(self, spans_J2: NDArray[np.intp], latest: slice, is_counted: NDArray[np.bool_]) -> NDArray[np.uint8]:
        """[K, J], of the words that count. 0: one has none. 1: none is shared. 2: some are. 3 and 4: all of one's are.

        5: all of both's are.
        """
        positions = np.minimum(spans_J2[:, :1] + np.arange(_LEADING_WORDS), spans_J2[:, 1:])
        rows, columns = is_counted[positions].nonzero()
        distinct, forms = np.unique(self.forms[positions[rows, columns]], return_inverse=True)
        bags = np.zeros((len(spans_J2), len(distinct)), np.float32)
        bags[rows, forms] = 1
        sizes, bags = bags.sum(1), bags[:, bags[latest].any(0)]
        shared = bags[latest] @ bags.T
        has_all_of_later, has_all_of_earlier = shared == sizes[latest, None], shared == sizes
        overlap = 1 + (shared > 0).astype(np.uint8) + has_all_of_later + np.uint8(2) * has_all_of_earlier
        both_have_words = (sizes[latest, None] > 0) & (sizes > 0)
        return np.where(both_have_words, overlap, np.uint8(0))

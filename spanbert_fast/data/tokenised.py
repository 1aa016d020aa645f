"""A document's text as tokens that know their characters, and the windows in which an encoder reads them."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import Template, TextEncoder
from spanbert_fast.documents.characters import code_points
from spanbert_fast.documents.document import Document, Offsets
from spanbert_fast.documents.offsets import is_inside_a_word
from spanbert_fast.documents.splitting import breaks_in, cuts_among, sentence_edges

_BLANK, _LETTER, _UNSPACED, _MARK, _EMOJI, _OTHER = b" aumo."


class _Kinds(dict[int, int]):
    """Of characters, for `str.translate`. A letter is one of a script that has spaces between its words."""

    def __missing__(self, point: int) -> int:
        character = chr(point)
        if character.isspace() or character in "\ufeff\u200b":
            self[point] = _BLANK
        elif unicodedata.category(character)[0] == "M" or character in "\u00ad\u200c\u200d":
            self[point] = _MARK
        elif character.isalnum():
            self[point] = _LETTER if is_inside_a_word(2 * character, 1) else _UNSPACED
        else:
            self[point] = _EMOJI if 0x2600 <= point < 0x2C00 or 0x1F000 <= point < 0x1FB00 else _OTHER
        return self[point]


_KINDS = _Kinds()


class Window(NamedTuple):
    """Of tokens. The cores of a document's windows cover it once, and the rest of each window is context."""

    start: int
    end: int
    core: slice


@dataclass(frozen=True)
class Tokenised:
    document: Document
    ids: NDArray[np.int32]
    starts: NDArray[np.intp]
    ends: NDArray[np.intp]
    """These two are each token's characters, with no white space around them."""
    is_edge: NDArray[np.bool_]
    """For each token, and for the end: whether the text can be cut before it. Some characters take several tokens."""
    is_word_edge: NDArray[np.bool_]
    """Likewise, without cutting a word. In a script with no spaces, every edge is one."""
    language: str = "en"

    def __len__(self) -> int:
        return len(self.ids)

    def covering(self, spans: Sequence[Offsets]) -> NDArray[np.intp]:
        """[spans, 2]: the first and the last token that each touches. With none, the last comes before the first."""
        starts, ends = np.array(spans, np.intp).reshape(-1, 2).T
        return np.stack([self.ends.searchsorted(starts, "right"), self.starts.searchsorted(ends) - 1], 1)

    def are_labelled(self, spans_S2: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Whether each span, a first and a last token, lies where the document is fully labelled."""
        complete = self.document.complete
        if complete is None or complete.ranges is None:
            return np.ones(len(spans_S2), np.bool_)
        firsts, lasts = np.array([(-1, -1), *sorted(complete.ranges)]).T
        around = firsts.searchsorted(self.starts[spans_S2[:, 0]], "right") - 1
        return self.ends[spans_S2[:, 1]] <= np.maximum.accumulate(lasts)[around]

    def numbered(self, cuts: Sequence[int]) -> NDArray[np.intp]:
        """Each token's part of a text that is cut before these characters. Parts with no token do not count."""
        parts = np.searchsorted(np.sort(np.array(cuts, np.intp)), self.starts, "right")
        return np.cumsum(np.diff(parts, prepend=parts[:1]) > 0)

    @cached_property
    def lines(self) -> NDArray[np.intp]:
        """Each token's. A line that may just be wrapped is one with the next."""
        return self.numbered(breaks_in(self.document))

    @cached_property
    def sentences(self) -> NDArray[np.intp]:
        """Each token's."""
        return self.numbered(sentence_edges(self.document, self.language))

    def windows(self, room: int, before: int, after: int) -> Iterator[Window]:
        """Of at most `room` tokens, with so many around the core. A core ends with a sentence if it can."""
        length, cuts = len(self), [0, len(self)]
        if length > room:
            sentence_ends = np.flatnonzero(np.diff(self.sentences, append=-1)) + 1
            choices = [sentence_ends, np.flatnonzero(self.is_word_edge), np.arange(length + 1)]
            cuts = cuts_among(choices, room - before - after)
        for start, end in pairwise(cuts if length else ()):
            yield Window(max(0, start - before), min(length, end + after), slice(start, end))

    def sequence(self, window: Window, template: Template) -> NDArray[np.int32]:
        return np.concatenate([template.before, self.ids[window.start : window.end], template.after], dtype=np.int32)


def tokenised(
    documents: Sequence[Document], encoder: TextEncoder, by_character: bool = False, language: str = "en"
) -> list[Tokenised]:
    """The encoder sees one space before each word, whatever white space the text has, and one around each emoji.

    `by_character`, it sees one around each letter of a script that has none too, so that no token holds two.
    """
    spaced = [_Spaced(document.text, by_character) for document in documents]
    encoded = encoder.ids_and_offsets([text.seen for text in spaced])
    return [
        text.tokenised(document, *tokens, language)
        for document, text, tokens in zip(documents, spaced, encoded, strict=True)
    ]


class _Spaced:
    """A text as the encoder sees it, and the way back. Its arrays are of the characters that are not white space."""

    def __init__(self, text: str, by_character: bool) -> None:
        self._all_kinds = np.frombuffer(f"{text} ".translate(_KINDS).encode(), np.uint8)
        self._origins = np.flatnonzero(self._all_kinds != _BLANK)
        kinds, numbers = self._all_kinds[self._origins], np.arange(len(self._origins))
        follows_a_gap, is_mark = np.diff(self._origins, prepend=-2) > 1, kinds == _MARK
        # What each follows, apart from marks.
        before = np.roll(kinds[np.maximum.accumulate(np.where(is_mark, 0, numbers))], 1)
        apart = _UNSPACED if by_character else _EMOJI
        is_apart = (kinds == _EMOJI) | (before == _EMOJI) | (kinds == apart) | (before == apart)
        self._is_in_a_word = ~follows_a_gap & (kinds == _LETTER) & (before == _LETTER)
        self._positions = numbers + np.cumsum(follows_a_gap | (is_apart & ~is_mark))
        points = np.full(self._positions.max(initial=-1) + 1, ord(" "), "<u4")
        points[self._positions] = code_points(text, "surrogatepass")[self._origins]
        self.seen = points.tobytes().decode("utf-32-le", "surrogatepass")

    def tokenised(
        self, document: Document, ids: NDArray[np.int32], offsets: NDArray[np.int32], language: str
    ) -> Tokenised:
        firsts, stops = self._positions.searchsorted(offsets).T
        has_text = firsts < stops
        ids, firsts, stops = ids[has_text], firsts[has_text], stops[has_text]
        starts, ends = self._origins[firsts], self._origins[stops - 1] + 1
        while (has_mark := self._all_kinds[ends] == _MARK).any():  # An uncased tokenizer drops accents.
            ends += has_mark
        is_edge, is_word_edge = np.ones((2, len(ids) + 1), bool)
        is_edge[1:-1] = starts[1:] >= ends[:-1]
        is_word_edge[1:-1] = is_edge[1:-1] & ~self._is_in_a_word[firsts[1:]]
        return Tokenised(document, ids, starts, ends, is_edge, is_word_edge, language)

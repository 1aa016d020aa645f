"""From a string to sentences and words."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import regex
import sentencex
from numpy.typing import NDArray

from spanbert_fast.documents.document import Document, Offsets, Origin
from spanbert_fast.documents.words import from_words
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.text_files import without_surrogates

# As treebanks cut words: `do n't`, `Ann 's`, `drawing-room`, `3.5`. In a script with no spaces, each character is one.
LETTERS = r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_WORD = regex.compile(
    rf"(?:n['\u2019]t|['\u2019](?:s|d|m|ll|re|ve))(?!{LETTERS})|--+|\.\.+"
    rf"|(?:(?!n['\u2019]t\b){LETTERS}|(?<={LETTERS})-(?={LETTERS})|(?<=\d)[.,:](?=\d))+|(?![\s\p{{C}}])\X",
    regex.IGNORECASE | regex.VERSION1,
)
_QUOTES = '"\u201c\u201d\u201e\u00ab\u00bb'
_OPENED = regex.compile(rf"(?<=\s[{_QUOTES}])")
_LINE_END = re.compile(r"\r\n|[\n\r\f\u2028\u2029]")
_WRAPPED_LINE = 40  # A line of fewer columns was ended on purpose.
_MOST_CONTEXT = 300  # Characters on either side of a span, for a text that has no full stops.


def language_code(language: str) -> str:
    language = language.lower().replace("_", "-")
    if not regex.fullmatch(r"[a-z]{2,3}(-[a-z-]+)?", language):
        raise InputError(f"--language is {language!r}, but it must be a code, such as en, de or zh.")
    return language.partition("-")[0]


def sentence_cuts(text: str, language: str) -> list[int]:
    """Where each sentence starts, and then the text's end."""
    # The splitter would keep a whole speech together, so it sees no quotation mark. An opening one joins what follows.
    unquoted = regex.sub(f"[{_QUOTES}]", " ", without_surrogates(text))
    cuts = {0, len(text)}
    for sentence in sentencex.get_sentence_boundaries(language_code(language), unquoted):
        start = sentence["start_index"]
        cuts.add(start - 1 if _OPENED.match(text, start) else start)
    return sorted(cuts)


def sentences_of(words: Sequence[str], language: str) -> list[Sequence[str]]:
    starts = list(accumulate((len(word) + 1 for word in words), initial=0))
    cuts = sorted({bisect_left(starts, cut) for cut in sentence_cuts(" ".join(words), language)} | {len(words)})
    return [words[first:end] for first, end in pairwise(cuts)]


def offsets_in(text: str, words: Sequence[str]) -> list[tuple[int, int]] | None:
    """None unless the text is these words, with only white space between."""
    offsets, end = [], 0
    for word in words:
        start = text.find(word, end)
        if start < 0 or text[end:start].strip():
            return None
        end = start + len(word)
        offsets.append((start, end))
    return None if text[end:].strip() else offsets


def word_offsets(text: str) -> list[tuple[int, int]]:
    return [word.span() for word in _WORD.finditer(text)]


def split_text(text: str, name: str, language: str, location: str = "") -> Document:
    sentences, offsets = [], []
    for start, end in pairwise(sentence_cuts(text, language)):
        if words := list(_WORD.finditer(text, start, end)):
            sentences.append([word[0] for word in words])
            offsets += [word.span() for word in words]
    return from_words(sentences, None, text, offsets, Origin(is_named=False), id=name, place=location)


def breaks_in(document: Document) -> list[int]:
    """Where the text is surely parted: at the data's own sentences, or after a short line or a blank one."""
    if document.sentences is not None:
        return [start for start, _ in document.sentences]
    line_ends = [(0, 0), *(match.span() for match in _LINE_END.finditer(document.text))]
    return [end for (_, start), (stop, end) in pairwise(line_ends) if _is_short(document.text[start:stop])]


def sentence_edges(document: Document, language: str = "en") -> list[int]:
    """From 0 to the text's end."""
    cuts = [] if document.sentences is not None else sentence_cuts(document.text.replace("\r", " "), language)
    return sorted({0, *breaks_in(document), *cuts, len(document.text)})


def sentence_around(text: str, edges: Sequence[int], start: int, end: int) -> Offsets:
    """The sentences that a span lies in, without the white space around them. `edges` are `sentence_edges`."""
    first = max(edges[bisect_right(edges, start) - 1], start - _MOST_CONTEXT)
    last = min(edges[bisect_left(edges, end)], end + _MOST_CONTEXT)
    return start - len(text[first:start].lstrip()), end + len(text[end:last].rstrip())


def sentence_near(text: str, start: int, end: int) -> Offsets:
    """As `sentence_around`, for one span of a long text, of which only the part around the span is split."""
    shift = max(0, start - 2 * _MOST_CONTEXT)
    part = text[shift : end + 2 * _MOST_CONTEXT]
    first, last = sentence_around(part, sentence_edges(Document(text=part)), start - shift, end - shift)
    return first + shift, last + shift


def cuts_among(choices: list[NDArray[np.int64]], room: int) -> list[int]:
    """Each segment ends at the latest place that fits, of the first kind that has one. The last kind always has."""
    cuts = [0]
    while cuts[-1] < choices[-1][-1]:
        latest = (positions[: np.searchsorted(positions, cuts[-1] + room, side="right")][-1:] for positions in choices)
        cuts.append(next(int(index[0]) for index in latest if len(index) and index[0] > cuts[-1]))
    return cuts


def _is_short(line: str) -> bool:
    columns = (1 + (unicodedata.east_asian_width(character) in "WF") for character in line)
    return len(line) < _WRAPPED_LINE and sum(columns) < _WRAPPED_LINE

"""Which of a document's words are quoted."""

from bisect import bisect_left

import numpy as np
import regex
from numpy.typing import NDArray

from spanbert_fast.documents.document import Document
from spanbert_fast.documents.splitting import LETTERS

_DOUBLE = {'"', "\u201c", "\u201d", "\u201e", "\u00ab", "\u00bb", "``", "''", "\u300c", "\u300d"}
_SINGLE = {"'", "`", "\u2018", "\u2019", "\u201a"}
_OPENING = {"\u201c", "\u201e", "\u00ab", "``", "\u300c", "`", "\u2018", "\u201a"}
_STRAIGHT = {'"', "'"}
# Here the second closes the first, though by its shape or by its spacing it might open.
_PAIRS = {("\u201e", "\u201c"), ("\u201a", "\u2018"), ("\u00ab", "\u00bb"), ("\u00bb", "\u00ab")}
_INSIDE_A_WORD = regex.compile(rf"(?<={LETTERS}).{LETTERS}", regex.VERSION1)
_MOST_WORDS, _MOST_IF_GUESSED = 1000, 150  # In single marks.


def voices_in(document: Document) -> NDArray[np.int64]:
    """For each word, a number that rises where a quotation opens or closes, and is odd inside one."""
    changes, ended = np.zeros(len(document.word_texts) + 1, np.int64), -1
    for number, word in enumerate(document.word_texts):
        if number > ended and (word in _DOUBLE or word in _SINGLE) and _opens(document, number):
            end = _end_of_double(document, number) if word in _DOUBLE else _end_of_single(document, number)
            if end is not None:
                changes[[number, end]], ended = 1, end
    return changes[:-1].cumsum()


def _end_of_double(document: Document, first: int) -> int:
    words = document.word_texts
    marks = (number for number in range(first + 1, len(words)) if words[number] in _DOUBLE)
    return next((number for number in marks if _opens(document, number, words[first]) is False), len(words))


def _end_of_single(document: Document, first: int) -> int | None:
    """One that is never closed ends with its paragraph. A straight one is then an apostrophe, as in 'em or '90s."""
    words = document.word_texts
    is_straight = words[first] in _STRAIGHT
    end = min(len(words), first + (_MOST_IF_GUESSED if is_straight and document.origin.is_joined else _MOST_WORDS))
    for number in range(first + 1, end):
        if words[number] in _SINGLE:  # A speech goes on in a paragraph that begins with its mark.
            if _opens(document, number, words[first]) is False:
                return number
        elif _begins_paragraph(document, number):
            return None if is_straight else max(first + 1, number - 1)
    return None if is_straight else end


def _begins_paragraph(document: Document, number: int) -> bool:
    words = document.words or ()
    return document.text.count("\n", words[number - 1][1], words[number][0]) > 1


def _opens(document: Document, number: int, open_mark: str | None = None) -> bool | None:
    """False if it closes, and None for an apostrophe.

    Spacing tells best, where the text has it. Marks that merely take turns go wrong for good after one stray.
    """
    word, text, has_spacing = document.word_texts[number], document.text, not document.origin.is_joined
    start, end = (document.words or ())[number]
    if has_spacing and word in _SINGLE and _INSIDE_A_WORD.match(text, start):
        return None
    if (open_mark, word) in _PAIRS:
        return False
    if has_spacing:
        before, after = text[max(0, start - 1) : start].strip(), text[end : end + 1].strip()
        if bool(before) != bool(after):
            return None if word == "\u2019" and after else not before
    if word not in _STRAIGHT:
        return word in _OPENING
    is_possessive = word == "'" and number > 0 and document.word_texts[number - 1].endswith("s")
    ends = document.sentence_ends
    ends_sentence = ends[bisect_left(ends, number + 1)] == number + 1
    return open_mark is None and not is_possessive and not ends_sentence

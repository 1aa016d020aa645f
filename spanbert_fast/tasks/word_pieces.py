"""Telling a tokenizer's pieces from the words that a data set should have."""

import re
from collections.abc import Sequence
from itertools import pairwise

from spanbert_fast.console import Tally
from spanbert_fast.errors import InputError
from spanbert_fast.tasks.corrections import corrections_are_on

_AROUND_A_ROW = (("[CLS]", "[SEP]"), ("<s>", "</s>"))
_SHARE_OF_PIECES = 0.02
# SentencePiece and byte-level BPE mark the start of a word. The second's mark is also a letter of Maltese.
_STARTS_A_WORD = re.compile("\u2581.*|\u0120(the|of|and|to|a|in|is)")


def require_whole_words(sentences: Sequence[Sequence[str]], place: str, faults: Tally) -> None:
    """A few words that look like pieces may be text, and are only counted."""
    specials = [own[0] for own in sentences if len(own) > 2 and (own[0], own[-1]) in _AROUND_A_ROW]
    pieces = [word for own in sentences for before, word in pairwise(own) if _is_piece(before, word)]
    are_many = len(set(pieces)) > 1 and len(pieces) > _SHARE_OF_PIECES * sum(map(len, sentences))
    if (specials or are_many) and corrections_are_on():
        shown = " and ".join(repr(word[:20]) for word in [*specials[:1], *pieces[:1]])
        raise InputError(
            f"{place}: it is in word pieces, such as {shown}, which would be read as words. Give whole words, as "
            "they were before a tokenizer cut them."
        )
    if pieces:
        faults.add("what looks like a tokenizer's piece is read as a word", place, pieces[0])


def _is_piece(before: str, word: str) -> bool:
    return bool((re.fullmatch(r"##\w+", word) and before[-1:].isalnum()) or _STARTS_A_WORD.fullmatch(word))

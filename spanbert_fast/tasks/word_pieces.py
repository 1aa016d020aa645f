"""Telling a tokenizer's pieces from the words that a data set should have."""

import re
from collections.abc import Sequence
from itertools import pairwise

from spanbert_fast.errors import InputError

_AROUND_A_ROW = (("[CLS]", "[SEP]"), ("<s>", "</s>"))
_SHARE_OF_PIECES = 0.02  # Below it, a word that begins so is taken for text.


def require_whole_words(sentences: Sequence[Sequence[str]], place: str) -> None:
    specials = [own[0] for own in sentences if len(own) > 2 and (own[0], own[-1]) in _AROUND_A_ROW]
    pieces = [word for own in sentences for before, word in pairwise(own) if _is_piece(before, word)]
    if specials or len(pieces) > _SHARE_OF_PIECES * sum(map(len, sentences)):
        shown = " and ".join(repr(word[:20]) for word in [*specials[:1], *pieces[:1]])
        raise InputError(
            f"{place}: it is in word pieces, such as {shown}, which would be read as words. Give whole words, as "
            "they were before a tokenizer cut them."
        )


def _is_piece(before: str, word: str) -> bool:
    """WordPiece marks the rest of a word, and SentencePiece and byte-level BPE the start of one."""
    return (
        bool(re.fullmatch(r"##[a-z]+", word) and before[-1:].isalnum())
        or word.startswith("\u2581")
        or bool(re.fullmatch("\u0120(the|of|and|to|a|in|is)", word))
    )

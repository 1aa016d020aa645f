"""The words of a data set that comes split: as treebanks spell them, and whether they are words at all."""

import re
from collections.abc import Sequence
from itertools import pairwise

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import Tally

_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}", "/.": ".", "/?": "?"}
_AROUND_A_SEQUENCE = (("[CLS]", "[SEP]"), ("<s>", "</s>"))
_SHARE_OF_SUBWORDS = 0.02
# SentencePiece and byte-level BPE mark the start of a word. The second's mark is also a letter of Maltese.
_STARTS_A_WORD = re.compile("\u2581.*|\u0120(the|of|and|to|a|in|is)")


def unescaped(word: str) -> str:
    """A word of TACRED or OntoNotes as it stood in the text."""
    return _ESCAPES.get(word.upper(), word)


def check_whole_words(sentences: Sequence[Sequence[str]], place: str, faults: Tally) -> None:
    """Refuse a tokenizer's output. A few words that look like subwords may be text, and are only counted."""
    specials = [words[0] for words in sentences if len(words) > 2 and (words[0], words[-1]) in _AROUND_A_SEQUENCE]
    subwords = [word for words in sentences for before, word in pairwise(words) if _is_subword(before, word)]
    are_many = len(set(subwords)) > 1 and len(subwords) > _SHARE_OF_SUBWORDS * sum(map(len, sentences))
    if specials or are_many:
        shown = " and ".join(repr(word[:20]) for word in [*specials[:1], *subwords[:1]])
        raise InputError(
            f"{place}: it is in word pieces, such as {shown}, which would be read as words. Give whole words, as "
            "they were before a tokenizer cut them."
        )
    if subwords:
        faults.add("what looks like a word piece is read as a word", place, subwords[0])


def _is_subword(before: str, word: str) -> bool:
    return bool((re.fullmatch(r"##\w+", word) and before[-1:].isalnum()) or _STARTS_A_WORD.fullmatch(word))

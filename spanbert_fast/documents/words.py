"""Documents that come in words: making one, its mentions, and whether its words are words at all."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from spanbert_fast.documents.clusters import Cluster
from spanbert_fast.documents.document import Document, Mention, Offsets, Origin, WordClusters
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError

GENRES = ("bc", "bn", "mz", "nw", "pt", "tc", "wb")  # OntoNotes's.
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}", "/.": ".", "/?": "?"}
_AROUND_A_SEQUENCE = (("[CLS]", "[SEP]"), ("<s>", "</s>"))
_SHARE_OF_SUBWORDS = 0.02
# SentencePiece and byte-level BPE mark the start of a word. The second's mark is also a letter of Maltese.
_STARTS_A_WORD = re.compile("\u2581.*|\u0120(the|of|and|to|a|in|is)")


def from_words(
    sentences: Sequence[Sequence[str]],
    clusters: WordClusters | None = None,
    text: str | None = None,
    offsets: Sequence[Offsets] = (),
    origin: Origin = Origin(),  # noqa: B008 (It is frozen.)
    **fields: Any,
) -> Document:
    """`offsets` are those of the words in the `text`. With no text, they get spaces, and each sentence a line."""
    sentences = [sentence for sentence in sentences if sentence]
    if text is None:
        lengths = [len(word) for sentence in sentences for word in sentence]
        starts = accumulate((length + 1 for length in lengths), initial=0)
        offsets = [(start, start + length) for start, length in zip(starts, lengths, strict=False)]
        text, origin = "\n".join(map(" ".join, sentences)), replace(origin, is_joined=True)
    word_ranges = pairwise(accumulate(map(len, sentences), initial=0))
    spans = [(offsets[first][0], offsets[end - 1][1]) for first, end in word_ranges]
    document = Document(text=text, words=offsets, sentences=spans, origin=origin, **fields)
    return document if clusters is None else replace(document, clusters=mentions_in(document, clusters))


def mentions_in(document: Document, clusters: Iterable[Iterable[Sequence[int]]]) -> list[Cluster[Mention]]:
    """From each mention's first and last word."""
    words = document.words or ()

    def mention(first: int, last: int) -> Mention:
        start, end = words[first][0], words[last][1]
        return Mention(start, end, document.text[start:end], first, last)

    return [Cluster(mention(*span) for span in cluster) for cluster in clusters]


def word_clusters(clusters: Iterable[Iterable[Any]] | None) -> WordClusters:
    """The reverse."""
    return [[(mention.first_word, mention.last_word) for mention in cluster] for cluster in clusters or ()]


def genre_of(name: str) -> str | None:
    """OntoNotes's names begin with their genre."""
    start = name.partition("/")[0]
    return start if start in GENRES else None


def unescaped(word: str) -> str:
    """A word of TACRED or OntoNotes as it stood in the text."""
    return _ESCAPES.get(word.upper(), word)


def check_whole_words(sentences: Sequence[Sequence[str]], location: str, note: Note) -> None:
    """Refuse a tokenizer's output. A few words that look like subwords may be text, and are only counted."""
    specials = [words[0] for words in sentences if len(words) > 2 and (words[0], words[-1]) in _AROUND_A_SEQUENCE]
    subwords = [word for words in sentences for before, word in pairwise(words) if _is_subword(before, word)]
    are_many = len(set(subwords)) > 1 and len(subwords) > _SHARE_OF_SUBWORDS * sum(map(len, sentences))
    if specials or are_many:
        shown = " and ".join(repr(word[:20]) for word in [*specials[:1], *subwords[:1]])
        raise InputError(
            f"{location}: it is in word pieces, such as {shown}, which would be read as words. Give whole words, as "
            "they were before a tokenizer cut them."
        )
    if subwords:
        note("what looks like a word piece is read as a word", location, subwords[0])


def _is_subword(before: str, word: str) -> bool:
    return bool((re.fullmatch(r"##\w+", word) and before[-1:].isalnum()) or _STARTS_A_WORD.fullmatch(word))

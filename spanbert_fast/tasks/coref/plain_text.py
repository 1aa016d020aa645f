"""From a string to sentences and words, and from their clusters back to slices of it."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import regex
import sentencex

from spanbert_fast.errors import InputError
from spanbert_fast.tasks.coref.document import Document
from spanbert_fast.text_files import without_surrogates

# As treebanks cut words: `do n't`, `Ann 's`, `drawing-room`, `3.5`. In a script with no spaces, each character is one.
_LETTERS = r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_WORD = regex.compile(
    rf"(?:n['\u2019]t|['\u2019](?:s|d|m|ll|re|ve))(?!{_LETTERS})|--+|\.\.+"
    rf"|(?:(?!n['\u2019]t\b){_LETTERS}|(?<={_LETTERS})-(?={_LETTERS})|(?<=\d)[.,:](?=\d))+|(?![\s\p{{C}}])\X",
    regex.IGNORECASE | regex.VERSION1,
)
_QUOTES = '"\u201c\u201d\u201e\u00ab\u00bb'
_OPENED = regex.compile(rf"(?<=\s[{_QUOTES}])")


@dataclass(frozen=True)
class Mention:
    text: str
    """Exactly the original's `[start:end]`."""
    start: int
    end: int
    first_word: int
    last_word: int
    """Words count from 0 through the whole text, and punctuation marks count too."""


def split_text(text: str, key: str, language: str, place: str = "") -> Document:
    if not regex.fullmatch(r"[a-z]{2,3}(-[a-z-]+)?", language := language.lower().replace("_", "-")):
        raise InputError(f"--language is {language!r}, but it must be a code, such as en, de or zh.")
    # The splitter would keep a whole speech together, so it sees no quotation mark. An opening one joins what follows.
    found = sentencex.get_sentence_boundaries(
        language.partition("-")[0], regex.sub(f"[{_QUOTES}]", " ", without_surrogates(text))
    )
    starts = (sentence["start_index"] for sentence in found)
    cuts = sorted({0, *(at - bool(_OPENED.match(text, at)) for at in starts), len(text)})
    spans = [own for cut in pairwise(cuts) if (own := [word.span() for word in _WORD.finditer(text, *cut)])]
    sentences = [[text[start:end] for start, end in own] for own in spans]
    return Document(
        key=key, is_named=False, sentences=sentences, text=text, offsets=[s for own in spans for s in own], place=place
    )


def text_of(document: Document) -> tuple[str, list[tuple[int, int]]]:
    """Its text and each word's characters. A document that came in words is given spaces, and a line a sentence."""
    if document.text is not None:
        return document.text, list(document.offsets)
    ends = accumulate(len(word) + 1 for word in document.words)
    offsets = [(end - 1 - len(word), end - 1) for word, end in zip(document.words, ends, strict=True)]
    return "\n".join(map(" ".join, document.sentences)), offsets


def mentions_of(document: Document) -> list[list[Mention]]:
    text, offsets = text_of(document)

    def mention(first: int, last: int) -> Mention:
        start, end = offsets[first][0], offsets[last][1]
        return Mention(text[start:end], start, end, first, last)

    return [[mention(*span) for span in cluster] for cluster in document.clusters or ()]

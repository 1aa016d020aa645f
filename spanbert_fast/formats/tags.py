"""Text that comes as words, and entities that come as a tag on each word."""

import re
from collections.abc import Iterator, Sequence

from spanbert_fast.documents.characters import UNSPACED
from spanbert_fast.documents.splitting import offsets_in
from spanbert_fast.documents.words import from_words
from spanbert_fast.formats.draft import Annotation, Draft

TAG = re.compile(r"O|[BI]|[BIMELSU][-_]\S.*")
_SUFFIXED = re.compile(r"(\S+)[-_]([BIMELSU])")
UNKNOWN = "-"  # As in spaCy: nobody has said whether the word is in an entity.
UNTYPED = "ENTITY"
_WIDE = re.compile("[\uff00-\uff65]")  # The punctuation of Chinese and Japanese.


def joined(sentences: Sequence[Sequence[str]]) -> Draft:
    """With a space between words, unless their script has none, and each sentence on a line."""
    parts: list[str] = []
    words, spans, length = [], [], 0
    for sentence in filter(None, sentences):
        for number, word in enumerate(sentence):
            if number:
                gap = "" if _is_unspaced(sentence[number - 1][-1:]) and _is_unspaced(word[:1]) else " "
            else:
                gap = "\n" if parts else ""
            parts += [gap, word]
            length += len(gap) + len(word)
            words.append((length - len(word), length))
        spans.append((words[-len(sentence)][0], length))
    return Draft("".join(parts), words=words, sentences=spans)


def located(sentences: Sequence[Sequence[str]], text: str) -> Draft | None:
    """None unless the words, with any white space between them, spell the text."""
    offsets = offsets_in(text, [word.strip() for sentence in sentences for word in sentence])
    if offsets is None:
        return None
    return Draft(text, words=offsets, sentences=from_words(sentences, None, text, offsets).sentences)


def _is_unspaced(character: str) -> bool:
    return bool(UNSPACED.match(character) or _WIDE.match(character))


def tagged(sentences: Sequence[Sequence[str]], tags: Sequence[Sequence[str]]) -> Draft:
    return with_entities(joined(sentences), tags)


def with_entities(draft: Draft, tags: Sequence[Sequence[str]]) -> Draft:
    """From the tags of each of its sentences."""
    marks, unknown, before = [], [], 0
    for row in tags:
        marks += [Annotation(before + start, before + end, label) for start, end, label in chunks(row)]
        unknown += [Annotation(word, word + 1) for word, tag in enumerate(row, start=before) if tag == UNKNOWN]
        before += len(row)
    draft.entities, draft.unknown = marks, unknown
    return draft


def is_tag(cell: str) -> bool:
    """Of any scheme but bare types."""
    return bool(cell == UNKNOWN or TAG.fullmatch(cell) or _SUFFIXED.fullmatch(cell))


def prefix_and_type(tag: str) -> tuple[str, str]:
    if TAG.fullmatch(tag):
        prefix, kind = tag[0], tag[2:] or UNTYPED
    elif suffixed := _SUFFIXED.fullmatch(tag):
        kind, prefix = suffixed.groups()
    else:
        prefix, kind = "I", tag
    return ("O" if kind in ("O", UNKNOWN) else prefix), kind


def chunks(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Of IOB1, IOB2, BIOES, BILOU or bare types. A tag that goes on with no entity opens one, as in IOB1."""
    start, label = 0, None
    for number, tag in enumerate(tags):
        prefix, kind = prefix_and_type(tag)
        if label is not None and (prefix in "OBSU" or kind != label):
            yield start, number, label
            label = None
        if label is None and prefix != "O":
            start, label = number, kind
        if label is not None and prefix in "ELSU":
            yield start, number + 1, label
            label = None
    if label is not None:
        yield start, len(tags), label

"""Offsets that another tool counted in another way: finding the way that fits, and saying so."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from spanbert_fast.data.characters import UNSPACED, code_points

Span = tuple[int, int]
OURS = "in characters"
IN_DOUBT = "the offsets fit two ways of counting, which mean different words"
CUTS_A_WORD = "a span begins or ends inside a word; check the offsets if that is not meant"
_HANGUL = re.compile("[\uac00-\ud7a3]")  # Its particles are written onto the word before them.
_SHARE_EXPLAINED = 0.8


def whole_number(value: Any) -> int | None:
    """4, or 4.0 as a data frame writes it."""
    is_whole = isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0
    return int(value) if is_whole else None


def as_span(first: Any, last: Any) -> Span | None:
    """None unless both are whole numbers."""
    start, end = whole_number(first), whole_number(last)
    return None if start is None or end is None else (start, end)


def is_inside_a_word(text: str, position: int) -> bool:
    pair = text[max(0, position - 1) : position + 1]
    return len(pair) == 2 and pair.isalnum() and not UNSPACED.search(pair) and not _HANGUL.search(pair)


def cuts_a_word(text: str, span: Span) -> bool:
    return is_inside_a_word(text, span[0]) or is_inside_a_word(text, span[1])


def is_whole_words(text: str, span: Span) -> bool:
    start, end = span
    return 0 <= start < end <= len(text) and not (
        text[start].isspace() or text[end - 1].isspace() or cuts_a_word(text, span)
    )


def recounted(way: str) -> str:
    return f"the offsets are counted {way}, and are read so"


def ways_of_counting(text: str) -> dict[str, Callable[[int], int]]:
    """Each maps its offset to ours, or to -1 if it has no such place in the text."""
    ways: dict[str, Callable[[int], int]] = {OURS: lambda offset: offset}
    blank = len(text) - len(text.lstrip())
    ways["after the white space at the text's start"] = lambda offset: offset + blank
    points = code_points(text, "surrogatepass")
    is_feed, is_astral = points == ord("\n"), points > 0xFFFF
    is_paired = is_feed & np.append(False, points[:-1] == ord("\r"))
    utf16_units = np.where(is_astral, 2, 1)
    units_of_characters = {
        "with CR LF as one character": np.where(is_paired, 0, 1),
        "in UTF-16 units": utf16_units,
        "in UTF-16 units, with CR LF as one": np.where(is_paired, 0, utf16_units),
        "with each line end as two characters": np.where(is_feed & ~is_paired, 2, 1),
        "in UTF-8 bytes": np.select([is_astral, points > 0x7FF, points > 0x7F], [4, 3, 2], 1),
    }
    for name, units in units_of_characters.items():
        ways[name] = ways[OURS] if (units == 1).all() else _place_of(np.append(0, np.cumsum(units)))
    return ways


def _place_of(offsets: Any) -> Callable[[int], int]:
    def place(offset: int) -> int:
        found = int(np.searchsorted(offsets, min(offset, offsets[-1] + 1), "right")) - 1
        return found if found >= 0 and offsets[found] == offset else -1

    return place


def ways_that_fit(text: str, spans: Sequence[Span]) -> dict[str, tuple[Span, ...]]:
    """For spans that come without their text: the ways of counting by which all are whole words.

    A way must mend at least as many spans as it moves that needed no mending.
    """
    spans_by_way = {
        name: tuple((at(start), at(end)) for start, end in spans) for name, at in ways_of_counting(text).items()
    }
    if all(start == end or is_inside_a_word(text, end) for start, end in spans):
        spans_by_way["with the end included"] = tuple((start, end + 1) for start, end in spans)
    gains = [-1 if is_whole_words(text, span) else 1 for span in spans]
    return {
        name: moved
        for name, moved in spans_by_way.items()
        if all(is_whole_words(text, span) for span in moved)
        and sum(gain for gain, old, new in zip(gains, spans, moved, strict=True) if old != new) >= 0
    }


class Choice(NamedTuple):
    way: str | None
    """None if none fits, or if it is in doubt."""
    is_in_doubt: bool = False


def choose_ways(examples: Sequence[Mapping[str, Any]], is_proof: bool) -> Iterator[Choice]:
    """Each example has the ways that fit it, with what they read. It takes the one that fits the most examples.

    Unless a fit `is_proof`, another way must fit more examples than ours, and such ways must explain most misfits.
    """
    votes = Counter(way for fits in examples for way in fits)
    trusted = {way for way in votes if is_proof or votes[way] > votes[OURS]}
    explained = [bool(trusted & fits.keys()) for fits in examples if OURS not in fits]
    if not is_proof and sum(explained) < _SHARE_EXPLAINED * len(explained):
        trusted = set()
    for fits in examples:
        ways = [way for way in fits if way == OURS or way in trusted]
        best = [way for way in ways if votes[way] == max(votes[other] for other in ways)]
        if OURS in fits and (OURS in best or all(fits[way] == fits[OURS] for way in best)):
            yield Choice(OURS)
        elif len({fits[way] for way in best}) == 1:
            yield Choice(best[0])
        else:
            yield Choice(None, bool(best))

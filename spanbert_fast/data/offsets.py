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
    extra_units = {
        "with CR LF as one character": -1 * is_paired,
        "in UTF-16 units": 1 * is_astral,
        "in UTF-16 units, with CR LF as one": 1 * is_astral - is_paired,
        "with each line end as two characters": 1 * (is_feed & ~is_paired),
        "in UTF-8 bytes": 1 * (points > 0x7F) + (points > 0x7FF) + is_astral,
    }
    for name, extra in extra_units.items():
        ways[name] = _place_of(np.append(0, np.cumsum(1 + extra))) if extra.any() else ways[OURS]
    return ways


def _place_of(offsets: Any) -> Callable[[int], int]:
    def place(offset: int) -> int:
        found = int(np.searchsorted(offsets, min(offset, offsets[-1] + 1), "right")) - 1
        return found if found >= 0 and offsets[found] == offset else -1

    return place


def readings_on_words(text: str, spans: Sequence[Span]) -> dict[str, tuple[Span, ...]]:
    """For spans that come without their text: the ways of counting by which all are whole words.

    A way must mend at least as many spans as it moves that needed no mending.
    """
    readings = {
        name: tuple((at(start), at(end)) for start, end in spans) for name, at in ways_of_counting(text).items()
    }
    if all(start == end or is_inside_a_word(text, end) for start, end in spans):
        readings["with the end included"] = tuple((start, end + 1) for start, end in spans)
    gains = [-1 if is_whole_words(text, span) else 1 for span in spans]
    return {
        name: own
        for name, own in readings.items()
        if all(is_whole_words(text, span) for span in own)
        and sum(gain for gain, old, new in zip(gains, spans, own, strict=True) if old != new) >= 0
    }


class Choice(NamedTuple):
    way: str | None
    """None if none fits, or if it is in doubt."""
    is_in_doubt: bool = False


def choose_ways(examples: Sequence[Mapping[str, Any]], is_proof: bool) -> Iterator[Choice]:
    """Each example has the ways that fit it, with what they read. It takes the one that fits the most examples.

    Unless a fit `is_proof`, another way must fit more examples than ours, and such ways must explain most misfits.
    """
    votes = Counter(way for readings in examples for way in readings)
    trusted = {way for way in votes if is_proof or votes[way] > votes[OURS]}
    explained = [bool(trusted & readings.keys()) for readings in examples if OURS not in readings]
    if not is_proof and sum(explained) < _SHARE_EXPLAINED * len(explained):
        trusted = set()
    for readings in examples:
        ways = [way for way in readings if way == OURS or way in trusted]
        best = [way for way in ways if votes[way] == max(votes[other] for other in ways)]
        if OURS in readings and (OURS in best or all(readings[way] == readings[OURS] for way in best)):
            yield Choice(OURS)
        elif len({readings[way] for way in best}) == 1:
            yield Choice(best[0])
        else:
            yield Choice(None, bool(best))

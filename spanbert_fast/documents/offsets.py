"""Offsets that another tool counted by another convention: finding the one that fits a file."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from spanbert_fast.documents.characters import UNSPACED, code_points
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.text_files import without_surrogates

Span = tuple[int, int]
OURS = "in characters"
CUTS_A_WORD = "a span begins or ends inside a word; check the offsets if that is not meant"
_UTF16, _BYTES, _END_INCLUDED = "in UTF-16 units", "in UTF-8 bytes", "with the end included"
_TWO_FOR_A_LINE_END, _WITH_BOM = "with each line end as two characters", "with a byte order mark as a character"
# These move spans in ordinary text, so a slip can fit one of them by luck. Without quoted texts, they need two spans.
_FIT_BY_LUCK = (_BYTES, _END_INCLUDED, _TWO_FOR_A_LINE_END)
_HANGUL = re.compile("[\uac00-\ud7a3]")  # Its particles are written onto the word before them.
_SHARE_THAT_MUST_FIT = 0.8


class GivenSpan(NamedTuple):
    start: int
    end: int | None
    """None if the file gives only the start and the quote."""
    quote: str | None = None
    """What the file says that it covers."""


def whole_number(value: Any) -> int | None:
    """4, or 4.0 as a data frame writes it, or "4"."""
    if isinstance(value, str):
        return int(value.partition(".")[0]) if re.fullmatch(r"\s*\d{1,15}(\.0*)?\s*", value) else None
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


def is_same(covered: str, quote: str) -> bool:
    """But for white space."""
    return covered == quote or covered.split() == without_surrogates(quote).split()


def ways_of_counting(text: str) -> dict[str, Callable[[int], int]]:
    """Each maps its offset to ours, or to -1 if it has no such place in the text."""
    ways: dict[str, Callable[[int], int]] = {OURS: int}
    blank = len(text) - len(text.lstrip())
    ways["after the white space at the text's start"] = (lambda offset: offset + blank) if blank else int
    points = code_points(text, "surrogatepass")
    is_feed, is_astral = points == ord("\n"), points > 0xFFFF
    is_paired = is_feed & np.append(False, points[:-1] == ord("\r"))
    utf16_units = np.where(is_astral, 2, 1)
    units_of_characters = {
        "with CR LF as one character": np.where(is_paired, 0, 1),
        _UTF16: utf16_units,
        "in UTF-16 units, with CR LF as one": np.where(is_paired, 0, utf16_units),
        _TWO_FOR_A_LINE_END: np.where(is_feed & ~is_paired, 2, 1),
        _BYTES: np.select([is_astral, points > 0x7FF, points > 0x7F], [4, 3, 2], 1),
    }
    for name, units in units_of_characters.items():
        ways[name] = int if (units == 1).all() else _location_of(np.append(0, np.cumsum(units)))
    return ways | {_END_INCLUDED: int, _WITH_BOM: lambda offset: offset - 1}


def _location_of(offsets: Any) -> Callable[[int], int]:
    def location(offset: int) -> int:
        found = int(np.searchsorted(offsets, min(offset, offsets[-1] + 1), "right")) - 1
        return found if found >= 0 and offsets[found] == offset else -1

    return location


def realigned(text: str, spans: Sequence[GivenSpan], convention: str) -> list[Span]:
    """In our convention. Those that the text has no place for come out as lying outside it."""
    return _moved(spans, convention, int if convention == OURS else ways_of_counting(text)[convention])


def _moved(spans: Sequence[GivenSpan], convention: str, at: Callable[[int], int]) -> list[Span]:
    past = 1 if convention == _END_INCLUDED else 0
    return [(at(start), at(start) + len(quote or "") if end is None else at(end) + past) for start, end, quote in spans]


def _fits(text: str, span: Span, quote: str | None) -> bool:
    if quote is None:
        return is_whole_words(text, span)
    return 0 <= span[0] <= span[1] <= len(text) and is_same(text[span[0] : span[1]], quote)


class Votes:
    """Each convention is judged by the spans that it would move: onto their quoted texts, or else onto whole words."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._readings: dict[str, int] = defaultdict(int)
        """Equal for the conventions that have read every span alike."""
        self.texts = 0

    def add(self, text: str, spans: Sequence[GivenSpan]) -> None:
        self.texts += 1
        ours = realigned(text, spans, OURS)
        fitted = [_fits(text, span, given.quote) for span, given in zip(ours, spans, strict=True)]
        for convention, at in ways_of_counting(text).items():
            if at is int and convention != _END_INCLUDED:
                continue
            for given, old, new, did_fit in zip(spans, ours, _moved(spans, convention, at), fitted, strict=True):
                if new != old:
                    fits, counts = _fits(text, new, given.quote), self._counts[convention]
                    counts.update(moved=1, fit=fits, gain=fits - did_fit, proved=fits and given.quote is not None)
                    self._readings[convention] = hash((self._readings[convention], self.texts, new))

    def winner(self, location: str) -> str:
        gains = {name: counts["gain"] for name, counts in self._counts.items() if _convinces(name, counts)}
        best, *rivals = [name for name in gains if gains[name] == max(gains.values())] or [OURS]
        for rival in rivals:
            if self._readings[rival] != self._readings[best]:
                raise InputError(
                    f"{location}: its offsets may be counted {best} or {rival}, which mean different words. Count "
                    "characters from 0, and leave the end out."
                )
        return best

    @property
    def may_be_utf16(self) -> bool:
        """Whether that would move spans that have no quote, and fit as well as ours."""
        counts = self._counts[_UTF16]
        return 0 < counts["moved"] == counts["fit"] and not counts["proved"]


def _convinces(convention: str, counts: Counter[str]) -> bool:
    if counts["proved"]:
        return counts["gain"] > 0
    least_gain = 2 if convention in _FIT_BY_LUCK else 1
    return (
        convention != _WITH_BOM
        and counts["gain"] >= least_gain
        and counts["fit"] >= _SHARE_THAT_MUST_FIT * counts["moved"]
    )


def convention_of(records: Iterable[tuple[str, Sequence[GivenSpan]]], location: str, note: Note) -> str:
    """The one for all the records of a file, which are each a text with its spans."""
    marked = [(text, spans) for text, spans in records if spans]
    if all(_is_plainly_ours(text, spans) for text, spans in marked):
        return OURS
    votes = Votes()
    for text, spans in marked:
        votes.add(text, spans)
    convention = votes.winner(location)
    if convention != OURS:
        note(f"the offsets are counted {convention}, and are read so", location)
    elif votes.may_be_utf16:
        note(f"the offsets are read {OURS}, though {_UTF16} they would fit too, and mean other words", location)
    return convention


def _is_plainly_ours(text: str, spans: Sequence[GivenSpan]) -> bool:
    found = zip(realigned(text, spans, OURS), spans, strict=True)
    return (text.isascii() or max(text) <= "\uffff") and all(_fits(text, span, given.quote) for span, given in found)

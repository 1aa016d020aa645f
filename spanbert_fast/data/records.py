"""One document from one row of JSON Lines, Parquet or a Python iterable."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.config import TextConfig
from spanbert_fast.documents import offsets
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError

# A corpus is a stream of fragments. A string is a stretch of text, cut anywhere, and None ends a document.
# An array may come first in a document: its phrases' [start, end) character positions.
Fragment = str | NDArray[np.int64] | None

FRAGMENT_CHARACTERS = 1 << 13
_VOTERS = 2000  # After so many rows, only those vote whose phrases do not fit as they are.


def fragments_of_row(
    row: Mapping[str, Any], location: str, config: TextConfig, note: Note, votes: offsets.Votes
) -> Iterator[Fragment]:
    """`votes` are those of its file's rows so far, on how their phrases are counted."""
    text = _text_of(row, location, config)
    if not text or text.isspace():
        note("left out, having no text", location)
        return
    phrases = row.get(config.phrase_field)
    if phrases is not None:
        spans = _phrases_of(phrases, text, location, config.phrase_field, note, votes)
        if len(spans):
            yield spans
    for start in range(0, len(text), FRAGMENT_CHARACTERS):
        fragment = text[start : start + FRAGMENT_CHARACTERS]
        yield fragment if fragment.isascii() else _without_surrogates(fragment, location, config.encoding_errors)
    yield None


def missing_field(location: str, field: str, present: list[str]) -> InputError:
    return InputError(
        f"{location}: there is no field {field!r}, only {present[:10]}. Name the field that holds the text with "
        "--text-field."
    )


def _text_of(row: Mapping[str, Any], location: str, config: TextConfig) -> str | None:
    field = config.text_field
    if field not in row:
        raise missing_field(location, field, list(row))
    text = row[field]
    if not isinstance(text, str | None):
        raise InputError(
            f"{location}: the field {field!r} holds {type(text).__name__}, not a string. Fix the row, or name "
            "another field with --text-field."
        )
    return text


def _without_surrogates(text: str, location: str, errors: str) -> str:
    """JSON can spell half of a surrogate pair, which is no character."""
    try:
        return text.encode("utf-8", errors).decode("utf-8")
    except UnicodeEncodeError as error:
        raise InputError(
            f"{location}: the text holds {text[error.start]!a}, half of a surrogate pair. Fix the row, or pass "
            "--encoding-errors replace."
        ) from None


def _phrases_of(
    phrases: Any, text: str, location: str, field: str, note: Note, votes: offsets.Votes
) -> NDArray[np.int64]:
    shape = (
        'Phrases are a list of [start, end] or {"start": ..., "end": ...}, which count characters from 0 and leave '
        "the end out. If the field means something else, give --phrase-field another name."
    )
    if not isinstance(phrases, list | tuple | np.ndarray):
        raise InputError(f"{location}: the field {field!r} holds {type(phrases).__name__}, not a list. {shape}")
    spans = []
    for number, phrase in enumerate(phrases, start=1):
        match phrase.tolist() if isinstance(phrase, np.ndarray) else phrase:
            case [first, last, *_] | {"start": first, "end": last}:
                span = offsets.as_span(first, last)
            case _:
                span = None
        if span is None:
            raise InputError(f"{location}: phrase {number} of the field {field!r} is {str(phrase)[:60]!r}. {shape}")
        spans.append(span)
    spans = _realigned(spans, text, location, note, votes)
    for number, (start, end) in enumerate(spans, start=1):
        if not 0 <= start < end <= len(text):
            raise InputError(
                f"{location}: phrase {number} is [{start}, {end}], and the text has {len(text):,} characters. {shape}"
            )
    return np.array(spans, np.int64)


def _realigned(
    spans: list[offsets.Span], text: str, location: str, note: Note, votes: offsets.Votes
) -> list[offsets.Span]:
    """A corpus is read once, so its convention is the one that its rows so far have shown."""
    given = [offsets.GivenSpan(*span) for span in spans]
    if votes.texts < _VOTERS or not all(offsets.is_whole_words(text, span) for span in spans):
        votes.add(text, given)
    convention = votes.winner(location)
    if (moved := offsets.realigned(text, given, convention)) != spans:
        note(f"in its phrases, the offsets are counted {convention}, and are read so", location)
        spans = moved
    if cut := next((span for span in spans if offsets.cuts_a_word(text, span)), None):
        note("a phrase begins or ends inside a word, and is widened to whole words", location, text[slice(*cut)])
    return spans

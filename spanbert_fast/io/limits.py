"""How large one text and one record may be. Each is held whole, and is refused before it can fill the memory."""

from typing import Any

from spanbert_fast.io.errors import InputError

LONGEST_TEXT = 20_000_000  # Characters: six times War and Peace.
LONGEST_RECORD = 250_000_000  # A file in SQuAD's format is one record.
MOST_VALUES = 5_000_000  # In one record. Python takes up to 80 bytes for each.


def require_short(value: Any, location: str) -> None:
    """Of a text, or of every text in a record."""
    if isinstance(value, str):
        if len(value) > LONGEST_TEXT:
            raise InputError(
                f"{location}: a text is longer than the limit of {LONGEST_TEXT:,} characters. Split it into several, "
                "such as a file or a record for each chapter."
            )
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, int | float):
                require_short(item, location)


def require_small(text: str, location: str, longest: int) -> None:
    """Of a record's JSON, before it is parsed."""
    if len(text) > longest:
        raise InputError(
            f"{location}: the record is longer than the limit of {longest:,} characters. Split it into several records."
        )
    if len(text) > MOST_VALUES and sum(map(text.count, ",[{")) > MOST_VALUES:
        raise InputError(
            f"{location}: the record has more than the limit of {MOST_VALUES:,} commas and brackets. Split it into "
            "several records, one on each line."
        )

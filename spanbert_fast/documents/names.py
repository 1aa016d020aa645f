"""Ids and labels, which files hold as texts or as numbers."""

import json
import math
import unicodedata
from datetime import date
from decimal import Decimal
from functools import lru_cache


def as_name(value: object) -> str | None:
    """An id or a label as text, the same from a table as from JSON. None if it is empty, or no single value."""
    if isinstance(value, date | Decimal):  # Parquet has these.
        return str(value)
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, int | float):
        return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
    return (unicodedata.normalize("NFC", value.strip()) or None) if isinstance(value, str) else None


@lru_cache(4096)
def folded(label: str) -> str:
    """The same for Good, good and good., which are one label."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")

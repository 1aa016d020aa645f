"""Users' records, in JSON, JSON Lines or Parquet: reading them with faults given their place, and writing them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from spanbert_fast.errors import InputError
from spanbert_fast.parquet_files import PARQUET, parquet_rows
from spanbert_fast.text_files import content_suffix, lines_of, open_text, read_text, require_text

_SUFFIXES = (".jsonl", ".jsonlines", ".ndjson", ".json", *PARQUET)


def text_unless_parquet(path: Path, shape: str, *how: str) -> str:
    """For a file that may hold records or another kind of text. `how` is for `read_text`."""
    require_text(path, shape)
    return "" if content_suffix(path) in PARQUET else read_text(path, *how)


def has_records(path: Path, content: str = "") -> bool:
    """By the file's extension or, since a pipe has none, by how it begins."""
    return content_suffix(path) in _SUFFIXES or bool(re.match(r'\s*\[?\s*\{\s*"[^"\n]+"\s*:', content))


def parse_json(text: str, path: Path, line: int, shape: str) -> Any:
    """`text` starts on this `line` of the file, and `shape` says what was expected."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{path}: {place}: not valid JSON ({error.msg}). {shape}") from None
    except (ValueError, RecursionError):
        raise InputError(
            f"{path}: line {line}: a number is too long or the nesting too deep to read. {shape}"
        ) from None


def json_values(path: Path, shape: str, content: str | None = None) -> Iterator[tuple[str, Any]]:
    """The one value of a JSON file, each of JSON Lines or each row of Parquet, with its place.

    `content` is the file's, if that has been read already.
    """
    require_text(path, shape)
    if content_suffix(path) in PARQUET:
        yield from parquet_rows(path)
        return
    with open_text(path) if content is None else nullcontext(lines_of(content)) as lines:
        is_first = True
        for number, line in enumerate(lines, start=1):
            if not (text := line.removeprefix("\ufeff")).strip():
                continue
            try:
                value, place = parse_json(text.rstrip(), path, number, shape), f"{path}: line {number}"
            except InputError:
                if not is_first:
                    raise
                if not text.lstrip().startswith(("{", "[")):
                    raise InputError(
                        f"{path}: this is not JSON, JSON Lines or Parquet: it begins {text.strip()[:40]!r}. {shape}"
                    ) from None
                value, place = parse_json(text + "".join(lines), path, number, shape), str(path)
            is_first = False
            yield place, value


def json_records(path: Path, shape: str, content: str | None = None) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects of JSON Lines or of one JSON list, or the rows of Parquet."""
    for place, value in json_values(path, shape, content):
        for number, record in enumerate(value if isinstance(value, list) else [value], start=1):
            where = f"{path}: record {number}" if isinstance(value, list) else place
            if not isinstance(record, dict):
                raise InputError(f"{where}: this is not an object. {shape}")
            yield where, record


def only_fields(record: Mapping[str, Any]) -> str:
    """For a message about a record in a layout that is not read."""
    return f"has only the fields {[str(name)[:30] for name in record][:8]}"


def json_lines(values: Iterable[Any], indent: int | None = None) -> bytes:
    text = "".join(json.dumps(value, ensure_ascii=False, indent=indent) + "\n" for value in values)
    # Some readers end a line at these three. A lone surrogate comes out as its JSON escape too.
    escapes = {point: f"\\u{point:04x}" for point in (0x85, 0x2028, 0x2029)}
    return text.translate(escapes).encode(errors="backslashreplace")

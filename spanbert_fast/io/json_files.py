"""JSON and JSON Lines: reading them in bounded memory, with errors given their location, and writing them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.json_stream import JsonStream
from spanbert_fast.io.limits import LONGEST_RECORD, LONGEST_TEXT, require_short, require_small
from spanbert_fast.io.parquet_files import PARQUET
from spanbert_fast.io.text_files import content_suffix

JSON_LINES = (".jsonl", ".jsonlines", ".ndjson")
RECORD_FILES = (*JSON_LINES, ".json", *PARQUET)
_FIRST_LINE_CHARACTERS = 1 << 16


def has_records(path: Path, start: str) -> bool:
    """By the file's extension or, since a pipe has none, by how it begins."""
    return content_suffix(path) in RECORD_FILES or bool(re.match(r'\s*\[?\s*\{\s*"[^"\n]+"\s*:', start))


def json_values(file: TextIO, path: Path, shape: str, longest: int = LONGEST_RECORD) -> Iterator[tuple[str, Any]]:
    """Each line of JSON Lines, each item of a list, or an object that is laid out over lines; with its location.

    `shape` says what was expected. No value may be longer than `longest` characters.
    """
    first, line = 0, "\n"
    while line.isspace():
        first += 1
        line = file.readline(_FIRST_LINE_CHARACTERS).removeprefix("\ufeff")
    is_pair = content_suffix(path) in JSON_LINES and re.match(r'\s*\[\s*"', line)  # Of a text and its labels.
    is_list = line.lstrip().startswith("[") and not is_pair  # It may be one line of any length.
    if not is_list and not line.endswith("\n"):
        line += file.readline(longest + 1 - len(line))
        require_small(line.removesuffix("\n"), f"{path}: line {first}", longest)
    if is_list or _goes_on(line):
        yield from JsonStream(line, first, file, path, longest, shape)
        return
    lines = chain([line], iter(partial(file.readline, longest + 1), ""))
    for number, line in enumerate(lines, start=first):
        require_small(line.removesuffix("\n"), f"{path}: line {number}", longest)
        if line := line.removeprefix("\ufeff").rstrip():  # Joined files have marks inside.
            yield f"{path}: line {number}", _parsed(line, f"{path}: line {number}", shape)


def _goes_on(line: str) -> bool:
    """Whether it begins an object that later lines finish."""
    if not line.lstrip().startswith("{") or not line.endswith("\n"):
        return False
    try:
        json.loads(line)
    except json.JSONDecodeError as error:
        return error.pos == len(line)
    except (ValueError, RecursionError):
        pass
    return False


def _parsed(line: str, location: str, shape: str) -> Any:
    try:
        value = json.loads(line)
        if len(line) > LONGEST_TEXT:
            require_short(value, location)
        return value
    except json.JSONDecodeError as error:
        raise InputError(f"{location}, column {error.colno}: not valid JSON ({error.msg}). {shape}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{location}: a number is too long or the nesting too deep to read. {shape}") from None


def only_fields(record: Mapping[str, Any]) -> str:
    """For a message about a record in a layout that is not read."""
    return f"has only the fields {[str(name)[:30] for name in record][:8]}"


def json_bytes(value: Any) -> bytes:
    # Some readers end a line at these three. A lone surrogate comes out as its JSON escape too.
    escapes = {point: f"\\u{point:04x}" for point in (0x85, 0x2028, 0x2029)}
    return json.dumps(value, ensure_ascii=False).translate(escapes).encode(errors="backslashreplace")


def json_lines(values: Iterable[Any]) -> Iterator[bytes]:
    return (json_bytes(value) + b"\n" for value in values)

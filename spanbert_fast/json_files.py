"""Reading users' JSON and JSON Lines, with faults given their place."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spanbert_fast.errors import InputError
from spanbert_fast.text_files import open_text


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


def json_values(path: Path, shape: str) -> Iterator[tuple[str, Any]]:
    """The one value of a JSON file or each of JSON Lines, with its place, whatever the file's name."""
    with open_text(path) as file:
        is_first = True
        for number, line in enumerate(iter(file.readline, ""), start=1):
            if not (text := line.removeprefix("\ufeff")).strip():
                continue
            try:
                value, place = parse_json(text.rstrip(), path, number, shape), f"{path}: line {number}"
            except InputError:
                if not is_first:
                    raise
                value, place = parse_json(text + file.read(), path, number, shape), str(path)
            is_first = False
            yield place, value

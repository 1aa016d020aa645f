"""Finding a corpus's files, and reading their documents in bounded memory."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TextIO

from spanbert_fast.console import counted, say
from spanbert_fast.data.config import TextConfig
from spanbert_fast.errors import InputError
from spanbert_fast.files import RUN_METRICS, RUN_RECIPE, STORE_MANIFEST, open_text

# Consecutive stretches of text, cut anywhere, with None after each document.
Fragments = Iterable[str | None]

_FRAGMENT_CHARACTERS = 1 << 14
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_READ_IN_FOLDERS = (".txt", ".text", ".md", ".jsonl", ".ndjson")
_NOT_TEXT = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz", ".parquet", ".arrow", ".pdf", ".docx")


def find_files(paths: Sequence[Path]) -> list[Path]:
    """The files named outright, and the text and JSON Lines files under the folders, in a fixed order."""
    files: list[Path] = []
    passed_over: list[Path] = []
    for path in paths:
        if path.is_dir():
            for file in _walk(path):
                (files if file.suffix.lower() in _READ_IN_FOLDERS else passed_over).append(file)
        elif not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")
        elif not path.is_file():
            raise InputError(f"{path}: this is a pipe or a device. Save its text to a file, and name that.")
        elif path.suffix.lower() in _NOT_TEXT:
            raise InputError(
                f"{path}: {path.suffix} files are not read. Unpack or convert it to text or JSON Lines first."
            )
        else:
            files.append(path)
    rule = f"In a folder only {', '.join(_READ_IN_FOLDERS)} files are read; name any other file outright."
    names = ", ".join(map(str, passed_over[:5])) + (", ..." if len(passed_over) > 5 else "")
    if not files:
        others = f" (passed over: {names})" if passed_over else ""
        raise InputError(f"{', '.join(map(str, paths))}: the corpus is empty: no file to read{others}. {rule}")
    if passed_over:
        say(f"Passed over {counted(len(passed_over), 'file')}: {names}. {rule}")
    distinct: dict[Path, Path] = {}
    for file in files:
        distinct.setdefault(file.resolve(), file)
    if repeats := len(files) - len(distinct):
        say(f"Left out {counted(repeats, 'repeat')} of a file that was already named.")
    return list(distinct.values())


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # A link back to a parent.
        return
    for path in sorted(folder.iterdir(), key=os.fsencode):
        if path.name.startswith(".") or _is_our_output(path):
            continue
        if path.is_dir():
            yield from _walk(path, (*above, real))
        else:
            yield path


def _is_our_output(path: Path) -> bool:
    """Runs and stores may lie inside the corpus's folder, and are no part of it."""
    if path.is_dir():
        return (path / RUN_RECIPE).exists() or (path / STORE_MANIFEST).exists()
    return path.name == RUN_METRICS and path.with_name(RUN_RECIPE).exists()


def read_files(files: Sequence[Path], config: TextConfig, on_bytes: Callable[[int], None]) -> Fragments:
    """Read all files in turn, telling `on_bytes` now and then how many bytes have been read in all."""
    remedy = "Name the file's encoding with --encoding, or pass --encoding-errors replace."
    finished = 0
    for path in files:
        with open_text(path, config.encoding, config.encoding_errors, remedy) as file:
            is_json = path.suffix.lower() in _JSON_LINES
            fragments = _read_rows(file, path, config) if is_json else _read_text(file, config.documents)
            for number, fragment in enumerate(fragments):
                yield fragment
                if number % 64 == 0:
                    on_bytes(finished + file.buffer.tell())
        finished += path.stat().st_size


def _read_text(file: TextIO, layout: str) -> Fragments:
    if layout == "file":
        yield from iter(partial(file.read, _FRAGMENT_CHARACTERS), "")
    else:
        blank = True
        for part in iter(partial(file.readline, _FRAGMENT_CHARACTERS), ""):
            yield part
            blank = blank and part.isspace()
            if part.endswith("\n"):
                if blank or layout == "line":
                    yield None
                blank = True
    yield None


def _read_rows(file: TextIO, path: Path, config: TextConfig) -> Fragments:
    for number, line in enumerate(file, start=1):
        if not line.isspace():
            text = _text_of_row(line, f"{path}: line {number}", config)
            for start in range(0, len(text), _FRAGMENT_CHARACTERS):
                yield text[start : start + _FRAGMENT_CHARACTERS]
            yield None


def _text_of_row(line: str, place: str, config: TextConfig) -> str:
    field = config.text_field
    shape = f"JSON Lines has one object on each line, such as {json.dumps({field: 'A document.'})}."
    try:
        row = json.loads(line.rstrip())
    except json.JSONDecodeError as error:
        raise InputError(f"{place}, column {error.colno}: not valid JSON ({error.msg}). {shape}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{place}: a number is too long or the nesting too deep to read. {shape}") from None
    if not isinstance(row, dict):
        raise InputError(f"{place}: the row is not an object. {shape}")
    if field not in row:
        raise InputError(
            f"{place}: the row has no field {field!r}, only {list(row)[:10]}. Name the field that holds "
            "the text with --text-field."
        )
    text = "" if row[field] is None else row[field]
    if not isinstance(text, str):
        raise InputError(
            f"{place}: the field {field!r} holds {type(text).__name__}, not a string. Mend the row, or name "
            "another field with --text-field."
        )
    try:
        # JSON can spell half of a surrogate pair, which is no character.
        return text.encode("utf-8", config.encoding_errors).decode("utf-8")
    except UnicodeEncodeError as error:
        raise InputError(
            f"{place}: the text holds {text[error.start]!a}, half of a surrogate pair. Mend the row, or pass "
            "--encoding-errors replace."
        ) from None

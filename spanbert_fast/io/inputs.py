"""Opening a task's data, whose format shows in its extension or in how it begins. It is read once, as a stream."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO, cast

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.json_files import has_records, json_values
from spanbert_fast.io.limits import LONGEST_TEXT, require_short
from spanbert_fast.io.parquet_files import PARQUET, parquet_rows
from spanbert_fast.io.sources import Records, Source
from spanbert_fast.io.text_files import content_suffix, open_text, require_prose, require_text

_START_CHARACTERS, _PART_CHARACTERS = 10_000, 50_000


class Input:
    def __init__(self, source: Source, file: TextIO | None = None) -> None:
        """With no `file`, the source is Parquet or is in memory."""
        self.source = source
        self.suffix = content_suffix(source) if isinstance(source, Path) else ""
        self.start = file.read(_START_CHARACTERS) if file else ""
        while file and self.start.endswith("\r") and (following := file.read(1)):  # CR LF stays in one piece.
            self.start += following
        self.has_records = file is None or has_records(cast(Path, source), self.start)
        self._file = cast(TextIO, _Rejoined(self.start, file or io.StringIO()))
        self.rewrite: Callable[[Iterator[tuple[str, Any]]], Iterator[tuple[str, Any]]] = iter
        """What its records, with their locations, pass through."""

    def __str__(self) -> str:
        return str(self.source)

    def lines(self) -> Iterator[str]:
        for number, line in enumerate(iter(partial(self._file.readline, LONGEST_TEXT + 1), ""), start=1):
            if len(line) > LONGEST_TEXT:
                require_short(line, f"{self}: line {number}")
            yield line

    def prose(self, hint: str) -> str:
        """All of it, as one running text. `hint` names the formats that would do."""
        text = self._file.read(LONGEST_TEXT + 1)
        require_short(text, str(self))
        require_prose(cast(Path, self.source), text, hint)
        return text

    def prose_in_parts(self, hint: str) -> Iterator[str]:
        """The same, a few pages at a time, so that it may be of any size. A part ends with a line if it can."""
        while text := self._file.read(_PART_CHARACTERS) + self._file.readline(_PART_CHARACTERS):
            require_prose(cast(Path, self.source), text, hint)
            yield text

    def values(self, shape: str) -> Iterator[tuple[str, Any]]:
        """Each with its location. `shape` says what was expected."""
        if isinstance(self.source, Records):
            return _with_short_texts(self.source)
        if self.suffix in PARQUET:
            return _with_short_texts(parquet_rows(self.source))
        if not re.match(r"[\s\ufeff]*([{\[]|\Z)", self.start):
            beginning = self.start.strip().partition("\n")[0][:40]
            raise InputError(f"{self}: this is not JSON, JSON Lines or Parquet: it begins {beginning!r}. {shape}")
        return json_values(self._file, self.source, shape)

    def records(self, shape: str) -> Iterator[tuple[str, dict[str, Any]]]:
        for location, value in self.rewrite(self.values(shape)):
            if not isinstance(value, dict):
                raise InputError(f"{location}: this is not an object. {shape}")
            yield location, value


def _with_short_texts(values: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for location, value in values:
        require_short(value, location)
        yield location, value


@contextmanager
def open_input(
    source: Source,
    formats: str,
    encoding: str = "utf-8-sig",
    hint: str = "Save it as UTF-8.",
    newline: str | None = None,
) -> Iterator[Input]:
    """`formats` names those that would do, and `hint` is for undecodable bytes.

    With `newline=""`, the file's `start` and `prose` keep its own line ends. Its `lines` always end in LF.
    """
    if isinstance(source, Records) or (content_suffix(source) in PARQUET and not source.is_dir()):
        yield Input(source)
        return
    if source.is_dir():
        raise InputError(f"{source}: this is a folder. Name the files in it, or give a pattern in quotes.")
    require_text(source, formats)
    with open_text(source, encoding, hint=hint, newline=newline) as file:
        yield Input(source, file)


class _Rejoined(io.TextIOBase):
    """A file with its beginning put back, since a pipe cannot be rewound."""

    def __init__(self, start: str, rest: TextIO) -> None:
        self._start, self._rest = io.StringIO(start, newline=""), rest

    def read(self, size: int | None = -1) -> str:
        text = self._start.read(size)
        return text + self._rest.read(-1 if size is None or size < 0 else size - len(text))

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        line = self._start.readline(size)
        if not line.endswith(("\n", "\r")):
            line += self._rest.readline(-1 if size < 0 else size - len(line))
        return line.rstrip("\r\n") + "\n" if line.endswith(("\r\n", "\r")) else line

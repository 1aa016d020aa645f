"""Reading JSON that is not one row on each line, such as a list of rows, in bounded memory."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.limits import LONGEST_TEXT, require_short, require_small

_CHARACTERS_AT_ONCE = 1 << 16
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_OPEN_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+\\?\Z')


class JsonStream:
    """Gives each value with its location; of a list at the top, each item."""

    def __init__(self, start: str, line: int, file: TextIO, path: Path, longest: int, shape: str) -> None:
        """`start` has been read from the file already, from this `line` on. No item may be longer than `longest`."""
        self._file, self._path, self._longest, self._shape = file, path, longest, shape
        self._text, self._at, self._count = start, 0, 0
        self._line, self._column = line, 1  # Of the text's first character.

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        while self._peek():
            if not self._takes("["):
                yield self._value()
            elif not self._takes("]"):
                yield self._value()
                while self._takes(","):
                    yield self._value()
                if not self._takes("]"):
                    raise self._invalid("Expecting ',' or ']'" if self._peek() else "The list never ends", self._at)

    def _read_more(self) -> bool:
        self._line, self._column = self._location_of(self._at)
        held = len(self._text) - self._at
        more = self._file.read(max(1, min(max(_CHARACTERS_AT_ONCE, held), self._longest - held)))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _peek(self) -> str:
        """The next character that is not a space, or nothing at the file's end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _takes(self, mark: str) -> bool:
        is_next = self._peek() == mark
        if is_next:
            self._at += 1
        return is_next

    def _value(self) -> tuple[str, Any]:
        self._peek()
        self._count += 1
        location = f"{self._path}: record {self._count}"
        while True:
            try:
                first = self._at
                value, self._at = json.JSONDecoder().raw_decode(self._text, first)
                if self._at - first > LONGEST_TEXT:
                    require_short(value, location)
                return location, value
            except json.JSONDecodeError as error:
                offset = error.pos - self._at
                is_near_the_end = len(self._text) - error.pos < len("\\ud83d\\ude00")
                may_go_on = is_near_the_end or _OPEN_STRING.match(self._text, error.pos)
                if not may_go_on or not self._read_more():
                    raise self._invalid(error.msg, self._at + offset) from None
                require_small(self._text, location, self._longest)
            except (ValueError, RecursionError):
                raise InputError(
                    f"{location}: a number is too long or the nesting too deep to read. {self._shape}"
                ) from None

    def _invalid(self, cause: str, at: int) -> InputError:
        line, column = self._location_of(at)
        return InputError(f"{self._path}: line {line}, column {column}: not valid JSON ({cause}). {self._shape}")

    def _location_of(self, at: int) -> tuple[int, int]:
        lines = self._text.count("\n", 0, at)
        return self._line + lines, at - self._text.rindex("\n", 0, at) if lines else self._column + at

"""The one way to open a text file: unpacked by its extension, decoded strictly, with errors given their location."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from spanbert_fast.io.compression import DAMAGE, is_compressed, unpacking
from spanbert_fast.io.errors import InputError, first_line

STANDARD_INPUT = Path("/dev/stdin")
PLAIN_TEXT = (".txt", ".text", ".md")
TABLES = (".csv", ".tsv", ".tab")
MARKUP = (".html", ".htm", ".xml", ".rtf", ".conll", ".conllu")
NOT_TEXT = (
    ".zip", ".tar", ".tgz", ".7z", ".rar", ".lz4", ".arrow", ".feather", ".pkl", ".pickle", ".npy", ".spacy", ".db",
    ".sqlite", ".pdf", ".doc", ".docx", ".odt", ".xls", ".xlsx", ".ods", ".numbers", ".png", ".jpg", ".jpeg",
)  # fmt: skip


def without_surrogates(text: str) -> str:
    """JSON can spell one, and it is no character. Every other keeps its place."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def content_suffix(path: Path) -> str:
    """The extension that says what a file holds, in lower case: ".jsonl" for A.JSONL.gz."""
    return (Path(path.stem) if is_compressed(path) else path).suffix.lower()


def require_text(path: Path, hint: str) -> None:
    """`hint` names the formats that would do."""
    if (suffix := content_suffix(path)) in NOT_TEXT:
        raise InputError(f"{path}: {suffix} files are not read. {hint}")


@contextmanager
def open_text(
    path: Path,
    encoding: str = "utf-8-sig",
    errors: str = "strict",
    hint: str = "Save it as UTF-8.",
    on_read: Callable[[int], None] = lambda _: None,
    newline: str | None = None,
) -> Iterator[TextIO]:
    """`hint` is for undecodable bytes. `on_read` is told how many of the file's own bytes have been read."""
    with ExitStack() as stack:
        is_file = path != STANDARD_INPUT
        raw = stack.enter_context(open(path if is_file else 0, "rb", closefd=is_file))
        stream = stack.enter_context(unpacking(path, raw))
        if is_compressed(path) and not raw.peek(1):
            raise InputError(f"{path}: it is empty, so it was cut short. Copy it again, or remove it.")
        counted = _Counted(path, stream, lambda done: on_read(raw.tell() if raw.seekable() else done))
        try:
            yield io.TextIOWrapper(counted, encoding, errors, newline)  # type: ignore[type-var]
        except UnicodeError as error:
            raise InputError(f"{path}: {counted.describe(error, encoding)}. {hint}") from None


def require_prose(path: Path, text: str, hint: str) -> None:
    """Refuse what would be nonsense as running text. `hint` names the formats that would do."""
    if content_suffix(path) in TABLES:
        raise InputError(f"{path}: this is a table, whose rows would be run together as one text. {hint}")
    if content_suffix(path) in MARKUP:
        raise InputError(f"{path}: this is marked up, and its tags would be read as words. Convert it. {hint}")
    if "\0" in text:
        raise InputError(f"{path}: it holds NUL characters, so it is UTF-16 or is not text. Name its --encoding.")


class _Counted(io.BufferedIOBase):
    """Counts bytes and lines as they pass, since a pipe or an archive cannot be read again to locate an error."""

    def __init__(self, path: Path, stream: BinaryIO, on_read: Callable[[int], None]) -> None:
        self._path, self._stream, self._on_read = path, stream, on_read
        self._bytes = self._feeds = self._returns = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        try:
            data = self._stream.read(-1 if size is None else size)
        except DAMAGE as error:
            raise InputError(
                f"{self._path}: line {self._line()}: cut short or damaged after {self._bytes:,} bytes of text "
                f"({first_line(error)}). Copy it again, or correct its extension if that is wrong."
            ) from None
        self._bytes += len(data)
        self._feeds += data.count(b"\n")
        self._returns += data.count(b"\r")
        self._on_read(self._bytes)
        return data

    read1 = read

    def describe(self, error: UnicodeError, encoding: str) -> str:
        name = encoding.removesuffix("-sig")
        if not isinstance(error, UnicodeDecodeError):
            return f"not valid {name} ({error})"
        unread = error.object[error.start :]  # The rest of the last chunk.
        return f"line {self._line(unread)}: byte {self._bytes - len(unread)} (0x{unread[0]:02x}) is not valid {name}"

    def _line(self, unread: bytes = b"") -> int:
        return 1 + max(self._feeds - unread.count(b"\n"), self._returns - unread.count(b"\r"))

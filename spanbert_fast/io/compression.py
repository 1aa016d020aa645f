"""Compressed files, known by their extensions."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)
"""What reading a damaged file raises."""
_MODULES: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd, ".zstd": zstd}
_DECOMPRESSORS = {bz2: bz2.BZ2Decompressor, lzma: lzma.LZMADecompressor, zstd: zstd.ZstdDecompressor}
_READ_BYTES = 1 << 16


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _MODULES


def packing(path: Path, stream: BinaryIO) -> AbstractContextManager[BinaryIO]:
    """Compresses what is written, if the extension asks for that."""
    return _MODULES[path.suffix.lower()].open(stream, "wb") if is_compressed(path) else nullcontext(stream)


def unpacking(path: Path, stream: BinaryIO) -> AbstractContextManager[Any]:
    """The reverse."""
    if not is_compressed(path):
        return nullcontext(stream)
    module = _MODULES[path.suffix.lower()]
    return gzip.open(stream) if module is gzip else io.BufferedReader(_Streams(stream, _DECOMPRESSORS[module]))


class _Streams(io.RawIOBase):
    """A file may hold several compressed streams, with zeros between them.

    Python's own readers, gzip's apart, take such padding or a later stream's damage for the end of the file.
    """

    def __init__(self, file: BinaryIO, new_decompressor: Callable[[], Any]) -> None:
        self._file, self._new_decompressor = file, new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            packed = b""
            if self._decompressor.eof:
                if not (packed := self._start_of_next_stream()):
                    return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (packed := self._file.read(_READ_BYTES)):
                raise EOFError("the file ends before its compressed stream does")
            data = self._decompressor.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _start_of_next_stream(self) -> bytes:
        packed = self._decompressor.unused_data.lstrip(b"\0")
        while not packed and (more := self._file.read(_READ_BYTES)):
            packed = more.lstrip(b"\0")
        return packed

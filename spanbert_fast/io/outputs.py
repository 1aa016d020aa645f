"""Where a command's results go: refusing a harmful --out before the work, and writing to it afterwards."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from spanbert_fast.io.compression import packing
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import DEV_SCORES, EXPORT_MANIFEST, atomic, writing
from spanbert_fast.io.parquet_files import PARQUET
from spanbert_fast.io.text_files import MARKUP, NOT_TEXT, TABLES, content_suffix

# A file with one of these extensions would be taken for what it is not.
_KNOWN_FORMATS = (*NOT_TEXT, *TABLES, *MARKUP, *PARQUET, ".md", ".yaml", ".yml", ".toml", ".svg", ".ann")
_OF_A_MODEL = (
    "config.json",
    "tokenizer*.json",
    "vocab.txt",
    "*.safetensors*",
    "*.bin",
    "checksums.json",
    DEV_SCORES,
    EXPORT_MANIFEST,
    "*.onnx*",
)
_MOST_LINKS = 40


def check_output(
    name: str | Path | None, sources: Iterable[Path], formats: Sequence[str] | None, flag: str = "--out"
) -> Path | None:
    """`formats` are the extensions that the command writes, or None if a flag has named the format."""
    if name is None:
        return None
    path = Path(name)
    if path.is_dir() or (path.is_file() and any(source.exists() and path.samefile(source) for source in sources)):
        raise InputError(f"{flag} {path}: this is {'a folder' if path.is_dir() else 'the input'}. Name a new file.")
    if formats and (suffix := content_suffix(path)) in _KNOWN_FORMATS and suffix not in formats:
        raise InputError(f"{flag} {path}: {suffix} files are not written. Name one that ends in {', '.join(formats)}.")
    if is_stream(path):
        return path
    if path.exists() and any(map(path.match, _OF_A_MODEL)) and _holds_a_model(path.parent):
        raise InputError(f"{flag} {path}: this is part of a model. Name a new file.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{flag} {path}: this file is read-only. Name a new file.")
    above = next(folder for folder in path.resolve().parents if folder.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise InputError(f"{flag} {path}: {above} is not a folder that you may write to. Name another path.")
    return path


def _holds_a_model(folder: Path) -> bool:
    return any(folder.glob("*.safetensors")) or (folder / EXPORT_MANIFEST).exists()


def write_output(path: Path | None, parts: Iterable[bytes]) -> None:
    """With no path, to standard output. A file is replaced once it is whole, and a stream gets each part at once."""
    if path is None:
        _write(parts, sys.stdout.buffer, flushes=True)
        return
    with writing(path, "Make room, or name another path."):
        if is_stream(path):
            # Opened again by its name, a redirected stream would lose its place in the file.
            number = _descriptor(path)
            target = path if number is None else number
            with open(target, "wb", closefd=number is None) as raw, packing(path, raw) as stream:
                _write(parts, stream, flushes=stream is raw)
        else:
            with atomic(path) as temporary:
                temporary.touch(0o600 if path.exists() else 0o666)  # Private until it gets the old file's mode.
                with temporary.open("wb") as raw, packing(path, raw) as stream:
                    _write(parts, stream, flushes=False)


def _write(parts: Iterable[bytes], stream: BinaryIO, flushes: bool) -> None:
    for part in parts:
        stream.write(part)
        if flushes:
            stream.flush()


def is_stream(path: Path) -> bool:
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def _descriptor(path: Path) -> int | None:
    """The number of the open file that a name such as /dev/stdout stands for."""
    for _ in range(_MOST_LINKS):
        if path.name.isdigit() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None

"""Our own files: their versions, and writing so that a kill never leaves half a file under a good name."""

import errno
import glob
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from safetensors import SafetensorError

from spanbert_fast.io.errors import InputError, RunError, first_line
from spanbert_fast.io.text_files import open_text

TEMPORARY_PREFIX = ".partial-"
_REPLACED_PREFIX = f"{TEMPORARY_PREFIX}old-"
_DISK_PROBLEMS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.ESTALE)
# The files by which a run's folder and a token store are known, and the one in a run that looks like a corpus.
RUN_RECIPE, STORE_MANIFEST, RUN_METRICS = "resolved-recipe.toml", "token-store.json", "metrics.jsonl"
EXPORT_MANIFEST = "spanbert-fast-export.json"
DEV_SCORES = "dev-scores.json"  # In a fine-tuned model's folder.


def cache_folder() -> Path:
    return Path(os.environ.get("SPANBERT_FAST_CACHE") or user_cache_path("spanbert-fast"))


def check_version(path: Path, found: object, supported: int) -> None:
    if found != supported:
        raise InputError(
            f"{path}: its format version is {found!r}, and this spanbert-fast reads version {supported}. "
            "If a newer release wrote it, upgrade."
        )


def read_json(path: Path, hint: str) -> Any:
    if not path.is_file():
        raise InputError(f"{path}: this file is missing. {hint}")
    with open_text(path, hint=hint) as file:
        try:
            return json.load(file)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}: line {error.lineno}: damaged ({error.msg}). {hint}") from None


def read_versioned_json(path: Path, version: int, hint: str) -> dict[str, Any]:
    """Read one of our own JSON files, whose `format_version` must be `version` or an earlier one."""
    content = read_json(path, hint)
    if (found := content.get("format_version") if isinstance(content, dict) else None) not in range(1, version):
        check_version(path, found, version)
    return content


@contextmanager
def writing(path: Path, hint: str) -> Iterator[None]:
    """Report a full disk or a failing one."""
    try:
        yield
    except Exception as error:
        is_from_a_saver = isinstance(error, SafetensorError) or type(error) is Exception  # `tokenizers` raises that.
        if not (is_from_a_saver or (isinstance(error, OSError) and error.errno in _DISK_PROBLEMS)):
            raise
        raise RunError(f"{path}: cannot be written ({first_line(error)}). {hint}") from None


def write_json(path: Path, content: dict[str, Any] | list[Any]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which replaces `path` once it is safely on disk.

    What is replaced hands on its mode and its owners.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_beside(path)
    try:
        yield temporary
        for written in [*temporary.rglob("*"), temporary]:
            _sync(written)
            earlier = path / written.relative_to(temporary)
            if earlier.exists() and earlier.is_dir() == written.is_dir():
                _hand_on_permissions(earlier, written)
        # A rename cannot replace a folder, so the old one steps aside until the new one is in place.
        old = path.with_name(_REPLACED_PREFIX + path.name)
        _remove(old)
        if path.is_dir():
            path.rename(old)
        temporary.replace(path)
        _sync(path.parent)
        _remove(old)
    finally:
        _remove(temporary)


@contextmanager
def atomic_files(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder, whose files then join `folder` one by one, each of them whole."""
    temporary = _temporary_beside(folder / "files")
    temporary.mkdir(parents=True)
    try:
        yield temporary
        for written in list(temporary.iterdir()):
            with atomic(folder / written.name) as destination:
                written.rename(destination)
    finally:
        _remove(temporary)


def remove_folder(path: Path) -> None:
    """Remove a folder without ever leaving a part of it under its name."""
    _remove(path.rename(_temporary_beside(path)))


def remove_leftovers(folder: Path) -> None:
    """Remove what killed writers left in a folder. The caller must be its only writer."""
    for path in list(folder.glob(f"{TEMPORARY_PREFIX}*")):
        restore_if_set_aside(path.with_name(path.name.removeprefix(_REPLACED_PREFIX)))
        _remove(path)


def remove_leftovers_of(path: Path) -> None:
    """The same, for one file's writers."""
    path = path.resolve()
    for leftover in path.parent.glob(f"{TEMPORARY_PREFIX}{'[0-9a-f]' * 8}-{glob.escape(path.name)}"):
        _remove(leftover)


def restore_if_set_aside(path: Path) -> None:
    """A writer may have been killed after the old folder stepped aside, and before its successor came."""
    if path.exists():
        return
    old = path.with_name(_REPLACED_PREFIX + path.name)
    if old.exists():
        old.rename(path)


def _hand_on_permissions(earlier: Path, written: Path) -> None:
    status = earlier.stat()
    for owners in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):  # Only root may give a file away, and some file systems have no owners or modes.
            os.chown(written, *owners)
    with suppress(OSError):
        shutil.copymode(earlier, written)


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:8]}-{path.name}")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    """Windows cannot open a folder, and syncs only a file that is open for writing."""
    has_folder_sync = hasattr(os, "O_DIRECTORY")
    if not has_folder_sync and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if has_folder_sync else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            crc = zlib.crc32(block, crc)
    return crc

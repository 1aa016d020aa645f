"""Which stores leave the cache. A store can be decoded to its text, so it must not outlive that for long."""

import json
import os
import time
import uuid
import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import cache_folder, remove_folder

CAP_VARIABLE = "SPANBERT_FAST_CACHE_GB"
_USUAL_CAP_GB = 20
_MOST_IDLE_S = 30 * 24 * 3600


class Slot:
    """The folder of one corpus's store. The files beside it are its locks, and the list of the corpus's files."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._sources = folder, folder.with_suffix(".sources")

    def locked(self, blocking: bool = True) -> AbstractContextManager[object]:
        """A lock, not a barrier: preparing may take longer than any collective's time limit."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder.with_suffix(".lock")).acquire(blocking=blocking)

    def note_use(self, user: object, sources: Sequence[Path]) -> None:
        """With the lock held. The slot is in use for as long as the object `user` lives."""
        os.utime(self.folder)
        self._sources.write_text(json.dumps([str(path.resolve()) for path in sources]))
        reader = FileLock(self.folder.with_suffix(f".reader-{uuid.uuid4().hex[:8]}"), thread_local=False)
        reader.acquire()
        weakref.finalize(user, _release, reader, os.getpid())

    def last_use(self) -> float:
        return self.folder.stat().st_mtime

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())

    def is_orphaned(self) -> bool:
        """Whether it holds the text of a file that has gone."""
        try:
            return not all(map(os.path.exists, json.loads(self._sources.read_text())))
        except (OSError, ValueError):  # Its age then decides.
            return False

    def remove_unless_in_use(self) -> bool:
        try:
            with self.locked(blocking=False):
                for path in self.folder.parent.glob(f"{self.folder.name}.reader-*"):
                    with FileLock(path).acquire(blocking=False):  # If this is free, a killed run has left it.
                        pass
                    path.unlink(missing_ok=True)  # Windows deletes no file that is open.
                remove_folder(self.folder)
                self._sources.unlink(missing_ok=True)
        except Timeout:
            return False
        return True


def stores_folder() -> Path:
    return cache_folder() / "stores"


def evict() -> None:
    """Remove the stores whose text has gone, those long unused, and the least recently used beyond the cap.

    A run calls this once it has opened all its stores, which then count as in use.
    """
    room = _cap_in_bytes()
    slots: list[tuple[float, int, Slot]] = []
    for slot in map(Slot, stores_folder().glob("[0-9a-f]" * 16)):
        with suppress(OSError):  # Another process may remove it meanwhile, or it may be another user's.
            slots.append((slot.last_use(), slot.size(), slot))
    for last_use, size, slot in sorted(slots, key=lambda entry: entry[0], reverse=True):
        with suppress(OSError):
            goes = size > room or time.time() - last_use > _MOST_IDLE_S or slot.is_orphaned()
            if not (goes and slot.remove_unless_in_use()):
                room -= size


def _cap_in_bytes() -> float:
    cap = os.environ.get(CAP_VARIABLE) or _USUAL_CAP_GB
    try:
        return float(cap) * 1e9
    except ValueError:
        raise InputError(f"${CAP_VARIABLE} is {cap!r}, but it must be a number of gigabytes, such as 50.") from None


def _release(reader: FileLock, owner: int) -> None:
    if os.getpid() == owner:  # A forked child shares the lock, and must leave it.
        with suppress(OSError):
            Path(reader.lock_file).unlink()
        reader.release()

"""The results that a job has so far, kept beside its output so that the same command can go on.

The examples are cut into parts by their content alone, and each part is predicted by itself. So the batches are the
same however often a job is stopped, and over however many ranks. A part is named after its examples and the job's
settings, so one whose text or model has changed is never taken, and after a new file the cuts soon fall as before.
"""

import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from spanbert_fast.io.data_report import Total
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import EXPORT_MANIFEST, atomic, remove_leftovers_of, writing
from spanbert_fast.io.installation import release

FORMAT_VERSION = 2
PART_SIZE = 1 << 16
"""In characters. A part has at least so many, unless it is the last, and twice as many on average."""
_LOCK_WAIT_S = 3  # The workers of a killed job may take a moment to go.
MODEL_SETTINGS = {
    "model": "revision",
    "entities": "entity_revision",
    "relations": "relation_revision",
    "coref": "coref_revision",
}
"""Those that name a model, each with the one for its revision."""
_OF_A_MODEL = (
    "*.safetensors",
    "*.bin",
    "*.pt",
    "*.onnx*",
    "*config.json",
    "*token*",
    "vocab*",
    "merges.txt",
    EXPORT_MANIFEST,
)
_WITH_NO_BEARING = ("input", "out", "skip_unreadable", "device")


class Part(NamedTuple):
    name: str
    examples: list[tuple[str | None, Any]]
    """Each with its file."""


def parts_of(examples: Iterable[tuple[str | None, Any]], identity: str) -> Iterator[Part]:
    """The examples are dataclasses."""
    settings = hashlib.sha256(identity.encode(errors="replace"))
    digest, members, size = settings.copy(), [], 0
    for file, example in examples:
        values = [getattr(example, field.name) for field in fields(example) if field.name != "place"]
        content = repr(values).encode()
        digest.update(repr(file).encode() + content)
        members.append((file, example))
        size += len(content)
        if size >= PART_SIZE and (zlib.crc32(content) % PART_SIZE < len(content) or size >= 5 * PART_SIZE):
            yield Part(digest.hexdigest()[:32], members)
            digest, members, size = settings.copy(), [], 0
    if members:
        yield Part(digest.hexdigest()[:32], members)


def identity_of(config: Any) -> str:
    """A model in a folder is known by its files' sizes and times, which differ once it is trained again.
    One on the hub is known by its commit.

    Take this before the model is loaded, or an earlier model's results might pass for a later one's.
    """
    settings = {
        field.name: getattr(config, field.name) for field in fields(config) if field.name not in _WITH_NO_BEARING
    }
    for name in (*MODEL_SETTINGS, "tokenizer"):
        if settings.get(name) and os.path.exists(settings[name]):  # noqa: PTH110  It raises nothing.
            path = Path(settings[name])
            files = sorted({file for kind in _OF_A_MODEL for file in path.glob(kind)}) if path.is_dir() else [path]
            settings[name] = [
                (file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()
            ]
        elif settings.get(name) and name in MODEL_SETTINGS:
            from spanbert_fast.io.hub import commit_of  # A model in a folder need not wait for the hub's client.

            settings[name] = [str(settings[name]), commit_of(str(settings[name]), settings.get(MODEL_SETTINGS[name]))]
    return repr([FORMAT_VERSION, release(), settings])


class Finished(NamedTuple):
    """A part's, as plain values."""

    records: list[dict[str, Any]]
    findings: list[Total]


class ResultCache:
    """A hidden folder with a file for each finished part. Several ranks may add to it."""

    def __init__(self, out: Path) -> None:
        self._out = out.resolve()
        self.folder = self._out.with_name(f".unfinished-{self._out.name}")

    @contextmanager
    def owned(self) -> Iterator[None]:
        """For the process that writes the output. Once that is whole, the folder goes."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / "lock").acquire(timeout=_LOCK_WAIT_S)
        except Timeout:
            raise InputError(
                f"--out {self._out}: another job is writing it. Stop that one, or name a new file."
            ) from None
        is_finished = False
        try:
            with lock:
                remove_leftovers_of(self._out)
                yield
            is_finished = True
        finally:
            if is_finished or not self.has_parts():
                shutil.rmtree(self.folder, ignore_errors=True)

    def has_parts(self) -> bool:
        return any(self.folder.glob("[!.]*.json"))

    def read(self, part: Part) -> Finished | None:
        with suppress(FileNotFoundError, ValueError):
            records, findings = json.loads(self._path(part).read_bytes())
            return Finished(records, list(map(Total._make, findings)))
        return None

    def write(self, part: Part, finished: Finished) -> None:
        with writing(self.folder, "Make room, then run the same command."), atomic(self._path(part)) as temporary:
            temporary.write_text(json.dumps(finished), encoding="ascii")

    def _path(self, part: Part) -> Path:
        return self.folder / f"{part.name}.json"

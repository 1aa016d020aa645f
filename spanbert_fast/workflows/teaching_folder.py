"""The folder of a run with --unlabelled. Each stage is a run of its own inside it."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import (
    RUN_METRICS,
    RUN_RECIPE,
    atomic,
    read_json,
    read_versioned_json,
    remove_leftovers,
    write_json,
    writing,
)
from spanbert_fast.io.json_files import json_bytes
from spanbert_fast.io.recipe import read_recipe, write_recipe
from spanbert_fast.io.settings import values_of
from spanbert_fast.tasks.config import FinetuneConfig
from spanbert_fast.tasks.teaching import Record
from spanbert_fast.training.config import MAY_CHANGE
from spanbert_fast.training.run_folder import RunFolder
from spanbert_fast.training.settings import differences

FORMAT_VERSION = 1
_MANIFEST = "teaching.json"
_NO_ROOM = "Make room, then run the same command."
_IF_DAMAGED = "Restore it, or give --out a new folder."


class TeachingFolder:
    """Any rank may read; only the main one writes."""

    def __init__(self, path: Path) -> None:
        self.path, self.model, self._manifest = path, path / "model", path / _MANIFEST
        self.labels, self._stages = path / "model-labelled.jsonl", path / "stages.json"
        # Copies of the raw text, for the teacher and for pre-training. They go when the run has finished.
        self.records, self.text = path / ".copy-of-raw-text.jsonl", path / ".copy-of-raw-text.txt"

    def has_begun(self) -> bool:
        """Until some work is saved, a command may be corrected."""
        saved = (self.model, self.labels, self._stages, *self.path.glob("*/checkpoints/step-*"))
        return self._manifest.exists() and any(path.exists() for path in saved)

    def locked(self) -> AbstractContextManager[object]:
        with writing(self.path, _NO_ROOM):
            self.path.mkdir(parents=True, exist_ok=True)
            return RunFolder(self.path).locked()

    def stored_recipe(self, config: FinetuneConfig) -> dict[str, Any]:
        return read_recipe(self.path / RUN_RECIPE, type(config), None) if self.has_begun() else {}

    def refuse_other_content(self) -> None:
        if self.path.is_file():
            raise InputError(f"{self.path}: this is a file. Give --out a folder.")
        ours = (self.model, self.labels, self._stages, self.records, self.text, self.path / RUN_METRICS)
        for path in (path for path in ours if path.exists() and not self._manifest.exists()):
            raise InputError(f"{path} exists, and is not from a run with --unlabelled. Give --out a new folder.")

    def begin(self, config: FinetuneConfig, settings: dict[str, Any], records: Iterable[Record]) -> None:
        """Keep the records. A run that has begun must be given the same again, and the same `settings`."""
        remove_leftovers(self.path)
        with writing(self.path, _NO_ROOM), atomic(self.records) as for_teacher, atomic(self.text) as for_pretraining:
            unlabelled = _write_records(records, for_teacher, for_pretraining)
            fixed = {name: value for name, value in values_of(config).items() if name not in (*MAY_CHANGE, "out")}
            fixed |= settings | {"unlabelled": unlabelled}
            if not self.has_begun():
                write_recipe(self.path / RUN_RECIPE, config)
                with atomic(self._manifest) as temporary:
                    write_json(temporary, {"format_version": FORMAT_VERSION, "settings": fixed})
            elif changes := differences(
                read_versioned_json(self._manifest, FORMAT_VERSION, _IF_DAMAGED)["settings"], fixed
            ):
                raise InputError(
                    f"{self.path} holds a run with other settings: {'; '.join(changes.values())}. Restore them to "
                    "resume it, or give --out a new folder."
                )

    def read_records(self) -> Iterator[Record]:
        with self.records.open("rb") as file:
            yield from map(json.loads, file)

    def stages(self) -> list[dict[str, Any]]:
        return read_json(self._stages, _IF_DAMAGED) if self._stages.exists() else []

    def write_stages(self, stages: list[dict[str, Any]]) -> None:
        with writing(self._stages, _NO_ROOM), atomic(self._stages) as temporary:
            write_json(temporary, stages)

    def publish(self, model: Path) -> None:
        with writing(self.model, _NO_ROOM), atomic(self.model) as copy:
            shutil.copytree(model, copy)

    def remove_copies(self) -> None:
        self.records.unlink()
        self.text.unlink()


def _write_records(records: Iterable[Record], for_teacher: Path, for_pretraining: Path) -> dict[str, Any]:
    """Returns their count and digest. An id may hold a path, which is free to change."""
    digest, count, last_text = hashlib.sha256(), 0, ""
    with for_teacher.open("wb") as lines, for_pretraining.open("w", encoding="utf-8", errors="replace") as texts:
        for record in records:
            count += 1
            digest.update(json_bytes(record | {"id": ""}))
            lines.write(json_bytes(record) + b"\n")
            if record["text"] != last_text:  # A passage has several questions, and a sentence several pairs.
                last_text = record["text"]
                texts.write(last_text + "\n")
    if not count:
        raise InputError("--unlabelled has no text to learn from that is not in the dev data too. Give it other texts.")
    return {"examples": count, "digest": digest.hexdigest()[:12]}

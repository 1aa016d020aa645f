"""A run's folder: its checkpoints, its metrics and its final model. See docs/pretraining.md."""

import filecmp
import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from spanbert_fast.errors import InputError, RunError, first_line
from spanbert_fast.files import (
    RUN_METRICS,
    RUN_RECIPE,
    atomic,
    read_versioned_json,
    remove_folder,
    remove_leftovers,
    write_json,
)
from spanbert_fast.model.exchange import WEIGHTS_FILE, load_weights, save_tensors
from spanbert_fast.text_files import open_text
from spanbert_fast.training.optimizer import Optimizer

FORMAT_VERSION = 1
_KEPT_CHECKPOINTS = 2
_STATE_FILE, _OPTIMIZER_FILE = "training-state.json", "optimizer.safetensors"
_DAMAGED = "Delete this checkpoint's folder to resume from the one before it."


@dataclass(frozen=True)
class Checkpoint:
    """A model folder that also holds the optimiser's state."""

    folder: Path
    step: int
    settings: dict[str, Any]
    """What must not change when the run resumes."""

    def check_settings(self, settings: dict[str, Any]) -> None:
        changes = [
            f"{name} was {self.settings.get(name)} and is now {value}"
            for name, value in settings.items()
            if self.settings.get(name) != value
        ]
        if changes:
            raise InputError(
                f"{self.folder.parent.parent} holds a run with other settings: {'; '.join(changes)}. Restore "
                "them to resume it, or give --out a new folder."
            )

    def restore_weights(self, model: nn.Module) -> None:
        try:
            absent = load_weights(model, str(self.folder))
        except InputError:
            raise InputError(f"{self.folder}: its weights or config cannot be read. {_DAMAGED}") from None
        if absent:
            raise InputError(f"{self.folder}: its {absent[0]} head is missing. {_DAMAGED}")

    def restore_optimizer(self, optimizer: Optimizer) -> None:
        path = self.folder / _OPTIMIZER_FILE
        try:
            optimizer.load_state(load_file(path))
        except (SafetensorError, FileNotFoundError, KeyError) as error:
            raise InputError(f"{path}: damaged ({first_line(error)}). {_DAMAGED}") from None


class RunFolder:
    """Any rank may read; only the main one writes."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path}: this is a file. Give --out a folder.")
        self.path = path
        self.model, self.recipe = path / "model", path / RUN_RECIPE
        self._checkpoints, self._metrics = path / "checkpoints", path / RUN_METRICS

    def latest_checkpoint(self) -> Checkpoint | None:
        if folders := self._checkpoint_folders():
            state = read_versioned_json(folders[-1] / _STATE_FILE, FORMAT_VERSION, _DAMAGED)
            return Checkpoint(folders[-1], state["step"], state["settings"])
        if self.model.exists():
            raise InputError(
                f"{self.model} exists, with no checkpoint to resume from, and a new run would replace it. "
                "Give --out a new folder."
            )
        if self._metrics.exists() and not self.recipe.exists():
            raise InputError(
                f"{self._metrics} is not from one of our runs, and would be lost. Give --out a new folder."
            )
        return None

    @contextmanager
    def claimed(self, resumed_step: int) -> Iterator[None]:
        """Become the only writer, and drop what an earlier attempt wrote after `resumed_step`."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"{self.path}: another run is using it. Stop that run, or give --out a new folder."
            ) from None
        with lock:
            for folder in (self.path, self._checkpoints):
                remove_leftovers(folder)
            self._cut_metrics(resumed_step)
            yield

    def log(self, record: dict[str, Any]) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record, allow_nan=False) + "\n")

    def save_checkpoint(
        self, step: int, save_model: Callable[[Path], None], optimizer_state: dict[str, Tensor], state: dict[str, Any]
    ) -> None:
        with self._writing(self._checkpoints / f"step-{step:08d}") as temporary:
            save_model(temporary)
            save_tensors(optimizer_state, temporary / _OPTIMIZER_FILE)
            write_json(temporary / _STATE_FILE, {"format_version": FORMAT_VERSION, "step": step, **state})
        for old in self._checkpoint_folders()[:-_KEPT_CHECKPOINTS]:
            remove_folder(old)

    def publish(self, save_model: Callable[[Path], None]) -> None:
        """Write the final model, unless it is already that of the last checkpoint."""
        weights = self.model / WEIGHTS_FILE
        if not (weights.exists() and filecmp.cmp(weights, self._checkpoint_folders()[-1] / WEIGHTS_FILE, False)):
            with self._writing(self.model) as temporary:
                if self.model.exists():  # The run was continued: keep what its owner put beside the model.
                    shutil.copytree(self.model, temporary, dirs_exist_ok=True)
                save_model(temporary)

    @contextmanager
    def _writing(self, folder: Path) -> Iterator[Path]:
        try:
            with atomic(folder) as temporary:
                temporary.mkdir()
                yield temporary
        except (OSError, SafetensorError) as error:
            raise RunError(
                f"{folder}: cannot be written ({first_line(error)}). Earlier checkpoints are intact: make room, "
                "then run the same command to resume."
            ) from None

    def _checkpoint_folders(self) -> list[Path]:
        folders = [path for path in self._checkpoints.glob("step-*") if re.fullmatch(r"step-\d{8,}", path.name)]
        return sorted(folders, key=lambda path: int(path.name.removeprefix("step-")))

    def _cut_metrics(self, last_step: int) -> None:
        if not self._metrics.exists():
            return
        with (
            atomic(self._metrics) as temporary,
            open_text(self._metrics, errors="replace") as lines,
            temporary.open("w", encoding="utf-8") as kept,
        ):
            for line in lines:
                step = re.search(r'"step": (\d+)', line)
                if step and int(step[1]) <= last_step and line.endswith("}\n"):
                    kept.write(line)

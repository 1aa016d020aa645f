"""A run's folder: which checkpoints it keeps, its final model, and who may write to it. See docs/pretraining.md."""

import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import RUN_METRICS, RUN_RECIPE, atomic, remove_folder, remove_leftovers, writing
from spanbert_fast.io.messages import log, warn
from spanbert_fast.io.recipe import read_recipe
from spanbert_fast.model.integrity import IF_ON_PURPOSE, damage_in
from spanbert_fast.model.weight_files import WEIGHTS_FILE
from spanbert_fast.training.checkpoint import Checkpoint, DamagedCheckpoint
from spanbert_fast.training.config import TrainingConfig

_MILESTONE, FINISHED = "milestone", ".finished"
_LOCK_WAIT_S = 3  # The workers of a killed run may take a moment to go.
_AFTER_FAILURE = "Earlier checkpoints are intact: make room, then run the same command to resume."


def default_folder(*subjects: str, model: str | Path) -> Path:
    return Path("runs", short_name(model, *subjects))


def short_name(model: str | Path, *subjects: str) -> str:
    """For a folder: the subjects, and then the model's name, or for a run's model that of the run."""
    name = Path(model).absolute().parent.name if Path(model).name == "model" else Path(model).name
    return re.sub(r"[^\w.-]+", "-", "-".join([*subjects, name]))


class RunFolder:
    """Any rank may read; only the main one writes."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path}: this is a file. Give --out a folder.")
        self.path = path
        self.model, self.recipe, self.metrics = path / "model", path / RUN_RECIPE, path / RUN_METRICS
        self._checkpoints = path / "checkpoints"
        self.best = self._checkpoints / "best"
        """The best model so far, of a run that writes `model` only at its end."""
        self._seen: list[Path] = []
        self._decayed: list[Path] = []

    def refuse_if_in_use(self) -> None:
        if (self.path / ".lock").exists():
            with self.locked():
                pass

    def stored_recipe(self, config: TrainingConfig) -> dict[str, Any] | None:
        """The settings of the run that is to be resumed here, if there is one.

        A run that was killed before its first checkpoint gives way to a command that names a model or data.
        """
        is_new_run = bool(config.given().keys() & {"model", "data", "train"})
        if not self.recipe.exists() or (is_new_run and not self._checkpoint_folders()):
            return None
        return config.migrated(read_recipe(self.recipe, type(config), None))

    def latest_checkpoint(self) -> Checkpoint | None:
        """The newest whole one."""
        self._seen = self._checkpoint_folders()
        if latest := next(_whole(reversed(self._seen)), None):
            return latest
        if self._seen:
            raise InputError(
                f"{self._checkpoints}: no checkpoint here is whole. Restore one from a backup, or start again by "
                "giving --out a new folder."
            )
        if self.model.exists():
            raise InputError(
                f"{self.model} exists, with no checkpoint to resume from, and a new run would replace it. "
                "Give --out a new folder."
            )
        if self.metrics.exists() and not self.recipe.exists():
            raise InputError(f"{self.metrics} is not from one of our runs, and would be lost. Give --out a new folder.")
        return None

    def checkpoint_from(self, step: int, latest: Checkpoint) -> Checkpoint:
        """The earliest whole one from that step on. The later ones, up to `latest`, are of a decay that is given up."""
        folders = [folder for folder in self._seen if step <= _step_of(folder) < latest.step]
        found = next(_whole(folders), latest)
        self._decayed = [folder for folder in self._seen if found.step < _step_of(folder) <= latest.step]
        return found

    @contextmanager
    def claimed(self, resumed_step: int) -> Iterator[None]:
        """Become the only writer, and set aside the checkpoints after `resumed_step`."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self.locked():
            if self._checkpoint_folders() != self._seen:
                raise InputError(f"{self.path}: another run wrote to it while this one started. Start this one again.")
            for folder in (self.path, self._checkpoints):
                remove_leftovers(folder)
            if not resumed_step and self.best.exists():
                remove_folder(self.best)
            for folder in self._seen:
                if folder in self._decayed:
                    with self.reporting_failure(folder), suppress(FileNotFoundError):
                        shutil.copy(self.metrics, folder)
                    log(f"A checkpoint of the earlier decay is now {_set_aside(folder, 'decayed')}, with its metrics.")
                elif _step_of(folder) > resumed_step:
                    log(f"The damaged checkpoint is now {_set_aside(folder, 'damaged')}, and can be deleted.")
            yield

    def add_checkpoint(self, step: int, write: Callable[[Path], None], is_milestone: bool, kept: int) -> Path:
        """Once it is safely on disk, all but the newest `kept` and the milestones are removed."""
        destination = self._checkpoints / f"step-{step:08d}"
        with self._writing(destination) as temporary:
            write(temporary)
            if is_milestone:
                (temporary / _MILESTONE).touch()
        for old in self._checkpoint_folders()[:-kept]:
            if not (old / _MILESTONE).exists():
                remove_folder(old)
        return destination

    def publish(self, write: Callable[[Path], None]) -> None:
        with self._writing(self.model) as temporary:
            if self.model.exists():  # Keep what its owner put beside an earlier model.
                shutil.copytree(self.model, temporary, dirs_exist_ok=True)
            write(temporary)

    def set_best(self, write: Callable[[Path], None]) -> None:
        with self._writing(self.best) as temporary:
            write(temporary)

    def is_finished(self, steps: int) -> bool:
        mark = self.path / FINISHED
        return self.model.exists() and mark.exists() and mark.read_bytes() == b"%d" % steps

    def check_model(self, model: Path, is_only_copy: bool) -> None:
        if damage := damage_in(model, ["config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS_FILE]):
            hint = (
                "Restore it from a copy, or train again with a new --out."
                if is_only_copy
                else f"Delete {model}, and the same command writes the model again from the checkpoints."
            )
            raise InputError(f"{damage}. {hint} {IF_ON_PURPOSE}")

    def mark_finished(self, steps: int, done: int) -> None:
        """It may have `done` fewer `steps` than it had planned."""
        with self.reporting_failure(self.path / FINISHED):
            (self._checkpoints / f"step-{done:08d}" / _MILESTONE).touch()  # In case the run is given more steps.
            (self.path / FINISHED).write_bytes(b"%d" % steps)

    def reporting_failure(self, path: Path) -> AbstractContextManager[None]:
        return writing(path, _AFTER_FAILURE)

    @contextmanager
    def _writing(self, folder: Path) -> Iterator[Path]:
        with self.reporting_failure(folder), atomic(folder) as temporary:
            temporary.mkdir()
            yield temporary

    def locked(self) -> AbstractContextManager[object]:
        try:
            return FileLock(self.path / ".lock").acquire(timeout=_LOCK_WAIT_S)
        except Timeout:
            raise InputError(
                f"{self.path}: another run is using it. Stop that run, or give --out a new folder."
            ) from None

    def _checkpoint_folders(self) -> list[Path]:
        folders = [path for path in self._checkpoints.glob("step-*") if re.fullmatch(r"step-\d{8,}", path.name)]
        return sorted(folders, key=_step_of)


def _whole(folders: Iterable[Path]) -> Iterator[Checkpoint]:
    for folder in folders:
        try:
            yield Checkpoint.open(folder)
        except DamagedCheckpoint as damage:
            warn(f"{folder} is damaged, and is passed over: {damage}.")


def _set_aside(folder: Path, reason: str) -> Path:
    return folder.rename(folder.with_name(f"{reason}-{folder.name}-{uuid.uuid4().hex[:4]}"))


def _step_of(folder: Path) -> int:
    return int(folder.name.removeprefix("step-"))

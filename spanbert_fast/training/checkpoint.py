"""One checkpoint on disk: a model folder, the optimiser's state, and a manifest with checksums."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from safetensors.torch import load_file
from torch import Tensor

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import check_version, checksum, read_json, write_json
from spanbert_fast.model.exchange import save_tensors
from spanbert_fast.model.weight_files import WEIGHTS_FILE
from spanbert_fast.training.migration import from_version_1, with_later_settings
from spanbert_fast.training.settings import differences, name_of

FORMAT_VERSION = 2
_STATE_FILE, _OPTIMIZER_FILE = "training-state.json", "optimizer.safetensors"

# Writes a model folder from a state dict.
SaveModel = Callable[[Mapping[str, Tensor], Path], None]


class DamagedCheckpoint(Exception):
    pass


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    step: int
    settings: dict[str, Any]
    """What must not change when the run resumes. `training.settings` has the rules for both."""
    free_settings: dict[str, Any]
    """What may."""
    starting_score: dict[str, Any] | None
    """If the model that the run started from was scored: the `value`, what it was `scored_on`, any `metrics`."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Reads every file, to check it."""
        try:
            state = read_json(folder / _STATE_FILE, "")
        except InputError:
            raise DamagedCheckpoint(f"{_STATE_FILE} is missing or cannot be read") from None
        match state:
            case {"format_version": 1, "settings": dict()}:
                state = from_version_1(state)
            case {"format_version": int(version)} if version != 1:
                check_version(folder / _STATE_FILE, version, FORMAT_VERSION)
        match state:
            case {"step": int(step), "settings": dict(settings), "crc32": dict(checksums)}:
                if step == int(folder.name.partition("-")[2]) and checksums.keys() >= {WEIGHTS_FILE, _OPTIMIZER_FILE}:
                    for name, expected in checksums.items():
                        _check(folder / name, expected)
                    settings = with_later_settings(settings)
                    return cls(folder, step, settings, state.get("free_settings", {}), state.get("starting_score"))
        raise DamagedCheckpoint(f"{_STATE_FILE} does not describe it")

    def check_settings(self, settings: dict[str, Any]) -> None:
        if changes := differences(self.settings, settings):
            raise InputError(
                f"{self.folder.parent.parent} holds a run with other settings: {'; '.join(changes.values())}. Restore "
                f"them to resume it, or give --out a new folder. --model {self.folder} starts from what it has learned."
            )
        if missing := [name_of(key) for key in settings if key not in self.settings]:
            raise InputError(
                f"{self.folder / _STATE_FILE}: it does not record {', '.join(missing)}, so it is damaged or is of "
                "another kind of run. Delete this checkpoint to resume from the one before, or give --out a new folder."
            )

    def optimizer_state(self) -> dict[str, Tensor]:
        return load_file(self.folder / _OPTIMIZER_FILE)


def write_checkpoint(
    folder: Path,
    save_model: SaveModel,
    weights: Mapping[str, Tensor],
    optimizer_state: Mapping[str, Tensor],
    state: dict[str, Any],
) -> None:
    save_model(weights, folder)
    save_tensors(optimizer_state, folder / _OPTIMIZER_FILE)
    checksums = {path.name: checksum(path) for path in sorted(folder.iterdir()) if path.is_file()}
    write_json(folder / _STATE_FILE, {"format_version": FORMAT_VERSION, **state, "crc32": checksums})


def _check(path: Path, expected: int) -> None:
    try:
        if checksum(path) != expected:
            raise DamagedCheckpoint(f"{path.name} has changed since it was written")
    except PermissionError:
        raise
    except OSError as error:
        raise DamagedCheckpoint(f"{path.name} cannot be read ({error.strerror})") from None

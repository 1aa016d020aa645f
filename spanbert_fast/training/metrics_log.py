"""Where a run's metrics go: metrics.jsonl, and TensorBoard if it is asked for."""

import json
import os
import re
from collections import deque
from collections.abc import Iterator
from statistics import fmean
from typing import Any, Self

from spanbert_fast.io.errors import import_extra
from spanbert_fast.training.run_folder import RunFolder

_LOSSES_TO_JUDGE_BY, _SHARE_OF_THE_FIRST_LOSS = 10, 0.003


def tensorboard_writer() -> Any:
    import_extra("tensorboard", "--tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter


class MetricsLog:
    """Only the main rank has one."""

    def __init__(self, folder: RunFolder, resumed_step: int, uses_tensorboard: bool) -> None:
        """Drops what an earlier attempt logged after `resumed_step`, so that each step stands once."""
        self._folder, self._path = folder, folder.metrics
        self.last_validated = 0
        self.last_scores: dict[str, Any] = {}
        """The newest value of each loss and each validation metric."""
        self._first_loss: float | None = None
        self._recent_losses: deque[float] = deque(maxlen=_LOSSES_TO_JUDGE_BY)
        self._cut(resumed_step)
        self._board = None
        if uses_tensorboard:
            self._board = tensorboard_writer()(folder.path / "tensorboard", purge_step=resumed_step + 1, flush_secs=10)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._board:
            self._board.close()

    def log(self, record: dict[str, Any]) -> None:
        self._note(record)
        with self._folder.reporting_failure(self._path):
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(record, allow_nan=False) + "\n")
            for name, value in _scalars(record) if self._board else ():
                self._board.add_scalar(name, value, record["step"])  # type: ignore[union-attr]

    def sync(self) -> None:
        """Before a checkpoint, so that the lines up to it survive the machine."""
        with self._folder.reporting_failure(self._path), self._path.open("ab") as file:
            os.fsync(file.fileno())
            if self._board:
                self._board.flush()

    def has_converged(self) -> bool:
        """Whether so little is left of the first loss that there is nothing more to learn."""
        losses = self._recent_losses
        return len(losses) == losses.maxlen and fmean(losses) < _SHARE_OF_THE_FIRST_LOSS * (self._first_loss or 0)

    def _note(self, record: dict[str, Any]) -> None:
        if isinstance(loss := record.get("loss"), float):
            self._first_loss = self._first_loss or loss
            self._recent_losses.append(loss)
        if any(key.startswith("val_") for key in record):
            self.last_validated = record["step"]
        self.last_scores |= {
            key: record[key] for key in record if re.fullmatch("step|unigram_entropy|val_.*|.*loss", key)
        }

    def _cut(self, last_step: int) -> None:
        """In place, since the disk may be full."""
        if not self._path.exists():
            return
        end = 0
        with self._path.open("rb+") as file:
            for line in iter(file.readline, b""):
                try:
                    record = json.loads(line)
                    if record["step"] > last_step or not line.endswith(b"\n"):
                        break
                except (ValueError, KeyError, TypeError):  # It stays only if a good line follows.
                    continue
                end = file.tell()
                self._note(record)
            if end < file.seek(0, os.SEEK_END):
                file.truncate(end)


def _scalars(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _scalars(value, f"{prefix}{key}/")
        elif isinstance(value, int | float) and key != "step":
            section = prefix or ("val/" if key.startswith("val_") else "train/")
            yield section + key.removeprefix("val_"), value

"""The paper's search over rates and batch sizes: one fine-tuning run for each pair, and the best on dev."""

import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spanbert_fast.console import is_main_process, say
from spanbert_fast.errors import Diverged, InputError, RunError, RunStopped
from spanbert_fast.files import RUN_RECIPE, atomic, writing
from spanbert_fast.model.card import CARD, has_edited_card
from spanbert_fast.tasks.config import FinetuneConfig
from spanbert_fast.tasks.finetune import dev_scores, finetune, run_folder
from spanbert_fast.tasks.task import Task
from spanbert_fast.training.run_folder import FINISHED

_MARK = ".search"


@dataclass(frozen=True)
class Trial:
    lr: float
    batch_size: int
    folder: Path
    scores: dict[str, Any] | None
    """None if it diverged."""


def search(
    kind: type[Task[Any, Any]], config: FinetuneConfig, lrs: Sequence[float], batch_sizes: Sequence[int]
) -> tuple[list[Trial], Trial, Path]:
    """Returns every trial, the best, and the copy of its model. Each run resumes, so the search does."""
    folder, started, trials = run_folder(kind, config, "search"), time.monotonic(), []
    if (folder / RUN_RECIPE).exists() or ((folder / "model").exists() and not (folder / _MARK).exists()):
        raise InputError(f"{folder} holds a run or a model that a search would replace. Give --out a new folder.")
    # Finished trials of earlier searches come first: they refuse other data or settings, and stay in the running.
    earlier = (
        re.fullmatch(r"lr-([\d.e+-]+)-batch-(\d+)", path.parent.name) for path in sorted(folder.glob(f"*/{FINISHED}"))
    )
    pairs = [(float(name[1]), int(name[2])) for name in earlier if name] + [(lr, n) for n in batch_sizes for lr in lrs]
    grid = {
        (lr, size): replace(config, lr=lr, batch_size=size, out=folder / f"lr-{lr!r}-batch-{size}", keep_checkpoints=1)
        for lr, size in pairs
    }
    for number, ((lr, size), own) in enumerate(grid.items(), start=1):
        say(f"\nTrial {number} of {len(grid)}: lr {lr:g}, batch {size}")
        if config.stop_after_minutes:  # The limit is the whole search's.
            own = replace(
                own, stop_after_minutes=max(1e-6, config.stop_after_minutes - (time.monotonic() - started) / 60)
            )
        try:
            scores = dev_scores(finetune(kind, own))
        except Diverged as error:
            say(f"warning: this trial is left out: {str(error).partition('. ')[0]}.")
            scores = None
        except InputError as error:  # A search has these two settings as lists.
            raise InputError(re.sub(r"(--lr|--batch-size)\b", r"\1s", str(error))) from None
        except RunStopped as stop:
            raise RunStopped(f"Trial {number} of {len(grid)}: {stop}") from None
        trials.append(Trial(lr, size, Path(str(own.out)), scores))
    trials.sort(key=lambda trial: (trial.batch_size, trial.lr))
    if not (scored := [(trial.scores[kind.BEST_BY], trial) for trial in trials if trial.scores]):
        raise RunError("every trial diverged. Give lower --lrs.")
    best = max(scored, key=lambda pair: pair[0])[1]
    if is_main_process():
        _copy_model(best.folder / "model", folder / "model")
    return trials, best, folder / "model"


def _copy_model(source: Path, model: Path) -> None:
    """What its owner put beside an earlier model stays, and so does a card that they edited."""
    kept = [CARD] * has_edited_card(model)
    with writing(model, "Make room, then run the same command."), atomic(model) as copy:
        model.with_name(_MARK).touch()
        if model.exists():
            shutil.copytree(model, copy)
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns(*kept), dirs_exist_ok=True)
    if kept:
        say(f"{model / CARD} was edited, and is left as it is. The best trial's own card is {source / CARD}.")

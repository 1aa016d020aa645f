"""A search over learning rates and batch sizes: a fine-tuning run for each pair, and the best on dev."""

import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import Diverged, InputError, RunError, RunStopped
from spanbert_fast.io.files import RUN_RECIPE, atomic, writing
from spanbert_fast.io.hub import commit_of
from spanbert_fast.io.messages import is_main_process, log, suppressed, warn
from spanbert_fast.io.recipe import read_recipe
from spanbert_fast.model.card import CARD, has_edited_card
from spanbert_fast.tasks.config import FinetuneConfig, Grid
from spanbert_fast.tasks.finetune import dev_scores, plan_of, run_finetuning, run_folder
from spanbert_fast.tasks.task import Task
from spanbert_fast.training.config import with_recipe
from spanbert_fast.training.feed import micro_batch_size
from spanbert_fast.training.run_folder import FINISHED
from spanbert_fast.workflows.tasks import task_named

_MARK = ".search"
_FACTORS, _MOST_EXTENSIONS = (0.25, 0.5, 1, 2, 4), 3
_HELD_SHARE = 0.1


@dataclass(frozen=True)
class Trial:
    lr: float
    batch_size: int
    folder: Path
    scores: dict[str, Any] | None
    """On dev. None if it diverged."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"folder": str(self.folder)}


@dataclass(frozen=True)
class SearchResult:
    model: Path
    """The copy of the best trial's model."""
    best: Trial
    trials: list[Trial]

    def to_dict(self) -> dict[str, Any]:
        trials = [trial.to_dict() for trial in self.trials]
        return {"model": str(self.model), "best": self.best.to_dict(), "trials": trials}


def search(task: str, /, **settings: Any) -> SearchResult:
    """Fine-tune at each of `lrs` and `batch_sizes`, and keep the model that is best on dev. The same call resumes.

    The other settings are those of `finetune`.
    """
    chosen = task_named(task)
    grid = Grid(**{name: settings.pop(name) for name in ("lrs", "batch_sizes") if name in settings})
    for name in ("lr", "batch_size"):
        if name in settings:
            raise InputError(f"search {task}: {name!r} is what it searches for. Give the values to try as '{name}s'.")
    return run_search(chosen, with_recipe(chosen.finetune_config, settings, f"search {task}"), grid)


def run_search(task: Task, config: FinetuneConfig, grid: Grid) -> SearchResult:
    kind, config = task.training_for(config)
    folder, started = run_folder(task, config, "search"), time.monotonic()
    if (folder / RUN_RECIPE).exists() or ((folder / "model").exists() and not (folder / _MARK).exists()):
        raise InputError(f"{folder} holds a run or a model that a search would replace. Give --out a new folder.")
    config, best_by = alike_in_all_runs(config, folder), kind.BEST_BY
    extensions = 0 if grid.lrs else _MOST_EXTENSIONS
    if not (grid.lrs and grid.batch_sizes):
        usual = with_defaults(task, config)
        lrs = grid.lrs or [_scaled(usual.lr, factor) for factor in _FACTORS]
        grid = Grid(lrs=lrs, batch_sizes=grid.batch_sizes or [usual.batch_size])
    # Finished trials of earlier searches come first: they refuse other data or settings, and stay in the running.
    pairs = list(dict.fromkeys([*_finished_in(folder), *grid.pairs()]))
    for _, size in pairs:
        micro_batch_size(replace(config, batch_size=size), _ranks(), 1, "--batch-sizes")
    trials: list[Trial] = []
    while len(trials) < len(pairs):
        name = f"Trial {len(trials) + 1} of {len(pairs)}"
        trials.append(_trial(task, in_time_left(config, started), folder, *pairs[len(trials)], name))
        if len(trials) == len(pairs) and (further := _past_the_edge(trials, best_by, grid, extensions)):
            pairs.append(further)
    trials.sort(key=lambda trial: (trial.batch_size, trial.lr))
    if not (best := _best_of(trials, best_by)):
        raise RunError("every trial diverged. Give lower --lrs.")
    if is_main_process():
        _copy_model(best.folder / "model", folder / "model")
    return SearchResult(folder / "model", best, trials)


def in_time_left(config: FinetuneConfig, started: float) -> FinetuneConfig:
    """For one of several runs, whose time limit is for them all. `started` is a `time.monotonic()`."""
    if not config.stop_after_minutes:
        return config
    return replace(config, stop_after_minutes=max(1e-6, config.stop_after_minutes - (time.monotonic() - started) / 60))


def alike_in_all_runs(config: FinetuneConfig, folder: Path) -> FinetuneConfig:
    """Runs that are to be ranked need held-out examples, however few, and one commit of a model on the hub."""
    if config.unlabelled:
        raise InputError("--unlabelled is for `finetune`. Leave it out here.")
    recipes = (read_recipe(path, type(config), None) for path in sorted(folder.glob(f"**/{RUN_RECIPE}")))
    earlier = next((recipe.get("revision") for recipe in recipes if recipe.get("model") == str(config.model)), None)
    revision = (None if config.revision else earlier) or commit_of(str(config.model), config.revision)
    share = config.dev_share or (None if config.dev else _HELD_SHARE)
    return replace(config, dev_share=share, revision=revision or config.revision)


def with_defaults(task: Task, config: FinetuneConfig) -> Any:
    """As `finetune` would resolve it."""
    with suppressed():
        return plan_of(*task.training_for(config), DataReport(), None, _ranks()).config


def _ranks() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def _scaled(lr: float, factor: float) -> float:
    return float(f"{lr * factor:.3g}")


def _trial(task: Task, config: FinetuneConfig, folder: Path, lr: float, size: int, name: str) -> Trial:
    log(f"\n{name}: lr {lr:g}, batch {size}")
    out = folder / f"lr-{lr!r}-batch-{size}"
    try:
        scores = dev_scores(run_finetuning(task, replace(config, lr=lr, batch_size=size, out=out, keep_checkpoints=1)))
    except Diverged as error:
        warn(f"this trial is left out: {error.cause}.")
        scores = None
    except RunStopped as stop:
        raise RunStopped(f"{name}: {stop}") from None
    return Trial(lr, size, out, scores)


def _best_of(trials: Sequence[Trial], metric: str) -> Trial | None:
    return max((trial for trial in trials if trial.scores), key=lambda t: (t.scores or {})[metric], default=None)


def _past_the_edge(trials: Sequence[Trial], metric: str, grid: Grid, extensions: int) -> tuple[float, int] | None:
    """The next to try, if the highest or the lowest rate beats all others. The `grid` grows by at most so many."""
    if not (extensions and grid.lrs and (best := _best_of(trials, metric))):
        return None
    others = [trial for trial in trials if trial.lr != best.lr]
    rival = _best_of(others, metric)
    if rival and (rival.scores or {})[metric] == (best.scores or {})[metric]:
        return None
    if all(trial.lr < best.lr for trial in others) and best.lr < 0.9 * max(grid.lrs) * 2**extensions:
        return _scaled(best.lr, 2), best.batch_size
    if all(trial.lr > best.lr for trial in others) and best.lr > 1.1 * min(grid.lrs) / 2**extensions:
        return _scaled(best.lr, 0.5), best.batch_size
    return None


def _finished_in(folder: Path) -> Iterator[tuple[float, int]]:
    for mark in sorted(folder.glob(f"*/{FINISHED}")):
        if name := re.fullmatch(r"lr-([\d.e+-]+)-batch-(\d+)", mark.parent.name):
            yield float(name[1]), int(name[2])


def _copy_model(source: Path, model: Path) -> None:
    """What its owner put beside an earlier model stays, and so does a card that they edited."""
    kept = [CARD] if has_edited_card(model) else []
    with writing(model, "Make room, then run the same command."), atomic(model) as copy:
        model.with_name(_MARK).touch()
        if model.exists():
            shutil.copytree(model, copy)
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns(*kept), dirs_exist_ok=True)
    if kept:
        log(f"{model / CARD} was edited, and is left as it is. The best trial's own card is {source / CARD}.")

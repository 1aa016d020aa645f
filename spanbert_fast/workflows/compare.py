"""Which of several models fine-tunes best: each gets the same search and the same seeds."""

import re
import statistics
import time
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from spanbert_fast.io.errors import Diverged, InputError, RunError, RunStopped
from spanbert_fast.io.files import RUN_RECIPE
from spanbert_fast.io.messages import log
from spanbert_fast.io.recipe import read_recipe
from spanbert_fast.model.opening import load_model
from spanbert_fast.model.weight_files import weights_checksum
from spanbert_fast.tasks.config import Comparison, FinetuneConfig, Grid
from spanbert_fast.tasks.finetune import dev_scores, run_finetuning, run_folder
from spanbert_fast.tasks.task import Task
from spanbert_fast.training.config import with_recipe
from spanbert_fast.training.run_folder import short_name
from spanbert_fast.workflows.search import alike_in_all_runs, in_time_left, run_search, with_defaults
from spanbert_fast.workflows.tasks import task_named

CONFIDENCE = 0.95


def compare(task: str, /, **settings: Any) -> list[dict[str, Any]]:
    """Fine-tune each of `models` with `seeds` seeds, and say whether it differs from the first. The same call resumes.

    With `lrs` or `batch_sizes`, each model first gets the best of those, chosen on a share of `train`. The other
    settings are those of `finetune`. The result has a dict for each model, in order.
    """
    chosen = task_named(task)
    if "model" in settings:
        raise InputError(f"compare {task}: give the models to compare as a list, named 'models'.")
    of_comparison = {field.name: settings.pop(field.name) for field in fields(Comparison) if field.name in settings}
    return run_comparison(
        chosen, with_recipe(chosen.finetune_config, settings, f"compare {task}"), Comparison(**of_comparison)
    )


def run_comparison(task: Task, config: FinetuneConfig, comparison: Comparison) -> list[dict[str, Any]]:
    kind, config = task.training_for(config)
    started, models = time.monotonic(), comparison.models
    if not models or config.train is None:
        raise InputError("name the models to compare with --models, and the training data with --train.")
    for model in models:  # A mistake in the last should not wait for the others' runs.
        _check_model(task, replace(config, model=model))
    folder = run_folder(task, replace(config, model=models[0]), "compare")
    metric = kind.BEST_BY
    are_paired = not config.dev or config.max_examples is not None  # Then a seed also draws the examples.
    results: list[dict[str, Any]] = []
    for model in models:
        out = folder / _folder_name(model)
        of_model = alike_in_all_runs(replace(config, model=model, out=out, keep_checkpoints=1), out)
        if grid := _grid(task, of_model, comparison):
            log(f"\nSearching for the best settings of {model}")
            of_model = _with_best_settings(task, of_model, grid, metric, started)
        runs = [
            _run(task, replace(of_model, seed=of_model.seed + number), started) for number in range(comparison.seeds)
        ]
        scores = [dev_scores(run)[metric] for run in runs]
        used = read_recipe(runs[0].with_name(RUN_RECIPE), type(config), None)
        results.append({
            "model": str(model), "metric": metric, **summary(scores),
            **against(scores, results[0]["scores"] if results else [], are_paired),
            "lr": used["lr"], "batch_size": used["batch_size"], "folders": list(map(str, runs)),
        })  # fmt: skip
    return results


def _check_model(task: Task, config: FinetuneConfig) -> None:
    try:
        run_folder(task, config)
        load_model(str(config.model), config.tokenizer, training_dropout=config.dropout)
    except InputError as error:
        raise InputError(str(error).replace("--model ", "--models ")) from None


def _grid(task: Task, config: FinetuneConfig, comparison: Comparison) -> Grid | None:
    if not comparison.lrs and not comparison.batch_sizes:
        return None
    usual = with_defaults(task, config)
    return Grid(lrs=comparison.lrs or [usual.lr], batch_sizes=comparison.batch_sizes or [usual.batch_size])


def _folder_name(model: str | Path) -> str:
    """It does not depend on the other models, so that a later comparison can add to them or reorder them.

    It does on the weights, which change when the run that made them is given more steps.
    """
    identity = f"{Path(model).resolve() if Path(model).exists() else model} {weights_checksum(str(model))}"
    return f"{short_name(model)}-{zlib.crc32(identity.encode(errors='replace')):08x}"


def _inside(config: FinetuneConfig, *parts: object) -> Path:
    """A run may resume with other epochs or validations, but would then not score as one that began with them."""
    name = "-".join(map(str, [*parts, "epochs", config.epochs and float(config.epochs), "val", config.val_every]))
    return Path(str(config.out), re.sub(r"-\w+-None", "", name))


def _with_best_settings(task: Task, config: FinetuneConfig, grid: Grid, metric: str, started: float) -> FinetuneConfig:
    """They are chosen without --dev, whose score would otherwise flatter."""
    search = replace(in_time_left(config, started), dev=None, out=_inside(config, "search"))
    # The folder may also hold the trials of an earlier, wider search, which the other models have not had.
    scored = [
        (trial.scores[metric], trial)
        for trial in run_search(task, search, grid).trials
        if trial.scores and (trial.lr, trial.batch_size) in grid.pairs()
    ]
    if not scored:
        raise RunError(f"{config.model}: every trial diverged. Give lower --lrs.")
    _, best = max(scored, key=lambda pair: pair[0])
    return replace(config, lr=best.lr, batch_size=best.batch_size)


def _run(task: Task, config: FinetuneConfig, started: float) -> Path:
    subject = f"{config.model}, seed {config.seed}"
    log(f"\nFine-tuning {subject}")
    out = _inside(config, "seed", config.seed, "lr", config.lr, "batch", config.batch_size)
    try:
        return run_finetuning(task, replace(in_time_left(config, started), out=out))
    except Diverged as error:
        raise RunError(f"{subject}: {error.cause}. Compare at a lower --lr, or lower --lrs.") from None
    except RunStopped as stop:
        raise RunStopped(f"{subject}: {stop}") from None


def summary(scores: Sequence[float]) -> dict[str, Any]:
    std = statistics.stdev(scores) if len(scores) > 1 else None
    return {"mean": statistics.fmean(scores), "std": std, "scores": list(scores)}


def against(scores: Sequence[float], baseline: Sequence[float], are_paired: bool = False) -> dict[str, Any]:
    """The difference of the means, and the half-width of its interval. What cannot be known is None.

    The interval is Welch's, or for paired scores that of their differences.
    """
    difference = statistics.fmean(scores) - statistics.fmean(baseline) if baseline else None
    if difference is None or min(len(scores), len(baseline)) < 2:
        return {"difference": difference, "margin": None, "beyond_noise": None}
    with warnings.catch_warnings(action="ignore"):  # Of scores that do not vary.
        test = stats.ttest_rel(scores, baseline) if are_paired else stats.ttest_ind(scores, baseline, equal_var=False)
        interval = test.confidence_interval(CONFIDENCE)
    margin = float(np.nan_to_num(interval.high - interval.low)) / 2
    return {"difference": difference, "margin": margin, "beyond_noise": abs(difference) > margin}

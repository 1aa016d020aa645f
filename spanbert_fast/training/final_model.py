"""Which of a run's models becomes `model/`: the best in validation, or else the last."""

import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from spanbert_fast.io.files import DEV_SCORES, read_json, write_json
from spanbert_fast.io.messages import log
from spanbert_fast.io.recipe import recipe_text
from spanbert_fast.model.card import write_card
from spanbert_fast.model.sizes import is_size
from spanbert_fast.training.job import Job
from spanbert_fast.training.run_folder import RunFolder
from spanbert_fast.training.settings import in_words

_DATA = ("train", "dev", "unlabelled", "data", "val_data")
_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_IF_UNREADABLE = "Delete it; the next model to be scored then counts as the best."
_START_KEPT = "No step of pre-training with spanbert-fast improved on the starting model, so these are its weights."


class FinalModel:
    """The best score so far is kept with its model, so that the two cannot part, whenever the run is killed."""

    def __init__(self, job: Job, folder: RunFolder) -> None:
        self._job, self._folder = job, folder
        self._best = folder.best if job.publishes_at_end else folder.model

    def check_best(self) -> None:
        """Before a run resumes, since an earlier model may stay the best."""
        if self._job.best_by and self._best.exists():
            self._folder.check_model(self._best, is_only_copy=not self._job.publishes_at_end)

    def rescore_best(self, is_main: bool) -> None:
        """If it was chosen on other text. Every rank must call this."""
        job, path = self._job, self._best / DEV_SCORES
        if job.validate_saved and path.exists() and not self._scores_in(self._best):
            step = read_json(path, _IF_UNREADABLE)["step"]
            if (metrics := job.validate_saved(self._best)) and is_main:
                copy = partial(shutil.copytree, self._best, dirs_exist_ok=True)
                self._hold_back(copy, {"step": step, **metrics})

    def offer_start(self, metrics: dict[str, Any]) -> None:
        job = self._job
        if job.best_by and job.save_start and metrics[job.best_by] is not None:
            self._hold_back(job.save_start, {"step": 0, **metrics})
        elif job.best_by and not job.publishes_at_end:
            self._hold_back(
                lambda folder: job.save_model(job.network.state_dict(), folder, metrics), {"step": 0, **metrics}
            )

    def offer(self, starting_score: float | None, scores: dict[str, Any]) -> None:
        """Keep the network as it is now, if its `scores` are the best so far."""
        job, metric = self._job, self._job.best_by
        assert metric
        best = self._scores_in(self._best) or {}
        if job.baseline.can_choose and not self._wins(scores[metric], best.get(metric)):
            return
        if job.publishes_at_end:
            self._hold_back(partial(job.save_unscored, job.network.state_dict()), scores)
            return
        starting = {} if starting_score is None else {f"starting_{metric}": starting_score}
        start = self._scores_in(self._folder.best)
        if start and job.baseline.start_wins(start[metric], scores[metric]):
            self._publish(start | starting, self._folder.best)
            log(f"           below the starting model's {start[metric]:.4g}, so that is kept in {self._best}")
        else:
            self._publish(scores | starting)
            log(f"           {'the best so far, and ' if job.baseline.can_choose else ''}kept in {self._best}")

    def finish(self, last_logged: dict[str, Any]) -> dict[str, Any]:
        """Returns the final model's validation scores, and its step."""
        best = self._scores_in(self._best) if self._job.best_by else None
        if self._job.publishes_at_end and best and best["step"] != last_logged["step"]:
            self._publish_held_back(best)
        elif self._job.publishes_at_end or not self._job.best_by:
            self._publish(last_logged)
        last = {name.removeprefix("val_"): value for name, value in last_logged.items() if name.startswith("val_")}
        return best or last

    def _wins(self, score: float | None, best: float | None) -> bool:
        if score is None or best is None:
            return best is None and score is not None
        if score == best:
            return self._job.later_wins_ties
        return score < best if self._job.baseline.is_loss else score > best

    def _scores_in(self, model: Path) -> dict[str, Any] | None:
        """None if they were taken on other text than the run is scored on now."""
        path = model / DEV_SCORES
        if not path.exists():
            return None
        scores = read_json(path, _IF_UNREADABLE)
        return scores if scores.pop("scored_on", None) == self._job.baseline.scored_on else None

    def _hold_back(self, save: Callable[[Path], object], scores: dict[str, Any]) -> None:
        def write(folder: Path) -> None:
            save(folder)
            write_json(folder / DEV_SCORES, scores | {"scored_on": self._job.baseline.scored_on})

        self._folder.set_best(write)

    def _publish(self, scores: dict[str, Any], start: Path | None = None) -> None:
        """The network as it is now, or else the `start` that was held back."""
        job = self._job
        scores = scores | job.baseline.notes(scores)

        def write(folder: Path) -> None:
            if start:
                shutil.copytree(start, folder, dirs_exist_ok=True)
            else:
                job.save_model(job.network.state_dict(), folder, scores)
            measured = {name: value for name, value in scores.items() if name not in job.constants}
            write_card(folder, *job.card, _recipe_without_paths(job), measured, job.card_code)
            if job.best_by and not job.publishes_at_end:
                write_json(folder / DEV_SCORES, scores)

        self._folder.publish(write)

    def _publish_held_back(self, best: dict[str, Any]) -> None:
        job, step = self._job, best["step"]
        scores = {"step": step} | {f"val_{name}": value for name, value in best.items() if name != "step"}
        scores |= job.baseline.notes(scores)
        card, code = (job.card, job.card_code) if step else ((_START_KEPT, "feature-extraction", "AutoModel"), "")

        def write(folder: Path) -> None:
            shutil.copytree(self._best, folder, ignore=shutil.ignore_patterns(DEV_SCORES), dirs_exist_ok=True)
            write_card(folder, *card, _recipe_without_paths(job), scores, code)

        self._folder.publish(write)
        if step:
            log(f"The model of step {step:,} was the best in validation, and is the final one.")


def _recipe_without_paths(job: Job) -> str:
    """A card is published, and a path may name a person or a client. Counts and digests stand for the data."""
    config = job.config
    local = [name for name in ("model", "tokenizer") if _is_local(getattr(config, name, None), job.settings.get(name))]
    described = [name for name in (*_DATA, "tokenizer", "model_checksum") if job.settings.get(name)]
    comments = "".join(f"# {name}: {in_words(job.settings[name])}\n" for name in described)
    return comments + recipe_text(config, left_out=(*_DATA, *local))


def _is_local(name: object, recorded: object) -> bool:
    """The folder may have gone since the run began, but a checkpoint records its whole path."""
    return (
        name is not None
        and not is_size(name)
        and (Path(str(name)).exists() or Path(str(recorded)).is_absolute() or not _HUB_NAME.fullmatch(str(name)))
    )

"""What a run's best score is worth, beside its starting model's and beside chance."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from spanbert_fast.io.messages import aligned, log, warn

_CASES_TO_CHOOSE_BY = 100


@dataclass(frozen=True, kw_only=True)
class Baseline:
    metric: str
    """The validation metric by which a run is judged."""
    scored_on: dict[str, Any] | None = None
    """Identifies what is scored, where that may change on resuming. A checkpoint stores it."""
    is_loss: bool = False
    """Whether lower is better."""
    scores_start: bool
    """Whether the starting model is scored too."""
    shown: tuple[str, ...] = ()
    """The metrics that a finished run shows beside the starting model's."""
    chance: float | None = None
    """What guessing scores."""
    cases: int | None = None
    """For a score in percent: how many independent cases it rests on."""
    is_training_data: bool = False

    @property
    def can_choose(self) -> bool:
        """On few cases, the best of several scores is mostly the luckiest."""
        return self.cases is None or (self.cases >= _CASES_TO_CHOOSE_BY and not self.is_training_data)

    def interval(self, score: float) -> tuple[float, float]:
        """Wilson's, at 95%. That is the one for an accuracy, and a rough one for F1 or a correlation."""
        assert self.cases
        share, weight = abs(score) / 100, 1.96**2 / self.cases
        centre = math.copysign(share + weight / 2, score)
        margin = math.sqrt(weight * max(0, share * (1 - share)) + weight**2 / 4)
        return round(100 * (centre - margin) / (1 + weight), 1), round(100 * (centre + margin) / (1 + weight), 1)

    def notes(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        """What a reader of the scores must know."""
        if self.is_training_data:
            return {"training_scores": True}
        return {"interval": list(self.interval(scores[self.metric]))} if self.cases else {}

    def start_wins(self, start: float, score: float) -> bool:
        """Of a score in percent. On few cases it must lead by more than the noise."""
        return start > (score if self.can_choose else self.interval(score)[1])

    def _show(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
        rows = [
            [name, f"{before[name]:.3f}", f"{after[name]:.3f}", f"{after[name] - before[name]:+.3f}"]
            for name in self.shown
            if before.get(name) is not None and after.get(name) is not None
        ]
        if rows:
            log(aligned([["Validation", "before", "after", "change"], *rows]))

    def judge(self, scores: Mapping[str, Any], starting_score: Mapping[str, Any], lr: float) -> None:
        """`scores` are the final model's, and `starting_score` is as a checkpoint holds it."""
        score = scores.get(self.metric)
        if scores.get("step") == 0:
            warn(
                f"no step improved on the starting model's {self.metric} in validation, {score:.4g}, so the final "
                f"model is the starting one. Give more {'text' if self.is_loss else 'examples'}, or try a learning "
                f"rate below {lr:g}."
            )
            return
        self._show(starting_score.get("metrics", {}), scores)
        if score is None or not self.cases:
            return
        if self.is_training_data:
            log(f"Result     {self.metric} {score:.1f}, a training score. For one on new texts, give --dev.")
        else:
            low, high = self.interval(score)
            log(f"Result     {self.metric} {score:.1f} on dev; with 95% confidence, about {low:.0f} to {high:.0f}")
        if self.chance is not None and score <= self.chance < 100:
            warn(
                f"the model is no better than chance: its {self.metric} is {score:.4g}, and guessing can score "
                f"{self.chance:.4g}. Check the labels, or give more examples or more --epochs."
            )

"""What a run's best score is worth, beside its starting model's and beside chance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from spanbert_fast.io.messages import aligned, say, warn


@dataclass(frozen=True, kw_only=True)
class Yardstick:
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

    def is_worse(self, scores: Mapping[str, Any], start: float | None) -> bool:
        score = scores.get(self.metric)
        if start is None or score is None:
            return False
        return score > start if self.is_loss else score < start

    def _show(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
        rows = [
            [name, f"{before[name]:.3f}", f"{after[name]:.3f}", f"{after[name] - before[name]:+.3f}"]
            for name in self.shown
            if before.get(name) is not None and after.get(name) is not None
        ]
        if rows:
            say(aligned([["Validation", "before", "after", "change"], *rows]))

    def judge(self, scores: Mapping[str, Any], starting_score: Mapping[str, Any], lr: float) -> None:
        """`scores` are the final model's, and `starting_score` is as a checkpoint holds it."""
        score, start = scores.get(self.metric), starting_score.get("value")
        if scores.get("step") == 0:
            warn(
                f"no step improved on the starting model's {self.metric} in validation, {score:.4g}, so the final "
                f"model is the starting one. Give more text, or try a learning rate below {lr:g}."
            )
            return
        self._show(starting_score.get("metrics", {}), scores)
        if self.is_worse(scores, start):
            warn(
                f"this run made the model worse: its {self.metric} in validation is {score:.4g}, and the "
                f"starting model's was {start:.4g}. Keep the starting model, or try a learning rate below {lr:g}, a "
                "shorter run or more data."
            )
        if self.chance is not None and self.chance >= 100:
            warn("the dev data is so small or uniform that guessing can score 100 on it. Give a larger --dev.")
        elif score is not None and self.chance is not None and score <= self.chance:
            warn(
                f"the model is no better than chance: its {self.metric} on dev is {score:.4g}, and guessing can "
                f"score {self.chance:.4g}. Try more --epochs or more examples, or another learning rate than {lr:g}: "
                "small models need about 5e-4, and large ones fail above 5e-5."
            )

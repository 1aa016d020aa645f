"""What a run's best score is worth, beside its starting model's and beside chance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from spanbert_fast.console import say


@dataclass(frozen=True, kw_only=True)
class Yardstick:
    figure: str
    """The validation figure by which a run is judged."""
    data: str = "dev"
    """Identifies what is scored, where that may change on resuming."""
    is_loss: bool = False
    """Whether lower is better."""
    starts_trained: bool
    """Whether the starting model has the head behind that figure, and so is scored."""
    chance: float | None = None
    """What guessing scores."""

    def is_worse(self, scores: Mapping[str, Any], start: float | None) -> bool:
        if start is None or (own := scores.get(self.figure)) is None:
            return False
        return own > start if self.is_loss else own < start

    def judge(self, scores: Mapping[str, Any], start: float | None, lr: float) -> None:
        own = scores.get(self.figure)
        if self.is_worse(scores, start):
            say(
                f"warning: this run made the model worse: its {self.figure} in validation is {own:.4g}, and the "
                f"starting model's was {start:.4g}. Keep the starting model, or try a learning rate below {lr:g}, a "
                "shorter run or more data."
            )
        if self.chance is not None and self.chance >= 100:
            say("warning: the dev data is so small or uniform that guessing can score 100 on it. Give a larger --dev.")
        elif own is not None and self.chance is not None and own <= self.chance:
            say(
                f"warning: the model is no better than chance: its {self.figure} on dev is {own:.4g}, and guessing can "
                f"score {self.chance:.4g}. Try more --epochs or more examples, or another learning rate than {lr:g}: "
                "small models need about 5e-4, and large ones fail above 5e-5."
            )

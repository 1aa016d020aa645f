"""What a kind of training supplies to a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from spanbert_fast.model.network import Network
from spanbert_fast.ops.choice import Choice
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.loop import Validate
from spanbert_fast.training.optimizer import Group, Schedule
from spanbert_fast.training.step import MicroBatch
from spanbert_fast.training.verdict import Baseline


@dataclass(frozen=True, kw_only=True)
class Job:
    config: TrainingConfig
    """With every default resolved."""
    network: Network
    """With its starting or resumed weights."""
    choices: dict[str, Choice]
    schedule: Schedule
    groups: Sequence[Group] = ()
    micro_batch_size: int
    load: Callable[[int, int], MicroBatch]
    validate: Validate | None
    validate_saved: Callable[[Path], dict[str, Any] | None] | None = None
    """Scores a model's folder, for a run whose validation text may change on resuming."""
    validate_every: int
    best_by: str | None = None
    """The validation metric whose best value chooses the final model. Left out, that is the last."""
    later_wins_ties: bool = False
    stops_early: bool = False
    """Whether the run ends at a validation if the training loss has all but vanished."""
    publishes_at_end: bool = False
    """Whether the best model so far waits among the checkpoints, so that `model/` is only ever a finished run's."""
    baseline: Baseline
    save_model: Callable[[Mapping[str, Tensor], Path, dict[str, Any]], None]
    """Writes a model folder from a state dict and its scores."""
    save_start: Callable[[Path], None] | None = None
    """Writes the starting model's folder, before the first step. Left out, `save_model` does."""
    card: tuple[str, str, str]
    """The model card's summary, hub pipeline and Transformers class."""
    card_code: str
    """Python that runs the model in `folder`."""
    settings: dict[str, Any]
    """What cannot change on resuming, besides the optimiser's settings. A checkpoint stores it."""
    constants: dict[str, Any] = field(default_factory=dict)
    """Added to each training line of metrics.jsonl. They are not scores, so the model card leaves them out."""

    def save_unscored(self, weights: Mapping[str, Tensor], folder: Path) -> None:
        self.save_model(weights, folder, {})

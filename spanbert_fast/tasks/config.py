"""The settings that every fine-tuning task has. Flags and recipe keys come from these fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spanbert_fast.settings import check_types, make_tuples, require
from spanbert_fast.training.config import TrainingConfig


@dataclass(kw_only=True, frozen=True)
class _Subject:
    model: str | Path | None = None
    """The hub name or folder of a pre-trained BERT or SpanBERT. Required."""
    train: Sequence[str | Path] | None = None
    """The labelled files to train on. Required."""
    dev: Sequence[str | Path] | None = None
    """Those on which the best model is chosen. Left out: a share of --train."""
    dev_share: float = 0.1
    """The share to hold out when there is no --dev."""
    epochs: float | None = 4.0
    """Passes over the training data."""
    seq_len: int | None = None
    """The most tokens in a row; by default, the paper's for the task."""
    max_examples: int | None = None
    """Use a seeded sample of at most this many examples of --train."""
    max_dev_examples: int | None = None
    """Likewise for the dev data."""
    val_every: int | None = None
    """Steps between scorings on dev; by default, an epoch. The last step has one too."""
    tokenizer: str | Path | None = None
    """For a model that comes without one."""


@dataclass(kw_only=True, frozen=True)
class FinetuneConfig(TrainingConfig, _Subject):
    lr: float | None = 2e-5
    """The peak learning rate."""

    def __post_init__(self) -> None:
        make_tuples(self, "train", "dev")
        check_types(self)
        super().__post_init__()
        require(self, "epochs", 1e-6)
        require(self, "dev_share", 1e-6, 1)
        require(self, "seq_len", 8)
        for name in ("max_examples", "max_dev_examples", "val_every"):
            require(self, name, 1)

"""The settings that every task has, for `finetune`, `predict` and `score`.

Flags, recipe keys and Python's keywords all come from these fields.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spanbert_fast.documents.splitting import language_code
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import check_types, make_tuples, require
from spanbert_fast.io.sources import Names, make_names
from spanbert_fast.runtime.options import Kernels, PredictionPrecision
from spanbert_fast.training.config import TrainingConfig


@dataclass(kw_only=True, frozen=True)
class _Subject:
    model: str | Path | None = None
    """The hub name or folder of a pre-trained encoder. Required."""
    train: Names | None = None
    """The labelled files to train on. Required."""
    revision: str | None = None
    """Of a model on the hub: a branch, a tag or a commit. The run stores the commit."""
    dev: Names | None = None
    """Those on which the model is scored. Left out: a share of --train."""
    dev_share: float | None = None
    """The share to hold out when there is no --dev; by default a tenth, or none if there are under 300 labels."""
    epochs: float | None = None
    """Passes over the training data; by default the task's usual number, and more if that is under 600 steps."""
    stop_early: bool | None = None
    """End the run once the training loss is next to nothing; by default, if it chose more epochs than usual."""
    seq_len: int | None = None
    """The most tokens in a sequence; by default, a length that suits the task and its texts."""
    max_left_out: float = 0.05
    """The share of the examples or labels that may be left out, for faults in the data, before the run refuses."""
    max_examples: int | None = None
    """Use a seeded sample of at most this many examples of --train."""
    max_dev_examples: int | None = None
    """Likewise for the dev data."""
    val_every: int | None = None
    """Steps between scorings on dev, besides the last; by default an epoch, or a tenth of a longer run."""
    tokenizer: str | Path | None = None
    """For a model that comes without one."""


@dataclass(kw_only=True, frozen=True)
class FinetuneConfig(TrainingConfig, _Subject):
    batch_size: int | None = None  # type: ignore[assignment]
    """Samples in one step, over all ranks together; by default the task's usual number, and fewer for little data."""
    lr: float | None = None
    """The peak learning rate; by default, one that suits the encoder's size."""

    def __post_init__(self) -> None:
        make_names(self, "train", "dev")
        check_types(self)
        super().__post_init__()
        require(self, "epochs", 1e-6)
        require(self, "dev_share", 0, 1)
        require(self, "max_left_out", 0)
        require(self, "seq_len", 8)
        for name in ("max_examples", "max_dev_examples", "val_every"):
            require(self, name, 1)


@dataclass(kw_only=True, frozen=True)
class Grid:
    """What `search` tries."""

    lrs: Sequence[float] | None = None
    """The learning rates to try, in place of --lr; by default five around finetune's, and more if an end wins."""
    batch_sizes: Sequence[int] | None = None
    """The batch sizes to try, in place of --batch-size; by default, finetune's."""

    def __post_init__(self) -> None:
        make_tuples(self, "lrs", "batch_sizes")
        check_types(self)
        for name, values in (("--lrs", self.lrs), ("--batch-sizes", self.batch_sizes)):
            if values is not None and not all(0 < value < math.inf for value in values):
                raise InputError(f"{name} is {list(values)}, but it must be one or more numbers above 0.")

    def pairs(self) -> list[tuple[float, int]]:
        """The rates are floats, since they name the trials' folders."""
        return [(float(lr), size) for size in self.batch_sizes or () for lr in self.lrs or ()]


@dataclass(kw_only=True, frozen=True)
class Comparison:
    """What `compare` adds to a task's settings."""

    models: Sequence[str | Path] | None = None
    """Hub names or folders. Each is set against the first, so name the one that you started from first. Required."""
    seeds: int = 3
    """How many times to fine-tune each model, with the seeds from --seed on."""
    lrs: Sequence[float] | None = None
    """Learning rates to try for each model, in place of --lr. The best is chosen on --dev-share of --train."""
    batch_sizes: Sequence[int] | None = None
    """Likewise in place of --batch-size."""

    def __post_init__(self) -> None:
        make_tuples(self, "models", "lrs", "batch_sizes")
        check_types(self)
        require(self, "seeds", 1)


@dataclass(kw_only=True, frozen=True)
class LanguageConfig:
    language: str | None = None
    """Of the texts, such as de, for splitting them into sentences. The model stores it. By default, en."""

    def __post_init__(self) -> None:
        language_code(self.language or "en")


@dataclass(kw_only=True, frozen=True)
class _Model:
    model: str | Path


@dataclass(kw_only=True, frozen=True)
class InputConfig:
    """Of a command that runs models over files. It says more of the first two."""

    input: Names
    out: str | Path | None = None
    skip_unreadable: bool = False
    """Leave out the files that cannot be read, and list them, instead of stopping."""
    device: str | None = None
    """cpu or cuda:N; by default, the first GPU if there is one."""
    precision: PredictionPrecision = "auto"
    """auto is bf16 on GPUs and CPUs that have it, fp16 on older GPUs, and fp32 on other CPUs. int8 runs on the CPU,
    where it is usually the fastest, and changes a few results."""
    kernels: Kernels = "auto"
    """auto takes the fastest right path for each op; torch leaves our kernels out."""

    def __post_init__(self) -> None:
        make_names(self, "input", is_read_once=True)
        check_types(self)


@dataclass(kw_only=True, frozen=True)
class PredictConfig(InputConfig, _Model):
    revision: str | None = None
    """Of a model on the hub: a branch, a tag or a commit."""

    def opening(self, *names: str) -> dict[str, Any]:
        """The arguments of a predictor's `from_pretrained`: those that all have, and the task's own `names`."""
        return {name: getattr(self, name) for name in ("model", "revision", "device", "precision", "kernels", *names)}


@dataclass(kw_only=True, frozen=True)
class ScoreConfig:
    gold: Names
    pred: Names

    def __post_init__(self) -> None:
        make_names(self, "gold", "pred")
        check_types(self)

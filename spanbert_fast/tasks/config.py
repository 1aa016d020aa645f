"""The settings that every task has, for `finetune`, `predict` and `score`.

Flags, recipe keys and Python's keywords all come from these fields.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from annotated_types import Interval
from pydantic import AfterValidator

from spanbert_fast.documents.splitting import language_code
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import Count, NonNegative, Positive, Settings, Share, flag
from spanbert_fast.io.sources import Names
from spanbert_fast.runtime.options import Kernels, PredictionPrecision
from spanbert_fast.training.config import TrainingConfig

Language = Annotated[str, AfterValidator(language_code)]
TEACHING = ("unlabelled", "teacher", "unlabelled_epochs", "terms")


@dataclass(kw_only=True, frozen=True)
class _Subject:
    model: str | Path | None = None
    """The hub name or folder of a pre-trained encoder. Required."""
    train: Names | None = None
    """The labelled files to train on. Required, unless --teacher already does the task."""
    unlabelled: Names | None = None
    """Raw text, or anything else that `predict` takes. A teacher labels it, and --model learns from that too."""
    teacher: str | Path | None = None
    """For --unlabelled: a larger encoder, or a model that already does the task. Left out, --model teaches itself."""
    unlabelled_epochs: Positive | None = None
    """Passes over --unlabelled; by default many over a little text, and fewer over more, down to one."""
    revision: str | None = None
    """Of a model on the hub: a branch, a tag or a commit. The run stores the commit."""
    dev: Names | None = None
    """Those on which the model is scored. Left out: a share of --train."""
    dev_share: Share | None = None
    """The share to hold out when there is no --dev; by default a tenth, or none if there are under 300 labels."""
    epochs: Positive | None = None
    """Passes over the training data; by default the task's usual number, and more if that is under 600 steps."""
    stop_early: bool | None = None
    """End the run once the training loss is next to nothing; by default, if it chose more epochs than usual."""
    seq_len: Annotated[int, Interval(ge=8)] | None = None
    """The most tokens in a sequence; by default, a length that suits the task and its texts."""
    max_left_out: NonNegative = 0.05
    """The share of the examples or labels that may be left out, for errors in the data, before the run refuses."""
    max_examples: Count | None = None
    """Use a seeded sample of at most this many examples of --train."""
    max_dev_examples: Count | None = None
    """Likewise for the dev data."""
    val_every: Count | None = None
    """Steps between scorings on dev, besides the last; by default an epoch, or more in a long run or if it is slow."""
    tokenizer: str | Path | None = None
    """For a model that comes without one."""


@dataclass(kw_only=True, frozen=True)
class FinetuneConfig(TrainingConfig, _Subject):
    batch_size: Count | None = None  # type: ignore[assignment]
    """Samples in one step, over all ranks together; by default the task's usual number, and fewer for little data."""
    lr: NonNegative | None = None
    """The peak learning rate; by default, one that suits the encoder's size."""

    def _check(self) -> None:
        for name in TEACHING:
            if getattr(self, name, None) and not self.unlabelled:
                raise InputError(f"{flag(name)} is for raw text. Name that with --unlabelled, or leave the flag out.")


@dataclass(kw_only=True, frozen=True)
class Grid(Settings):
    """What `search` tries."""

    lrs: Sequence[Positive] | None = None
    """The learning rates to try, in place of --lr; by default five around finetune's, and more if an end wins."""
    batch_sizes: Sequence[Count] | None = None
    """The batch sizes to try, in place of --batch-size; by default, finetune's."""

    def pairs(self) -> list[tuple[float, int]]:
        """The rates are floats, since they name the trials' folders."""
        return [(float(lr), size) for size in self.batch_sizes or () for lr in self.lrs or ()]


@dataclass(kw_only=True, frozen=True)
class Comparison(Settings):
    """What `compare` adds to a task's settings."""

    models: Sequence[str | Path] | None = None
    """Hub names or folders. Each is set against the first, so name the one that you started from first. Required."""
    seeds: Count = 3
    """How many times to fine-tune each model, with the seeds from --seed on."""
    lrs: Sequence[Positive] | None = None
    """Learning rates to try for each model, in place of --lr. The best is chosen on --dev-share of --train."""
    batch_sizes: Sequence[Count] | None = None
    """Likewise in place of --batch-size."""


@dataclass(kw_only=True, frozen=True)
class KeepingConfig(Settings):
    keep_labels: bool = True
    """If --model already finds types that --train lacks, it labels the training texts for them, and so keeps them."""


@dataclass(kw_only=True, frozen=True)
class PickingConfig(Settings):
    to_label: Count | None = None
    """Write only so many texts, those most worth labelling: as .json for Label Studio, or as JSON Lines for doccano."""


@dataclass(kw_only=True, frozen=True)
class LanguageConfig(Settings):
    language: Language | None = None
    """Of the texts, such as de, for splitting them into sentences. The model stores it. By default, en."""


@dataclass(kw_only=True, frozen=True)
class _Model:
    model: str | Path


@dataclass(kw_only=True, frozen=True)
class InputConfig(Settings):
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


@dataclass(kw_only=True, frozen=True)
class PredictConfig(InputConfig, _Model):
    revision: str | None = None
    """Of a model on the hub: a branch, a tag or a commit."""


@dataclass(kw_only=True, frozen=True)
class ScoreConfig(Settings):
    gold: Names
    pred: Names
    errors: str | Path | None = None
    """Also list each error in this file, the surest first: an .html page, a .csv table or .jsonl."""

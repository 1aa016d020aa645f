"""The settings of a pre-training run. Flags and recipe keys come from these fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from annotated_types import Interval

from spanbert_fast.data.config import MaskingConfig, Split, TextConfig
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import Count, Natural, Positive, Share
from spanbert_fast.io.sources import Names
from spanbert_fast.runtime.options import Device, Kernels, Precision
from spanbert_fast.training.config import TrainingConfig


@dataclass(kw_only=True, frozen=True)
class _Subject:
    data: Names | None = None
    """Text, JSON Lines or Parquet files, folders, patterns or prepared stores. Left out: a built-in demo."""
    data_weights: Sequence[float] | None = None
    """One for each name in --data: its share of the sequences. By default, each has the share of its size."""
    model: str | Path = "tiny"
    """A hub name or folder to continue, or a size: tiny, mini, small, base, large, or one of those after modern-."""
    revision: str | None = None
    """Of a model on the hub: a branch, a tag or a commit. The run stores the commit."""
    tokenizer: str | Path | None = None
    """A hub name, folder or vocab.txt; by default the model's own, a store's own, or google-bert/bert-base-cased."""
    steps: Count | None = None
    """How many batches to train on; by default, a number that suits the corpus's size."""
    seq_len: int | None = None
    """Tokens in a sequence, [CLS] and [SEP] included; by default 512, and 128 in the demo."""
    mlm: bool = True
    """Train the masked language model."""
    sbo: bool = True
    """Train the span boundary objective beside the masked language model."""
    nsp: bool = False
    """Make each sequence two segments, and train next-sentence prediction, as BERT does."""
    span_selection: bool = False
    """Put a question made from the text before each sequence, and train the model to point at its answer."""
    question_share: Annotated[float, Interval(gt=0, le=1)] = 1.0
    """With --span-selection, the share of the sequences that have a question. Below 1, only the others are masked."""
    selection_weight: Positive = 1.0
    """What span selection's loss is multiplied by in training. MLM's weighs 1."""
    sbo_weight: Positive = 1.0
    """Likewise for the span boundary objective."""
    count_bias: bool = False
    """Start a new MLM or SBO head's output bias at the corpus's token frequencies, which it then need not learn."""
    decay_share: Share | None = None
    """Hold the learning rate at its peak until this last share of the steps, such as 0.3, and then let it fall."""
    short_seq_len: Natural | None = None
    """Until the learning rate begins to fall, put several sequences of this length in the place of each one; 0 is
    none."""
    val_data: Names | None = None
    """Text to validate on, named as in --data."""
    val_share: Share | None = None
    """Or else the share of --data to hold out of training and validate on, or 0 for none; by default, up to 0.05."""
    val_split: Split = "documents"
    """What --val-share holds out: whole documents, or passages, which suits a few documents or uneven ones."""
    val_every: Count | None = None
    """Steps between validations; by default a tenth of the run, from 50 to 500. The last step has one too."""
    val_rows: Count = 1024
    """The most sequences to validate on; they are a fixed, even sample."""


@dataclass(kw_only=True, frozen=True)
class PretrainConfig(TextConfig, MaskingConfig, TrainingConfig, _Subject):
    """Pre-train a SpanBERT. The same command again resumes the run.

    A trained --model gets the recipe adapt, whose settings take the place of the defaults shown here. A run says what
    it chose.
    """

    _RECIPES: ClassVar[Path | None] = Path(__file__).with_name("recipes")

    def _check(self) -> None:
        shortest = 16 if self.span_selection else 5 if self.nsp else 3
        for name, length in (("--seq-len", self.seq_len), ("--short-seq-len", self.short_seq_len or None)):
            if length is not None and length < shortest:
                raise InputError(f"{name} is {length}, but it must be at least {shortest}.")
        self._check_objectives()
        weights = self.data_weights
        if weights and self.data and (len(weights) != len(self.data) or not all(1e-9 < w < 1e15 for w in weights)):
            raise InputError(
                f"--data-weights is {' '.join(map(str, weights))}, but it must be one number above 0 for each of the "
                f"{len(self.data)} name(s) in --data. Put a pattern in quotes, so that it stays one name."
            )

    def _check_objectives(self) -> None:
        if self.nsp and self.span_selection:
            raise InputError("--nsp and --span-selection each make a sequence of two parts. Leave one of them out.")
        if not self.mlm and self.sbo:
            raise InputError("--sbo predicts the tokens that MLM masks, and MLM is off. Add --mlm, or --no-sbo.")
        if not self.mlm and not self.span_selection:
            raise InputError("with --no-mlm, only span selection can be trained. Add --span-selection, or --mlm.")
        if not self.mlm and self.question_share < 1:
            raise InputError("with --no-mlm, a sequence without a question teaches nothing. Give --question-share 1.")


@dataclass(kw_only=True, frozen=True)
class EvaluateConfig(TextConfig, MaskingConfig):
    """Score a saved model's MLM and SBO heads on fixed masks."""

    model: str | Path
    """A model's or a checkpoint's folder, or a hub name."""
    data: Names
    """Files, folders, patterns or prepared stores."""
    val_share: Share | None = None
    """Score only the text that a run with this --val-share held out of --data."""
    val_split: Split = "documents"
    """That run's, as its resolved recipe gives it."""
    val_rows: Count = PretrainConfig.val_rows
    """The most sequences to score; they are a fixed, even sample."""
    seq_len: int | None = None
    """Tokens in a sequence; by default 512. Give the run's own to get the run's metrics."""
    nsp: bool = False
    """Score sequences of two segments, and next-sentence prediction too, as a run with --nsp does."""
    span_selection: bool = False
    """Score span selection too, as a run with --span-selection does."""
    tokenizer: str | Path | None = None
    """For a model that comes without one."""
    device: Device = "auto"
    """As in pre-training."""
    precision: Precision = "auto"
    """As in pre-training."""
    kernels: Kernels = "auto"
    """As in pre-training."""

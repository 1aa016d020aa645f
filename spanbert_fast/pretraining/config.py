"""The settings of a pre-training run. Flags and recipe keys come from these fields."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from spanbert_fast.data.config import TextConfig
from spanbert_fast.errors import InputError
from spanbert_fast.pretraining.recipe import read_recipe
from spanbert_fast.settings import check_types, require
from spanbert_fast.training.config import TrainingConfig


@dataclass(kw_only=True, frozen=True)
class _Subject:
    data: Sequence[str | Path] | None = None
    """Text files, JSON Lines files, folders or prepared stores. Left out: a built-in demo."""
    model: str | Path = "tiny"
    """A size to train from scratch (tiny, mini, small, base, large), or a hub name or folder to continue."""
    tokenizer: str | Path | None = None
    """A hub name or folder; by default the model's own, a store's own, or google-bert/bert-base-cased."""
    steps: int = 800
    """How many batches to train on."""
    seq_len: int | None = None
    """Tokens in a row, [CLS] and [SEP] included; by default 512, and 128 in the demo."""


@dataclass(kw_only=True, frozen=True)
class PretrainConfig(TextConfig, TrainingConfig, _Subject):
    """Pre-train a SpanBERT. The same command again resumes the run."""

    def __post_init__(self) -> None:
        if isinstance(self.data, str | os.PathLike):
            object.__setattr__(self, "data", (self.data,))
        elif isinstance(self.data, Iterable):
            object.__setattr__(self, "data", tuple(self.data))
        check_types(self)
        TextConfig.__post_init__(self)
        TrainingConfig.__post_init__(self)
        require(self, "steps", 1)
        require(self, "seq_len", 3)

    @classmethod
    def from_recipe(cls, recipe: str | Path, **changes: Any) -> Self:
        """Read a built-in recipe or a TOML file; `changes` override its settings."""
        settings = read_recipe(recipe, cls)
        try:
            cls(**settings)
        except InputError as error:
            raise InputError(f"{recipe}: {error}") from None
        return cls(**settings | changes)

"""The settings of relation extraction."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from spanbert_fast.formats.reading import LabelledConfig, ReadingConfig
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import Natural, Settings
from spanbert_fast.io.sources import Names
from spanbert_fast.tasks.config import (
    FinetuneConfig,
    KeepingConfig,
    LanguageConfig,
    PickingConfig,
    PredictConfig,
    ScoreConfig,
)


@dataclass(kw_only=True, frozen=True)
class MetricConfig(Settings):
    metric: Literal["auto", "tacred", "semeval"] = "auto"
    """TACRED's micro F1 or SemEval's macro F1. auto is SemEval's if the labels end in (e1,e2) or (e2,e1)."""
    negative_label: str | None = None
    """The label that means no relation, and is not scored; by default no_relation, NA, Other or the like."""


@dataclass(kw_only=True, frozen=True)
class RelationConfig(KeepingConfig, LanguageConfig, MetricConfig, LabelledConfig, FinetuneConfig):
    """Fine-tune to name relations, from single pairs or whole documents. The same command again resumes the run."""

    train: Names | None = None
    """Labelled files: sentences with a pair each, or documents with all their entities and relations."""
    entities: Literal["auto", "masks", "markers"] = "auto"
    """For pairs: masks puts each entity's role and type in its place; markers keeps its words; auto chooses."""
    max_distance: Natural | None = None
    """For documents: the most tokens between two related entities; by default, enough for 99% in the training data."""


@dataclass(kw_only=True, frozen=True)
class RelationPredictConfig(PickingConfig, ReadingConfig, PredictConfig):
    """Name the relation in each sentence of some files, or find those among the entities of whole documents."""

    model: str | Path
    """A folder that `finetune relation` wrote."""
    input: Names
    """Files, folders or patterns: TACRED's JSON, SemEval's text, JSON Lines of pairs, or documents with entities."""
    out: str | Path | None = None
    """JSON Lines, .csv, .parquet, .txt for SemEval's scorer, or for documents .html. Left out: standard output."""
    seq_len: int | None = None
    """The most tokens in a sequence; by default, the model's own."""
    threshold: float | None = None
    """For documents: the least probability of a relation; by default, the best on dev. Lower finds more."""
    skip_unknown_types: bool = False
    """For documents: relate no entity of a type that the model never saw, instead of stopping at one."""


@dataclass(kw_only=True, frozen=True)
class RelationScoreConfig(MetricConfig, LabelledConfig, ScoreConfig):
    """Print precision, recall and F1, in percent: for pairs, as TACRED's or SemEval's official scorer gives them."""

    gold: Names
    """The labelled sentences or documents, or a key with an id and a label on each line."""
    pred: Names
    """What `predict relation` or `extract` wrote, or lines like the key's."""


def refuse_for_pairs(config: Any, *names: str) -> None:
    _refuse(config, names, "whole documents, and this data has single pairs")


def refuse_for_documents(config: Any, *names: str) -> None:
    _refuse(config, names, "single pairs, and this data has whole documents")


def _refuse(config: Any, names: Sequence[str], purpose: str) -> None:
    for name in names:
        if getattr(config, name) != getattr(type(config), name):
            raise InputError(f"--{name.replace('_', '-')} is for {purpose}. Leave it out.")

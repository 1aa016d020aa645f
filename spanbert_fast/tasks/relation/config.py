"""The settings of relation extraction."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from spanbert_fast.io.sources import Names
from spanbert_fast.tasks.config import FinetuneConfig, PredictConfig, ScoreConfig


@dataclass(kw_only=True, frozen=True)
class MetricConfig:
    metric: Literal["auto", "tacred", "semeval"] = "auto"
    """TACRED's micro F1 or SemEval's macro F1. auto is SemEval's if the labels end in (e1,e2) or (e2,e1)."""
    negative_label: str | None = None
    """The label that means no relation, and is not scored; by default no_relation, or Other for SemEval."""


@dataclass(kw_only=True, frozen=True)
class RelationConfig(MetricConfig, FinetuneConfig):
    """Fine-tune to name the relation between two entities in a sentence. The same command again resumes the run."""

    epochs: float | None = 10.0
    """Passes over the training data."""
    entities: Literal["auto", "masks", "markers"] = "auto"
    """masks puts each entity's role and type in its place; markers keeps its words. auto: masks if types differ."""


@dataclass(kw_only=True, frozen=True)
class RelationPredictConfig(PredictConfig):
    """Name the relation in each sentence of some files."""

    model: str | Path
    """A folder that `finetune relation` wrote."""
    input: Names
    """Files, folders or patterns: TACRED's JSON, SemEval's text, or JSON Lines with a text and two spans."""
    out: str | Path | None = None
    """JSON Lines with probabilities, or as .txt what SemEval's scorer takes. Left out: standard output."""
    seq_len: int | None = None
    """The most tokens in a sequence; by default, the model's own."""


@dataclass(kw_only=True, frozen=True)
class RelationScoreConfig(MetricConfig, ScoreConfig):
    """Print precision, recall and F1, in percent, as TACRED's or SemEval's official scorer gives them."""

    gold: Names
    """The labelled sentences, or a key with an id and a label on each line."""
    pred: Names
    """What `predict relation` wrote, or lines like the key's."""

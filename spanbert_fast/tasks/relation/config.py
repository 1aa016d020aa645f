"""The settings of relation extraction."""

from dataclasses import dataclass
from typing import Literal

from spanbert_fast.tasks.config import FinetuneConfig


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

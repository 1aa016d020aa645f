"""The settings of entity recognition."""

from dataclasses import dataclass
from pathlib import Path

from spanbert_fast.documents.reading import LabelledConfig, ReadingConfig
from spanbert_fast.io.settings import require
from spanbert_fast.io.sources import Names
from spanbert_fast.tasks.config import FinetuneConfig, LanguageConfig, PredictConfig, ScoreConfig


@dataclass(kw_only=True, frozen=True)
class EntityConfig(LanguageConfig, LabelledConfig, FinetuneConfig):
    """Fine-tune to find entities, flat or nested, in texts of any length. The same command again resumes the run."""

    train: Names | None = None
    """Labelled files or folders: brat, columns of tags, doccano, Label Studio, spaCy or JSON Lines. Required."""
    seq_len: int | None = None
    """The most tokens in a window; by default 256. A longer text is read in several."""
    max_span: int | None = None
    """The most tokens in an entity; by default, enough for nearly all in the training data."""

    def __post_init__(self) -> None:
        FinetuneConfig.__post_init__(self)
        ReadingConfig.__post_init__(self)
        LanguageConfig.__post_init__(self)
        require(self, "max_span", 1)


@dataclass(kw_only=True, frozen=True)
class EntityPredictConfig(ReadingConfig, PredictConfig):
    """Find the entities in some files, and write a record for each document."""

    model: str | Path
    """A folder that `finetune entities` wrote, or any model for token classification, such as dslim/bert-base-NER."""
    input: Names
    """Files, folders or patterns: plain text, JSON Lines with a text, or any data that `finetune entities` reads."""
    out: str | Path | None = None
    """JSON Lines, or as .html a page to look at. Left out: standard output."""
    seq_len: int | None = None
    """The most tokens in a window; by default, the model's own."""
    threshold: float | None = None
    """The least probability of an entity; by default, the one that was best on dev. Lower finds more."""

    def __post_init__(self) -> None:
        PredictConfig.__post_init__(self)
        ReadingConfig.__post_init__(self)


@dataclass(kw_only=True, frozen=True)
class EntityScoreConfig(LabelledConfig, ScoreConfig):
    """Print precision, recall and F1, in percent. An entity is right if its start, its end and its type all are."""

    gold: Names
    """Labelled files or folders, as for `finetune entities`."""
    pred: Names
    """What `predict entities` or `extract` wrote for them, or labelled files with the same texts."""

    def __post_init__(self) -> None:
        ScoreConfig.__post_init__(self)
        ReadingConfig.__post_init__(self)

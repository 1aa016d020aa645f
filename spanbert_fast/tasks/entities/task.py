"""Entity recognition, for the commands: its settings and its score, which on flat data is seqeval's strict one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from spanbert_fast.documents.comparison import Compared, Scored
from spanbert_fast.documents.document import Document
from spanbert_fast.formats.reading import LabelledConfig, ReadingConfig
from spanbert_fast.io.settings import Count
from spanbert_fast.io.sources import Names
from spanbert_fast.tasks.config import (
    FinetuneConfig,
    KeepingConfig,
    LanguageConfig,
    PickingConfig,
    PredictConfig,
    ScoreConfig,
)
from spanbert_fast.tasks.document_files import DocumentFiles
from spanbert_fast.tasks.span_scoring import log_table, score_marks, side_by_side
from spanbert_fast.tasks.task import Task


@dataclass(kw_only=True, frozen=True)
class EntityConfig(KeepingConfig, LanguageConfig, LabelledConfig, FinetuneConfig):
    """Fine-tune to find entities, flat or nested, in texts of any length. The same command again resumes the run."""

    train: Names | None = None
    """Labelled files or folders: brat, columns of tags, doccano, Label Studio, spaCy or JSON Lines."""
    terms: str | Path | None = None
    """A table with the columns term and type. The model learns from where --unlabelled has them, and finds others."""
    seq_len: int | None = None
    """The most tokens in a window; by default 256. A longer text is read in several."""
    max_span: Count | None = None
    """The most tokens in an entity; by default, enough for nearly all in the training data."""


@dataclass(kw_only=True, frozen=True)
class EntityPredictConfig(PickingConfig, ReadingConfig, PredictConfig):
    """Find the entities in some files, and write a record for each document."""

    model: str | Path
    """A folder that `finetune entities` wrote, or any model for token classification, such as dslim/bert-base-NER."""
    input: Names
    """Files, folders or patterns: plain text, JSON Lines with a text, or any data that `finetune entities` reads."""
    out: str | Path | None = None
    """JSON Lines; as .csv or .parquet, a table; as .html, a page to look at. Left out: standard output."""
    seq_len: int | None = None
    """The most tokens in a window; by default, the model's own."""
    threshold: float | None = None
    """The least probability of an entity; by default, the one that was best on dev. Lower finds more."""


@dataclass(kw_only=True, frozen=True)
class EntityScoreConfig(LabelledConfig, ScoreConfig):
    """Print precision, recall and F1, in percent. An entity is right if its start, its end and its type all are."""

    gold: Names
    """Labelled files or folders, as for `finetune entities`."""
    pred: Names
    """What `predict entities` or `extract` wrote for them, or labelled files with the same texts."""


def score(gold: Sequence[Document], predicted: Sequence[Document]) -> dict[str, Any]:
    return score_marks(gold, predicted, _entities, "entities", "types")


def score_files(config: EntityScoreConfig) -> Scored:
    gold, predicted = side_by_side(config, "entities")
    metrics = score(gold, predicted)
    log_table(metrics["types"], "type")
    return Scored(metrics, "entities", map(Compared, gold, predicted))


def _entities(document: Document) -> set[tuple[str, Any]]:
    return {(entity.label, ((entity.start, entity.end),)) for entity in document.entities or ()}


def _code(settings: Mapping[str, Any]) -> str:
    return """from spanbert_fast import EntityTagger
tagger = EntityTagger.from_pretrained(folder)
print(tagger("The inn at Cold Hill is built of granite.").entities)"""


ENTITIES = Task(
    name="entities",
    summary="Entity recognition: which spans of a text are people, places or things of your own types.",
    finetune_config=EntityConfig,
    training="spanbert_fast.tasks.entities.training:EntityTraining",
    predict_config=EntityPredictConfig,
    files=partial(DocumentFiles, loader="spanbert_fast.tasks.entities.predictor:EntityTagger.from_pretrained"),
    score_config=EntityScoreConfig,
    score=score_files,
    code=_code,
    usage="--input FOLDER --out entities.html",
)

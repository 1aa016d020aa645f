"""Relation extraction, for the commands."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from spanbert_fast.documents.reading import holds_documents
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import muted
from spanbert_fast.io.outputs import write_output
from spanbert_fast.io.sources import Names, Source, sources_of
from spanbert_fast.tasks.document_prediction import DocumentPrediction
from spanbert_fast.tasks.labelling.prediction import LabelPrediction
from spanbert_fast.tasks.relation import writing
from spanbert_fast.tasks.relation.config import (
    RelationConfig,
    RelationPredictConfig,
    RelationScoreConfig,
    refuse_for_documents,
    refuse_for_pairs,
)
from spanbert_fast.tasks.relation.documents.scoring import score_files as score_documents
from spanbert_fast.tasks.relation.encoding import known_types
from spanbert_fast.tasks.relation.reading import IN_FOLDERS, Relation, read_relations
from spanbert_fast.tasks.relation.scoring import score_files
from spanbert_fast.tasks.task import Predicted, Prediction, Task


class RelationPrediction(LabelPrediction[Relation]):
    def open(self) -> Any:
        from spanbert_fast.tasks.relation.predictor import RelationExtractor

        return RelationExtractor.from_pretrained(**self.config.opening("seq_len"))

    def jobs(self) -> Mapping[Path | None, Sequence[Source]]:
        return self.job(IN_FOLDERS, (".jsonl", ".txt"))

    def read(self, source: Source) -> Iterator[Relation]:
        return read_relations(source, needs_labels=False)

    def needs_distinct_ids(self, out: Path | None) -> bool:
        return writing.is_official(out)

    def record(self, predicted: Predicted) -> dict[str, Any]:
        return writing.record_of(predicted)

    def write(self, predictions: Iterator[Predicted], out: Path | None) -> None:
        if writing.is_official(out):
            write_output(out, writing.official(predictions))
        else:
            super().write(predictions, out)


class DocumentRelationPrediction(DocumentPrediction):
    def open(self) -> Any:
        from spanbert_fast.tasks.relation.documents.predictor import open_finder

        return open_finder(**self.config.opening("seq_len", "threshold", "skip_unknown_types"))


def _holds_documents(names: Names) -> bool:
    """By the first file. A fault in that is reported when it is read."""
    with suppress(InputError, OSError):
        return any(map(holds_documents, sources_of(names[:1])[:1]))
    return False


def _is_of_documents(config: RelationPredictConfig) -> bool:
    """Whether the model was trained on them. A fault in it is reported when it is opened."""
    from spanbert_fast.inference.opening import task_settings

    with suppress(InputError, OSError), muted():
        return "rules" in task_settings(config.model, config.revision)
    return False


def _form(config: RelationConfig) -> tuple[Task, RelationConfig]:
    if _holds_documents(config.train or ()):
        refuse_for_documents(config, "entities", "metric", "negative_label")
        return _OF_DOCUMENTS, config
    refuse_for_pairs(config, "max_distance", "language")
    return RELATION, config


def _prediction(config: RelationPredictConfig) -> Prediction[Any]:
    if _holds_documents(config.input) or _is_of_documents(config):
        return DocumentRelationPrediction(config, reads_entities=True)
    refuse_for_pairs(config, "threshold", "skip_unknown_types")
    return RelationPrediction(config)


def _score(config: RelationScoreConfig) -> dict[str, Any]:
    if _holds_documents(config.gold) or _holds_documents(config.pred):
        refuse_for_documents(config, "metric", "negative_label")
        return score_documents(config)
    return score_files(config)


def _code(settings: Mapping[str, Any]) -> str:
    if "rules" in settings:
        subject, other = settings["rules"]["pairs"][0]
        return f"""from spanbert_fast import Extractor
extractor = Extractor.from_pretrained(relations=folder)  # With entities=MODEL too, it takes plain text.
entities = [{{"start": 4, "end": 10, "label": {subject!r}}}, {{"start": 20, "end": 24, "label": {other!r}}}]
print(extractor({{"text": "The miller owns the mill.", "entities": entities}}).relations)"""
    types = "".join(f", {name}={kind!r}" for name, kind in known_types(settings["markers"]).items())
    return f"""from spanbert_fast import RelationExtractor
extractor = RelationExtractor.from_pretrained(folder)
print(extractor("The miller owns the mill.", (4, 10), (20, 24){types}))"""


RELATION = Task(
    name="relation",
    summary="Relation extraction: what holds between two entities, in a sentence or in whole documents.",
    noun="example",
    finetune_config=RelationConfig,
    training="spanbert_fast.tasks.relation.training:RelationTraining",
    predict_config=RelationPredictConfig,
    prediction=_prediction,
    score_config=RelationScoreConfig,
    score=_score,
    code=_code,
    form=_form,
)
_OF_DOCUMENTS = replace(
    RELATION, noun="document", training="spanbert_fast.tasks.relation.documents.training:DocumentRelationTraining"
)

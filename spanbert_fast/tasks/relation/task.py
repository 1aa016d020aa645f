"""Relation extraction, for the commands."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import starmap
from typing import Any, ClassVar

from spanbert_fast.documents.document import Document, Relation
from spanbert_fast.formats.pairs import ROLES, ends_of, read_relations
from spanbert_fast.formats.reading import holds_documents
from spanbert_fast.formats.registry import PAIR_INPUTS
from spanbert_fast.formats.rows import Rows, rows_of
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import suppressed
from spanbert_fast.io.sources import Source
from spanbert_fast.tasks.document_files import DocumentFiles
from spanbert_fast.tasks.label_prediction import Classification
from spanbert_fast.tasks.relation.config import (
    RelationConfig,
    RelationPredictConfig,
    RelationScoreConfig,
    refuse_for_pairs,
)
from spanbert_fast.tasks.relation.pair_encoding import known_types
from spanbert_fast.tasks.relation.scoring import score_files
from spanbert_fast.tasks.task import Predicted, Task, TaskFiles, Writer


def _official(results: Iterable[Predicted]) -> Iterator[bytes]:
    """As SemEval's scorer takes them."""
    for _, record in results:
        cells = (" ".join(record[name].split()) for name in ("id", "relation"))
        yield "\t".join(cells).encode(errors="replace") + b"\n"


class PairFiles(TaskFiles):
    WRITERS: ClassVar = {".txt": Writer(_official, needs_distinct_ids=True)}
    accepted = PAIR_INPUTS

    def read(self, source: Source, report: DataReport) -> Iterator[Document]:
        return read_relations(source, False, report)

    def record(self, example: Document, result: Classification, file: dict[str, str]) -> dict[str, Any]:
        ends = {role: [entity.start, entity.end] for role, entity in zip(ROLES, ends_of(example), strict=True)}
        found = {"relation": result.label, "probabilities": result.probabilities}
        return {"id": example.id, **file, "text": example.text, **ends, **found}

    def table(self, results: Iterator[Predicted]) -> Rows:
        """Every pair has a row, even if its label means no relation."""

        def related(pair: Document, record: dict[str, Any]) -> Document:
            relation = Relation(0, 1, record["relation"], record["probabilities"][record["relation"]])
            return replace(pair, entities=ends_of(pair), relations=[relation])

        return rows_of(starmap(related, results), with_entities=False)


def _files(config: RelationPredictConfig) -> TaskFiles:
    if holds_documents(config.input) or _is_of_documents(config):
        return DocumentFiles(config, "spanbert_fast.tasks.relation.document_predictor:load_finder", reads_entities=True)
    refuse_for_pairs(config, "threshold", "skip_unknown_types", "to_label")
    return PairFiles(config, "spanbert_fast.tasks.relation.pair_predictor:RelationExtractor.from_pretrained")


def _is_of_documents(config: RelationPredictConfig) -> bool:
    """Whether the model was trained on them. An error in it is reported when it is opened."""
    from spanbert_fast.inference.opening import task_settings

    with suppress(InputError, OSError), suppressed():
        return "rules" in task_settings(config.model, config.revision)
    return False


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
    finetune_config=RelationConfig,
    training="spanbert_fast.tasks.relation.pair_training:RelationTraining",
    predict_config=RelationPredictConfig,
    files=_files,
    score_config=RelationScoreConfig,
    score=score_files,
    code=_code,
)

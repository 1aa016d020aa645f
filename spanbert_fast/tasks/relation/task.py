"""Relation extraction, for the commands."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from spanbert_fast.io.outputs import write_output
from spanbert_fast.io.sources import Source
from spanbert_fast.tasks.relation import writing
from spanbert_fast.tasks.relation.config import RelationConfig, RelationPredictConfig, RelationScoreConfig
from spanbert_fast.tasks.relation.reading import IN_FOLDERS, Relation, read_relations
from spanbert_fast.tasks.relation.scoring import score_files
from spanbert_fast.tasks.task import Predicted, Prediction, Task


class RelationPrediction(Prediction[Relation]):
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


RELATION = Task(
    name="relation",
    summary="Relation extraction: what holds between two entities in a sentence.",
    noun="example",
    finetune_config=RelationConfig,
    training="spanbert_fast.tasks.relation.training:RelationTraining",
    predict_config=RelationPredictConfig,
    prediction=RelationPrediction,
    score_config=RelationScoreConfig,
    score=score_files,
)

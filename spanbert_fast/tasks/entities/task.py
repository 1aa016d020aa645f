"""Entity recognition, for the commands."""

from collections.abc import Mapping
from typing import Any

from spanbert_fast.tasks.document_prediction import DocumentPrediction
from spanbert_fast.tasks.entities.config import EntityConfig, EntityPredictConfig, EntityScoreConfig
from spanbert_fast.tasks.entities.scoring import score_files
from spanbert_fast.tasks.task import Task


class EntityPrediction(DocumentPrediction):
    def open(self) -> Any:
        from spanbert_fast.tasks.entities.predictor import EntityTagger

        return EntityTagger.from_pretrained(**self.config.opening("seq_len", "threshold"))


def _code(settings: Mapping[str, Any]) -> str:
    return """from spanbert_fast import EntityTagger
tagger = EntityTagger.from_pretrained(folder)
print(tagger("The inn at Cold Hill is built of granite.").entities)"""


ENTITIES = Task(
    name="entities",
    summary="Entity recognition: which spans of a text are people, places or things of your own types.",
    noun="document",
    finetune_config=EntityConfig,
    training="spanbert_fast.tasks.entities.training:EntityTraining",
    predict_config=EntityPredictConfig,
    prediction=EntityPrediction,
    score_config=EntityScoreConfig,
    score=score_files,
    code=_code,
    usage="--input FOLDER --out entities.html",
)

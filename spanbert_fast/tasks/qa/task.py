"""Extractive question answering, for the commands."""

from collections.abc import Mapping
from typing import Any

from spanbert_fast.tasks.qa.config import QaConfig, QaPredictConfig, QaScoreConfig
from spanbert_fast.tasks.qa.files import QaFiles, RankedFiles
from spanbert_fast.tasks.qa.scoring import score_files
from spanbert_fast.tasks.task import Task


def _files(config: QaPredictConfig) -> QaFiles:
    return RankedFiles(config) if config.best else QaFiles(config)


def _code(settings: Mapping[str, Any]) -> str:
    return """from spanbert_fast import QuestionAnswerer
answerer = QuestionAnswerer.from_pretrained(folder)
print(answerer("Who owns the mill?", "The miller owns the mill by the river."))"""


QA = Task(
    name="qa",
    summary="Extractive question answering.",
    finetune_config=QaConfig,
    training="spanbert_fast.tasks.qa.training:QaTraining",
    predict_config=QaPredictConfig,
    files=_files,
    score_config=QaScoreConfig,
    score=score_files,
    code=_code,
    usage='--input FILE --question "..."',
)

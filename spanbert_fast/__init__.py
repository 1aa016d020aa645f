"""Pre-train SpanBERT on your own text. The names in `__all__` are the whole public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanbert_fast.data.collator import SpanMaskingCollator
    from spanbert_fast.data.masker import SpanMasker
    from spanbert_fast.data.prepare import prepare
    from spanbert_fast.errors import InputError, RunError, RunStopped
    from spanbert_fast.model.pretraining import SpanBertForPreTraining
    from spanbert_fast.pretraining.config import PretrainConfig
    from spanbert_fast.pretraining.run import pretrain
    from spanbert_fast.tasks.coref.predictor import CoreferenceResolver
    from spanbert_fast.tasks.glue.predictor import TextClassifier
    from spanbert_fast.tasks.qa.predictor import QuestionAnswerer
    from spanbert_fast.tasks.relation.predictor import RelationExtractor

__all__ = [
    "CoreferenceResolver",
    "InputError",
    "PretrainConfig",
    "QuestionAnswerer",
    "RelationExtractor",
    "RunError",
    "RunStopped",
    "SpanBertForPreTraining",
    "SpanMasker",
    "SpanMaskingCollator",
    "TextClassifier",
    "prepare",
    "pretrain",
]

# Imported on first use, so that `--help` does not wait for PyTorch.
_MODULES = {
    "CoreferenceResolver": "tasks.coref.predictor",
    "InputError": "errors",
    "PretrainConfig": "pretraining.config",
    "QuestionAnswerer": "tasks.qa.predictor",
    "RelationExtractor": "tasks.relation.predictor",
    "RunError": "errors",
    "RunStopped": "errors",
    "SpanBertForPreTraining": "model.pretraining",
    "SpanMasker": "data.masker",
    "SpanMaskingCollator": "data.collator",
    "TextClassifier": "tasks.glue.predictor",
    "prepare": "data.prepare",
    "pretrain": "pretraining.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

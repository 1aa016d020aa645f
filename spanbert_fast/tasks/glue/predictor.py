"""Classifying texts with a fine-tuned model."""

import os
from collections.abc import Sequence
from typing import Any, Self, overload

import torch

from spanbert_fast.errors import InputError
from spanbert_fast.tasks.classification.labels import Classification
from spanbert_fast.tasks.classification.network import ClassifierNetwork
from spanbert_fast.tasks.glue.benchmark import GLUE
from spanbert_fast.tasks.glue.config import TextColumns
from spanbert_fast.tasks.glue.reading import Columns, Texts
from spanbert_fast.tasks.glue.rows import TextCoder
from spanbert_fast.tasks.inference import TrainedModel, paired_texts, texts_of
from spanbert_fast.training.config import Kernels, Precision


class TextClassifier:
    """Gives a text, or a pair of texts, a label or a number. Make one with `from_pretrained`."""

    def __init__(self, _network: ClassifierNetwork, _coder: TextCoder, _settings: dict[str, Any]) -> None:
        self._network, self._coder, self._settings = _network, _coder, _settings

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        device: str | torch.device | None = None,
        seq_len: int | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
        precision: Precision = "auto",
        kernels: Kernels = "auto",
    ) -> Self:
        """Open one of our models, or any `BertForSequenceClassification` that gives one label or one number."""
        trained = TrainedModel(model, "glue", "classification", tokenizer)
        labels, kind = trained.labels, getattr(trained.bert, "problem_type", None)
        if len(labels) > 1 and kind not in (None, "single_label_classification"):
            raise InputError(f"{trained.name}: its problem_type is {kind}. Use a model that gives one label or number.")
        length, scaling = trained.row_length(seq_len, 512), trained.settings.get("scaling", (0.0, 1.0))
        coder = TextCoder(trained.tokenizer, length, labels if len(labels) > 1 else None, scaling)
        network = ClassifierNetwork(trained.bert, coder.labels)
        return cls(trained.fill(network, device, precision, kernels), coder, trained.settings)

    @overload
    def __call__(self, text: str, pair: str | None = None) -> Classification: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, text: str | Sequence[str], pair: str | Sequence[str] | None = None) -> list[Classification]: ...

    def __call__(
        self, text: str | Sequence[str], pair: str | Sequence[str] | None = None
    ) -> Classification | list[Classification]:
        """Either may be a list, which gives a list of results in the same order."""
        texts = [(own,) for own in texts_of(text)] if pair is None else paired_texts(text, pair, ("texts", "pairs"))
        results = self._classify([Texts("", tuple(own.strip() for own in both)) for both in texts])
        return results[0] if isinstance(text, str) and isinstance(pair, str | None) else results

    def _columns(self, named: TextColumns, is_own_table: bool) -> Columns:
        """What to read from a file: as in training, but for the columns that are named."""
        first, second = [*self._settings.get("columns", ["text"]), None][:2]
        texts = tuple(filter(None, [named.text_column or first, named.pair_column or second]))
        task = None if is_own_table else GLUE.get(self._settings.get("task") or "")
        return Columns(texts, None, self._coder.labels is None, task)

    def _classify(self, examples: Sequence[Texts]) -> list[Classification]:
        if examples and (columns := self._settings.get("columns")) and len(columns) != len(examples[0].texts):
            raise InputError(
                "this model was trained on pairs of texts. Give the second too: as `pair`, or with --pair-column."
                if len(columns) == 2
                else "this model was trained on single texts. Leave out `pair`, or --pair-column."
            )
        return self._coder.classify_all(self._network, examples)

"""Naming relations with a fine-tuned model."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, overload

import torch

from spanbert_fast.errors import InputError
from spanbert_fast.tasks.classification.labels import Classification
from spanbert_fast.tasks.classification.network import ClassifierNetwork
from spanbert_fast.tasks.inference import TrainedModel
from spanbert_fast.tasks.relation.reading import SHAPE, Relation, relations_of
from spanbert_fast.tasks.relation.rows import RelationCoder
from spanbert_fast.training.config import Kernels, Precision

_Span = tuple[int, int] | str


class RelationExtractor:
    """Names the relation between two entities in a sentence. Make one with `from_pretrained`."""

    def __init__(self, _network: ClassifierNetwork, _coder: RelationCoder) -> None:
        self._network, self._coder = _network, _coder

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        device: str | torch.device | None = None,
        seq_len: int | None = None,
        precision: Precision = "auto",
        kernels: Kernels = "auto",
    ) -> Self:
        """Open a model that `finetune relation` wrote."""
        trained = TrainedModel(model, "relation", "relation")
        settings = trained.require("seq_len", "entities", "markers")
        length = trained.row_length(seq_len, settings["seq_len"])
        coder = RelationCoder(trained.tokenizer, length, settings["entities"], settings["markers"], trained.labels)
        network = ClassifierNetwork(trained.bert, coder.labels, coder.reads)
        return cls(trained.fill(network, device, precision, kernels), coder)

    @overload
    def __call__(
        self,
        text: str,
        subject: _Span,
        object: _Span,
        *,
        subject_type: str | None = None,
        object_type: str | None = None,
    ) -> Classification: ...
    @overload
    def __call__(self, text: Iterable[Mapping[str, Any]]) -> list[Classification]: ...

    def __call__(
        self,
        text: str | Iterable[Mapping[str, Any]],
        subject: _Span | None = None,
        object: _Span | None = None,
        *,
        subject_type: str | None = None,
        object_type: str | None = None,
    ) -> Classification | list[Classification]:
        """An entity is its characters, (start, end), or its words if the text has them once.

        For many at once, give a list of dicts with these arguments as keys, or of TACRED's records.
        """
        if isinstance(text, str):
            types = {"subject_type": subject_type, "object_type": object_type}
            return self._classify(
                relations_of([("the call", {"text": text, "subject": subject, "object": object} | types)])
            )[0]
        records = list(text) if isinstance(text, Iterable) else [text]
        if subject or object or not all(isinstance(record, Mapping) for record in records):
            raise InputError(f"give one text with its subject and object, or else only a list of dicts. {SHAPE}")
        return self._classify(relations_of((f"record {n}", own) for n, own in enumerate(records, start=1)))

    def _classify(self, relations: Sequence[Relation]) -> list[Classification]:
        self._coder.check(relations)
        return self._coder.classify_all(self._network, relations)

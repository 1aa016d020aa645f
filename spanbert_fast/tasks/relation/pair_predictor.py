"""Naming relations with a fine-tuned model."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, Self, overload

from spanbert_fast.documents.document import Document
from spanbert_fast.formats.pairs import SHAPE, relations_of
from spanbert_fast.inference.model import AnyDevice, FineTunedModel, Machine
from spanbert_fast.inference.opening import load_fine_tuned
from spanbert_fast.inference.predictor import Predictor, numbered
from spanbert_fast.inference.runtime import Runtime
from spanbert_fast.inference.trial import Sample
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import as_json_value
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.runtime.options import Kernels, PredictionPrecision
from spanbert_fast.tasks.label_prediction import Classification, likeliest, logits_of
from spanbert_fast.tasks.relation.pair_encoding import RelationEncoder, known_types

_Span = tuple[int, int] | str


class RelationExtractor(Predictor[Classification]):
    """Names the relation between two entities in a sentence. Make one with `from_pretrained`."""

    _NOUN = "example"
    _decisions_noun = "relations"

    def __init__(self, _runtime: Runtime, _encoder: RelationEncoder, _labels: Sequence[str]) -> None:
        self._runtime, self._encoder, self._label_names = _runtime, _encoder, _labels
        self._text_encoder = _encoder.text_encoder

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        revision: str | None = None,
        device: AnyDevice = None,
        seq_len: int | None = None,
        precision: PredictionPrecision = "auto",
        kernels: Kernels = "auto",
    ) -> Self:
        """Load a model that `finetune relation` wrote from single pairs."""
        trained = load_fine_tuned(model, revision, ["relation"], "relation")
        if "rules" in trained.settings:
            raise InputError(
                f"{trained.name}: it was trained on whole documents, and takes no single pair. Give it "
                "documents with their entities: use `spanbert-fast extract`, or Extractor in Python."
            )
        return cls(*opened(trained, seq_len, Machine(device, precision, kernels)))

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
            record = as_json_value({"text": text, "subject": subject, "object": object} | types)
            return self._all(list(relations_of([("the call", record)])))[0]
        records = list(text) if isinstance(text, Iterable) else [text]
        if subject or object or not all(isinstance(record, Mapping) for record in records):
            raise InputError(f"give one text with its subject and object, or else only a list of dicts. {SHAPE}")
        return self._all(records)

    def check(self, inputs: Iterable[Any]) -> int:
        return sum(1 for _ in self._encoder.checked(self._examples(inputs), DataReport()))

    def _examples(self, inputs: Iterable[Any]) -> Iterator[Document]:
        for kind, run in groupby(numbered(inputs), key=lambda item: type(item[1])):
            if kind is dict:
                yield from relations_of(run)
                continue
            for location, item in run:
                if kind is not Document or len(item.entities or ()) != 2:
                    raise InputError(f"{location}: this is of type {kind.__name__}, and no dict. {SHAPE}")
                yield item

    def _results(self, examples: Iterator[Document], report: DataReport | None) -> Iterator[Classification]:
        pairs = self._encoder.checked(examples, report)
        all_logits = logits_of(pairs, lambda pair: len(pair.text), self._encoder, self._runtime, report)
        return (likeliest(logits[0], self._label_names) for logits in all_logits)

    def _trial(self, samples: Sequence[Sample]) -> list[Any]:
        types, inputs = known_types(self._encoder.markers), []
        for number, (text, _, things) in enumerate(samples):
            subject, other = things[:2] if number % 3 else things[1::-1]
            inputs.append({"text": text, "subject": subject, "object": other, **types})
        return inputs

    def _decisions(self, result: Classification) -> list[Any]:
        return [result.label]


def opened(
    trained: FineTunedModel, seq_len: int | None, machine: Machine
) -> tuple[Runtime, RelationEncoder, Sequence[str]]:
    """What a `RelationExtractor` is made of."""
    settings, labels = trained.require("seq_len", "entities", "markers"), trained.labels
    length = trained.sequence_length(seq_len, settings["seq_len"])
    encoder = RelationEncoder(trained.text_encoder, length, settings["entities"], settings["markers"])

    def network(spec: EncoderSpec) -> Any:
        from spanbert_fast.tasks.label_head import LabelNetwork

        return LabelNetwork(spec, labels, encoder.selected)

    return trained.load(network, machine), encoder, labels

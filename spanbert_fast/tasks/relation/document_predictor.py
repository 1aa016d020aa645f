"""Finding the relations among a document's entities."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.data.tokenised import Tokenised
from spanbert_fast.documents.document import Document, Relation
from spanbert_fast.inference.documents import DocumentPredictor, WindowedPredictor, checked_threshold
from spanbert_fast.inference.model import AnyDevice, Machine
from spanbert_fast.inference.opening import load_fine_tuned
from spanbert_fast.inference.runtime import Runtime
from spanbert_fast.inference.trial import Sample
from spanbert_fast.model.sequence import SpannedText
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.runtime.options import Kernels, PredictionPrecision
from spanbert_fast.tasks.label_prediction import softmax
from spanbert_fast.tasks.relation.document_encoding import PairRules, windows_with_pairs
from spanbert_fast.tasks.relation.pair_by_pair import PairByPair, RelationPredictor, with_entities


class RelationFinder(RelationPredictor, WindowedPredictor[NDArray[np.intp]]):
    def __init__(
        self,
        runtime: Runtime,
        encoder: TextEncoder,
        seq_len: int,
        labels: Sequence[str],
        rules: PairRules,
        threshold: float,
        language: str = "en",
        skips_unknown_types: bool = False,
    ) -> None:
        super().__init__(runtime, encoder, _language=language)
        self._skips_unknown_types = skips_unknown_types
        self._seq_len, self._label_names, self._rules, self._threshold = seq_len, labels, rules, threshold

    def _examples(self, inputs: Iterable[Any]) -> Iterator[Document]:
        return with_entities(super()._examples(inputs), None if self._skips_unknown_types else self._rules.types)

    def _trial(self, samples: Sequence[Sample]) -> list[Any]:
        """With types that can be related, and each pair of types in turn."""
        pairs = list(self._rules.pairs)
        return [own.marked(pairs[at % len(pairs) :] + pairs[: at % len(pairs)]) for at, own in enumerate(samples)]

    def _parts(self, text: Tokenised) -> Iterator[tuple[SpannedText, NDArray[np.intp]]]:
        return windows_with_pairs(text, self._rules, self._text_encoder.template, self._seq_len)

    def _marked(self, text: Tokenised, results: Iterator[tuple[NDArray[np.intp], NDArray[np.float32]]]) -> Document:
        relations = decode(results, self._label_names, self._threshold)
        return replace(text.document.unmarked(), entities=text.document.entities, relations=relations)


def load_finder(
    model: str | os.PathLike[str],
    *,
    revision: str | None = None,
    device: AnyDevice = None,
    seq_len: int | None = None,
    threshold: float | None = None,
    skip_unknown_types: bool = False,
    precision: PredictionPrecision = "auto",
    kernels: Kernels = "auto",
) -> DocumentPredictor:
    """For any model that `finetune relation` wrote, from documents or from single pairs."""
    trained = load_fine_tuned(model, revision, ["relation"], "relation")
    least = checked_threshold(threshold, trained.settings.get("threshold", 0.5))
    if "rules" not in trained.settings:
        return PairByPair(trained, seq_len, least, Machine(device, precision, kernels), skip_unknown_types)
    settings = trained.require("seq_len", "labels", "rules", "head_width")
    labels, rules = settings["labels"], PairRules(**settings["rules"])
    length = trained.sequence_length(seq_len, settings["seq_len"])
    rules = replace(rules, max_distance=min(rules.max_distance, trained.text_encoder.template.room(length, 1) // 2))

    def network(spec: EncoderSpec) -> Any:
        from spanbert_fast.tasks.relation.document_head import PairNetwork

        return PairNetwork(spec, sum(rules.feature_sizes), len(labels), settings["head_width"])

    runtime = trained.load(network, Machine(device, precision, kernels))
    return RelationFinder(
        runtime, trained.text_encoder, length, labels, rules, least, settings.get("language", "en"), skip_unknown_types
    )


def decode(
    results: Iterable[tuple[NDArray[np.intp], NDArray[np.float32]]], labels: Sequence[str], threshold: float
) -> list[Relation]:
    relations = []
    for pairs_P2, logits_PL in results:
        probabilities_PL = softmax(logits_PL)[:, 1:]  # The first is that of no relation.
        for row in np.flatnonzero(probabilities_PL.max(1) >= threshold):
            (subject, other), label = pairs_P2[row].tolist(), probabilities_PL[row].argmax()
            relations.append(Relation(subject, other, labels[label], round(float(probabilities_PL[row, label]), 4)))
    return sorted(relations, key=lambda relation: (relation.subject, relation.object))

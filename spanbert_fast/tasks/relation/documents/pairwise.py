"""Running a model of single pairs on whole documents: one pass for each pair of entities within a sentence."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.documents.document import Document, Relation
from spanbert_fast.documents.sentences import sentence_edges
from spanbert_fast.inference.batching import groups
from spanbert_fast.inference.documents import DocumentPredictor
from spanbert_fast.inference.model import FineTunedModel, Machine
from spanbert_fast.inference.predictor import OnProgress, reported
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import muted
from spanbert_fast.tasks.relation import reading
from spanbert_fast.tasks.relation.documents.reading import with_entities
from spanbert_fast.tasks.relation.predictor import RelationExtractor, opened
from spanbert_fast.tasks.relation.scoring import negative_among

_FORWARD, _BACKWARD = "(e1,e2)", "(e2,e1)"
_ENTITIES_IN_A_GROUP, _ENTITIES_APART = 1024, 20


class PairByPair(DocumentPredictor):
    _reads_marks = True

    def __init__(
        self,
        trained: FineTunedModel,
        seq_len: int | None,
        threshold: float,
        machine: Machine,
        skips_unknown_types: bool,
    ) -> None:
        self._extractor = RelationExtractor(*opened(trained, seq_len, machine))
        self._threshold, self._skips_unknown_types = threshold, skips_unknown_types
        labels, settings = trained.labels, trained.settings
        self._masks = settings["markers"] if settings["entities"] == "masks" else None
        self._is_directed = any(label.endswith(_FORWARD) for label in labels)
        stored = settings.get("negative_label")
        self._negative = stored if stored in labels else negative_among(labels)
        if self._negative is None:
            raise InputError(
                f"{trained.name}: it has no label that means no relation, so it would relate every pair of a document. "
                "Give it single pairs, or train it with unrelated pairs too, labelled no_relation."
            )

    @property
    def _text_encoder(self) -> TextEncoder:
        return self._extractor._text_encoder

    def _documents_in(self, inputs: Iterable[Any]) -> Iterator[Document]:
        known = self._masks and {name.partition(":")[2] for name in self._masks}
        return with_entities(super()._documents_in(inputs), None if self._skips_unknown_types else known)

    def predict(self, inputs: Iterable[Any], *, on_progress: OnProgress | None = None) -> Iterator[Document]:
        batches = groups(self._documents_in(inputs), lambda d: 1 + len(d.entities or ()), _ENTITIES_IN_A_GROUP)
        return reported((document for group in batches for document in self._marked(group)), on_progress)

    def _marked(self, documents: list[Document]) -> Iterator[Document]:
        all_pairs = [dict(self._pairs(document)) for document in documents]
        with muted():
            results = iter(list(self._extractor.predict(example for pairs in all_pairs for example in pairs.values())))
        for document, pairs in zip(documents, all_pairs, strict=True):
            relations = []
            for ends, result in zip(pairs, islice(results, len(pairs)), strict=True):
                label, score = next(item for item in result.probabilities.items() if item[0] != self._negative)
                if score >= self._threshold:
                    subject, other = reversed(ends) if label.endswith(_BACKWARD) else ends
                    name = label.removesuffix(_FORWARD).removesuffix(_BACKWARD)
                    relations.append(Relation(subject, other, name, round(score, 4)))
            relations.sort(key=lambda relation: (relation.subject, relation.object))
            yield replace(document.unmarked(), entities=document.entities, relations=relations)

    def _pairs(self, document: Document) -> Iterator[tuple[tuple[int, int], reading.Relation]]:
        """Labels with a direction are for the two entities in the text's order."""
        entities, text = document.entities or (), document.text
        cuts, by_sentence = sentence_edges(document), defaultdict(list)
        for number, entity in sorted(enumerate(entities), key=lambda item: item[1].start):
            sentence = bisect_right(cuts, entity.start) - 1
            if entity.end <= cuts[sentence + 1]:
                by_sentence[sentence].append(number)
        for sentence, numbers in by_sentence.items():
            start, end = cuts[sentence : sentence + 2]
            for pair in (
                (one, other) for at, one in enumerate(numbers, 1) for other in numbers[at : at + _ENTITIES_APART]
            ):
                for ends in [pair] if self._is_directed else [pair, pair[::-1]]:
                    subject, other = (
                        reading.Entity(e.start - start, e.end - start, e.label) for e in map(entities.__getitem__, ends)
                    )
                    if self._takes(subject, other):
                        yield ends, reading.Relation("", text[start:end], subject, other, None, document.place)

    def _takes(self, subject: reading.Entity, other: reading.Entity) -> bool:
        if self._masks is None:
            return True
        are_apart = subject.end <= other.start or other.end <= subject.start
        return are_apart and f"subject:{subject.type}" in self._masks and f"object:{other.type}" in self._masks

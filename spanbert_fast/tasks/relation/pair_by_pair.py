"""Running a model of single pairs on whole documents: one pass for each pair of entities within a sentence."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Any, Self

from spanbert_fast.documents.document import Document, Entity, Relation
from spanbert_fast.documents.splitting import sentence_edges
from spanbert_fast.formats.pairs import negative_among, pair_document
from spanbert_fast.inference.documents import DocumentPredictor
from spanbert_fast.inference.model import FineTunedModel, Machine
from spanbert_fast.inference.runtime import Runtime, groups
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.tasks.labels import listed
from spanbert_fast.tasks.relation.pair_predictor import RelationExtractor, opened

_FORWARD, _BACKWARD = "(e1,e2)", "(e2,e1)"
_ENTITIES_IN_A_GROUP, _ENTITIES_APART = 1024, 20


class RelationPredictor(DocumentPredictor):
    _decisions_noun = "relations"
    _reads_marks = True

    def _decisions(self, result: Document) -> list[tuple[int, int, str]]:
        return [(relation.subject, relation.object, relation.label) for relation in result.relations or ()]


class PairByPair(RelationPredictor):
    def __init__(
        self,
        trained: FineTunedModel,
        seq_len: int | None,
        threshold: float,
        machine: Machine,
        skips_unknown_types: bool,
    ) -> None:
        self._extractor = RelationExtractor(*opened(trained, seq_len, machine))
        self._text_encoder = self._extractor._text_encoder
        self._threshold, self._skips_unknown_types = threshold, skips_unknown_types
        labels, settings = trained.labels, trained.settings
        self._masks = settings["markers"] if settings["entities"] == "masks" else None
        self._is_directed = any(label.endswith(_FORWARD) for label in labels)
        self._label_names = [label.removesuffix(_FORWARD).removesuffix(_BACKWARD) for label in labels]
        stored = settings.get("negative_label")
        self._negative = stored if stored in labels else negative_among(labels)
        if self._negative is None:
            raise InputError(
                f"{trained.name}: it has no label that means no relation, so it would relate every pair of a document. "
                "Give it single pairs, or train it with unrelated pairs too, labelled no_relation."
            )

    def _examples(self, inputs: Iterable[Any]) -> Iterator[Document]:
        known = self._masks and {name.partition(":")[2] for name in self._masks}
        return with_entities(super()._examples(inputs), None if self._skips_unknown_types else known)

    def _results(self, examples: Iterator[Document], report: DataReport | None) -> Iterator[Document]:
        for group in groups(examples, lambda document: 1 + len(document.entities or ()), _ENTITIES_IN_A_GROUP):
            yield from self._marked(group)

    def _through(self, wrap: Callable[[Runtime], Runtime]) -> Self:
        other = copy(self)
        other._extractor = self._extractor._through(wrap)
        return other

    def _marked(self, documents: list[Document]) -> Iterator[Document]:
        all_pairs = [dict(self._pairs(document)) for document in documents]
        examples = (example for pairs in all_pairs for example in pairs.values())
        results = self._extractor.predict(examples, report=DataReport())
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

    def _pairs(self, document: Document) -> Iterator[tuple[tuple[int, int], Document]]:
        """Labels with a direction are for the two entities in the text's order."""
        entities, text = document.entities or (), document.text
        cuts, by_sentence = sentence_edges(document), defaultdict(list)
        for number, entity in sorted(enumerate(entities), key=lambda item: item[1].start):
            sentence = bisect_right(cuts, entity.start) - 1
            if entity.end <= cuts[sentence + 1]:
                by_sentence[sentence].append(number)
        for sentence, numbers in by_sentence.items():
            start, end = cuts[sentence : sentence + 2]
            near = ((one, other) for at, one in enumerate(numbers, 1) for other in numbers[at : at + _ENTITIES_APART])
            for pair in near:
                for ends in [pair] if self._is_directed else [pair, pair[::-1]]:
                    subject, other = entities[ends[0]], entities[ends[1]]
                    if self._takes(subject, other):
                        shifted = [(e.start - start, e.end - start, e.label) for e in (subject, other)]
                        yield ends, pair_document("", text[start:end], shifted, None, document.place)

    def _takes(self, subject: Entity, other: Entity) -> bool:
        if self._masks is None:
            return (subject.start, subject.end) != (other.start, other.end)
        are_apart = subject.end <= other.start or other.end <= subject.start
        return are_apart and f"subject:{subject.label}" in self._masks and f"object:{other.label}" in self._masks


def with_entities(documents: Iterable[Document], known: Collection[str] | None) -> Iterator[Document]:
    """Pass them on, refusing any whose entities nobody has looked for, or are of a type that is not `known`."""
    for document in documents:
        if document.entities is None:
            raise InputError(
                f"{document.place}: no entities are marked in it, and relations hold between those. Give "
                "whole documents with their 'entities', or run `spanbert-fast extract` with an entity model too."
            )
        for entity in document.entities:
            if known is not None and entity.label not in known:
                raise InputError(
                    f"{document.place}: the relation model never saw an entity of the type {entity.label!r}, only "
                    f"{listed(sorted(filter(None, known)), 20)}, and could relate none. Use its types, or add "
                    "--skip-unknown-types."
                )
        yield document

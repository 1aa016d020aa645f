"""Entities from raw text, and from a list of terms that occur in it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from spanbert_fast.documents.document import Complete, Document, Entity
from spanbert_fast.formats.terms import TermMatcher, read_terms
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted, log
from spanbert_fast.tasks.entities.partial import fitting
from spanbert_fast.tasks.labels import listed
from spanbert_fast.tasks.span_teaching import SpanTeaching
from spanbert_fast.tasks.teaching import Record

_TEXTS_THAT_SHOW_CASE = 10_000
_FOR_A_TERM, _FEWEST_PASSAGES, _MOST_PASSAGES = 2, 200, 5000


class EntityTeaching(SpanTeaching):
    PART, HUB_HEAD, PRETRAINS = "entities", "ForTokenClassification", True

    def __init__(self, config: Any, train: Sequence[Document], dev: Sequence[Document]) -> None:
        super().__init__(config, train, dev)
        self._matcher: TermMatcher | None = None
        if config.terms:
            report = DataReport()
            self.terms = read_terms(config.terms, config.encoding, self.labels, report)
            report.show()
            self._matcher = TermMatcher(self.terms)
            self.set_labels({*(self.labels if train else ()), *self.terms.values()})

    def marked_by_terms(self, records: Callable[[], Iterator[Record]]) -> list[Document]:
        """A few passages for each term: those of which the terms cover the most, and so leave the least unmarked.

        What is unmarked is learned as no entity. That is wrong for the terms that the list lacks, but they are too rare
        in so few passages to be remembered, and the model goes by what they share with the listed ones. Where --train
        has more entities of a type than these passages, it alone says what is none.
        """
        if not self._matcher:
            return []
        self._matcher.learn_case(record["text"] for record in islice(records(), _TEXTS_THAT_SHOW_CASE))
        best: dict[str, list[tuple[float, str]]] = defaultdict(list)
        for record in records():
            entities = self._matcher(record["text"])
            passage = sum(len(entity.text) for entity in entities) / len(record["text"]), record["text"]
            for kept in (best[term] for term in {entity.text.casefold() for entity in entities}):
                if passage not in kept:
                    is_full = len(kept) >= max(_FOR_A_TERM, _FEWEST_PASSAGES / len(self.terms))
                    (heapq.heappushpop if is_full else heapq.heappush)(kept, passage)
        chosen = heapq.nlargest(_MOST_PASSAGES, {passage for kept in best.values() for passage in kept})
        documents = [Document(text=text, entities=self._matcher(text), place="--unlabelled") for _, text in chosen]
        found, given = (Counter(label for d in side for label in self.labels_in(d)) for side in (documents, self.train))
        if lacking := sorted(set(self.terms.values()) - found.keys() - given.keys()):
            raise InputError(
                f"{self.config.terms}: --unlabelled has none of its terms of the type {listed(lacking, 6)}. Give texts "
                "that have them, or take the type out of the list."
            )
        log(f"Terms      {len(best):,} of the {len(self.terms):,} occur, and mark {counted(len(documents), 'passage')}")
        complete = Complete(types=tuple(sorted(label for label in found if found[label] > given[label])))
        return [replace(document, complete=complete) for document in documents]

    def labelled(self, record: Record, prediction: Record) -> Record:
        """The list is believed before the teacher, unless that has learned from people where an entity ends."""
        labelled = super().labelled(record, prediction)
        if not self._matcher:
            return labelled
        terms, found = self._matcher(record["text"]), [Entity(**fields) for fields in labelled["entities"]]
        if self.train:
            terms = [term for term in terms if not any(_extends(entity, term) for entity in found)]
        entities = sorted([*terms, *fitting(found, terms, False)], key=lambda entity: (entity.start, -entity.end))
        return labelled | {"entities": [entity.to_dict() for entity in entities]}


def _extends(entity: Entity, term: Entity) -> bool:
    return entity.start <= term.start and term.end <= entity.end and entity.text != term.text

"""From raw documents to what is in them: an entity, a relation and a coreference model, run together."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import tee
from typing import Any, Self

from spanbert_fast.documents.clusters import Cluster
from spanbert_fast.documents.document import Document, Span
from spanbert_fast.inference.documents import DocumentPredictor
from spanbert_fast.inference.model import AnyDevice
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.io.errors import InputError
from spanbert_fast.runtime.options import Kernels, PredictionPrecision
from spanbert_fast.tasks.coref.predictor import CoreferenceResolver
from spanbert_fast.tasks.entities.predictor import EntityTagger
from spanbert_fast.tasks.relation.document_predictor import load_finder


class Extractor(DocumentPredictor):
    """Finds the entities, relations and clusters of texts of any length. Make one with `from_pretrained`."""

    def __init__(
        self, _tagger: EntityTagger | None, _finder: DocumentPredictor | None, _resolver: CoreferenceResolver | None
    ) -> None:
        self._tagger, self._finder, self._resolver = _tagger, _finder, _resolver
        self._reads_marks = _tagger is None and _finder is not None
        self._text_encoder = next(model._text_encoder for model in (_tagger, _finder, _resolver) if model)

    @classmethod
    def from_pretrained(
        cls,
        entities: str | os.PathLike[str] | None = None,
        relations: str | os.PathLike[str] | None = None,
        coref: str | os.PathLike[str] | None = None,
        *,
        entity_revision: str | None = None,
        relation_revision: str | None = None,
        coref_revision: str | None = None,
        entity_threshold: float | None = None,
        relation_threshold: float | None = None,
        skip_unknown_types: bool = False,
        language: str | None = None,
        device: AnyDevice = None,
        precision: PredictionPrecision = "auto",
        kernels: Kernels = "auto",
    ) -> Self:
        """Load any of the three models. With no entity model, relations are among the entities that each input has.

        The revisions are of models on the hub, and the thresholds are least probabilities. `language` is for the
        sentences of coreference, and by default the model's. With `skip_unknown_types`, an entity whose type the
        relation model never saw is no error.
        """
        if entities is None and relations is None and coref is None:
            raise InputError("name at least one model: for entities, for relations or for coref.")
        of_entities: dict[str, Any] = {"threshold": entity_threshold, "revision": entity_revision}
        of_relations: dict[str, Any] = {"threshold": relation_threshold, "revision": relation_revision}
        of_coref: dict[str, Any] = {"revision": coref_revision}
        for kind, model, own in (
            ("entity", entities, of_entities),
            ("relation", relations, of_relations),
            ("coreference", coref, of_coref),
        ):
            if model is None and (given := [name for name, value in own.items() if value is not None]):
                raise InputError(
                    f"there is a {given[0]} for the {kind} model, but no such model. Give both or neither."
                )
        shared: dict[str, Any] = {"device": device, "precision": precision, "kernels": kernels}
        of_relations["skip_unknown_types"], of_coref["language"] = skip_unknown_types, language
        return cls(
            None if entities is None else EntityTagger.from_pretrained(entities, **of_entities, **shared),
            None if relations is None else load_finder(relations, **of_relations, **shared),
            None if coref is None else CoreferenceResolver.from_pretrained(coref, **of_coref, **shared),
        )

    def _results(self, examples: Iterator[Document], report: DataReport | None) -> Iterator[Document]:
        documents = examples
        for model in filter(None, (self._tagger, self._finder)):
            documents = model.predict(documents, report=report)
        if not self._tagger and not self._finder:
            documents = (document.unmarked() for document in documents)
        return _with_clusters(documents, self._resolver) if self._resolver else documents

    def check(self, inputs: Iterable[Any]) -> int:
        return self._finder.check(inputs) if self._finder and self._reads_marks else super().check(inputs)


def _with_clusters(documents: Iterable[Document], resolver: CoreferenceResolver) -> Iterator[Document]:
    waiting, read = tee(documents)
    for clusters, document in zip(resolver.predict(document.text for document in read), waiting, strict=True):
        yield replace(
            document, clusters=[Cluster(Span(m.start, m.end, m.text) for m in cluster) for cluster in clusters]
        )

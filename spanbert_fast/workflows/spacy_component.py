"""`Extractor` as a component of a spaCy pipeline. spaCy imports this for every pipeline, so it imports little."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup
from spacy.util import filter_spans, minibatch

from spanbert_fast.documents.document import Document, Entity, Relation
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import atomic


class SpanRelation(NamedTuple):
    subject: Span
    label: str
    object: Span
    score: float | None


class Component:
    """The models are loaded on first use: a saved pipeline is built from its settings before it is shown its files."""

    def __init__(
        self,
        models: Mapping[str, str],
        settings: Mapping[str, Any],
        spans_key: str,
        span_cluster_prefix: str,
        overwrite_ents: bool,
    ) -> None:
        self.models, self._settings = dict(models), settings
        self.spans_key, self.span_cluster_prefix, self.overwrite_ents = spans_key, span_cluster_prefix, overwrite_ents

    @cached_property
    def extractor(self) -> Any:
        from spanbert_fast.workflows.extract import Extractor

        return Extractor.from_pretrained(**{**self._settings, **self.models})

    def __call__(self, doc: Doc) -> Doc:
        return self.annotate(doc, self.extractor(self._given(doc)))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            for doc, document in zip(batch, self.extractor.predict(map(self._given, batch)), strict=True):
                yield self.annotate(doc, document)

    def _given(self, doc: Doc) -> Document:
        """With no entity model, relations are among the entities of earlier components."""
        if "entities" in self.models or "relations" not in self.models:
            return Document(text=doc.text)
        return Document(text=doc.text, entities=[Entity(e.start_char, e.end_char, e.text, e.label_) for e in doc.ents])

    def annotate(self, doc: Doc, document: Document) -> Doc:
        """Put into `doc` what was found in its text."""
        if document.entities is not None:
            self._set_entities(doc, document.entities, document.relations)
        if document.clusters is not None:
            prefix = f"{self.span_cluster_prefix}_"
            for key in [key for key in doc.spans if key.startswith(prefix) and key.removeprefix(prefix).isdigit()]:
                del doc.spans[key]
            for number, cluster in enumerate(document.clusters, start=1):
                mentions = [_aligned(doc, mention.start, mention.end) for mention in cluster]
                doc.spans[f"{prefix}{number}"] = list({(span.start, span.end): span for span in mentions}.values())
        return doc

    def _set_entities(self, doc: Doc, entities: Sequence[Entity], relations: Sequence[Relation] | None) -> None:
        if "entities" in self.models:
            spans = [_aligned(doc, entity.start, entity.end, entity.label) for entity in entities]
            # Of two on the same tokens, `filter_spans` keeps the first.
            surest_first = [spans[n] for n in sorted(range(len(spans)), key=lambda n: -(entities[n].score or 0))]
            first, second = (surest_first, doc.ents) if self.overwrite_ents else (doc.ents, surest_first)
            doc.set_ents(_without_overlaps(first, second))
        else:
            spans = list(doc.ents)
        attrs: dict[str, Any] = {"scores": [entity.score for entity in entities]}
        attrs["offsets"] = [[entity.start, entity.end] for entity in entities]
        if relations is not None:
            attrs["spanbert_relations"] = [relation.to_dict() for relation in relations]
        doc.spans[self.spans_key] = SpanGroup(doc, name=self.spans_key, attrs=attrs, spans=spans)

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Models in folders are copied, so that the pipeline can be moved. One on the hub stays a name."""
        for name in ("entities", "relations", "coref"):
            copy = Path(path, name)
            if name in self.models and Path(self.models[name]).is_dir():
                with atomic(copy) as temporary:  # The copy that it replaces may be the model in use.
                    temporary.mkdir()
                    for file in filter(Path.is_file, Path(self.models[name]).iterdir()):
                        shutil.copyfile(file, temporary / file.name)
            elif copy.is_dir():
                shutil.rmtree(copy)  # An earlier save's, which `from_disk` would take.

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> "Component":
        self.models |= {name: str(Path(path, name).absolute()) for name in self.models if Path(path, name).is_dir()}
        vars(self).pop("extractor", None)
        return self


def _aligned(doc: Doc, start: int, end: int, label: str = "") -> Span:
    """All the tokens that these characters touch."""
    span = doc.char_span(start, end, label, alignment_mode="expand")
    assert span is not None  # That is for offsets outside the text.
    return span


def _without_overlaps(first: Sequence[Span], second: Sequence[Span]) -> list[Span]:
    """The longest of the first, and then the longest of the second that fit between them."""
    kept = filter_spans(first)
    taken = {index for span in kept for index in range(span.start, span.end)}
    return kept + filter_spans(span for span in second if taken.isdisjoint(range(span.start, span.end)))


def _relations(doc: Doc) -> list[SpanRelation]:
    """They are stored with their spans as plain values, which a `DocBin` keeps."""
    return [
        SpanRelation(group[stored["subject"]], stored["label"], group[stored["object"]], stored.get("score"))
        for group in doc.spans.values()
        for stored in group.attrs.get("spanbert_relations", ())
    ]


Doc.set_extension("spanbert_relations", getter=_relations, force=True)


@Language.factory(
    "spanbert_fast",
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type"],
    default_config={
        "entities": None,
        "relations": None,
        "coref": None,
        "entity_revision": None,
        "relation_revision": None,
        "coref_revision": None,
        "entity_threshold": None,
        "relation_threshold": None,
        "device": None,
        "precision": "auto",
        "kernels": "auto",
        "spans_key": "sc",
        "span_cluster_prefix": "coref_clusters",
        "overwrite_ents": False,
        "skip_unknown_types": False,
    },
)
def make_component(
    nlp: Language,
    name: str,
    entities: str | None,
    relations: str | None,
    coref: str | None,
    entity_revision: str | None,
    relation_revision: str | None,
    coref_revision: str | None,
    entity_threshold: float | None,
    relation_threshold: float | None,
    device: str | None,
    precision: str,
    kernels: str,
    spans_key: str,
    span_cluster_prefix: str,
    overwrite_ents: bool,
    skip_unknown_types: bool,
) -> Component:
    given = {"entities": entities, "relations": relations, "coref": coref}
    models = {kind: model for kind, model in given.items() if model is not None}
    if not models:
        raise InputError(f'{name} has no model. Name one, as in config={{"entities": "runs/entities/model"}}.')
    thresholds = {"entity_threshold": entity_threshold, "relation_threshold": relation_threshold}
    settings = {
        **thresholds,
        "entity_revision": entity_revision,
        "relation_revision": relation_revision,
        "coref_revision": coref_revision,
        "skip_unknown_types": skip_unknown_types,
        "language": nlp.lang or "en",
        "device": device,
        "precision": precision,
        "kernels": kernels,
    }
    return Component(models, settings, spans_key, span_cluster_prefix, overwrite_ents)

"""spaCy's DocBin files, read through spaCy."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spanbert_fast.formats.draft import Annotation, Draft, Link
from spanbert_fast.io.data_report import Note
from spanbert_fast.io.errors import InputError, first_line, import_extra

SUFFIX = ".spacy"
_RELATIONS = ("._.", "rel", None, None)  # `doc._.rel`, as spaCy's example project for relations fills it.


def read_docbin(path: Path, note: Note) -> Iterator[tuple[str, Draft]]:
    """Each with its location."""
    spacy, data = import_extra("spacy", f"{path}: a .spacy file"), path.read_bytes()
    try:
        for number, doc in enumerate(spacy.tokens.DocBin().from_bytes(data).get_docs(spacy.vocab.Vocab()), start=1):
            location = f"{path}: document {number}"
            yield location, _draft(doc, location, note)
    except (ValueError, LookupError, TypeError, zlib.error) as error:
        raise InputError(
            f"{path}: cut short, damaged or not a DocBin ({first_line(error)[:80]}). Save it again with "
            "`DocBin.to_disk`."
        ) from None


def _draft(doc: Any, location: str, note: Note) -> Draft:
    draft = Draft(doc.text, words=[(token.idx, token.idx + len(token)) for token in doc], is_exported=True)
    if doc.has_annotation("SENT_START"):
        draft.sentences = [(sentence.start_char, sentence.end_char) for sentence in doc.sents]
    marks = [Annotation(span.start, span.end, span.label_, key=span.start) for span in doc.ents]
    clusters = []
    for name, spans in doc.spans.items():
        if name.startswith("coref_clusters"):
            clusters.append([Annotation(span.start, span.end) for span in spans])
            continue
        for span in spans:
            if span.label_ and len(span):
                marks.append(Annotation(span.start, span.end, span.label_))
            else:
                note("a span that has no label or no word is left out", location, span.text, lost="entities")
    if doc.has_annotation("ENT_IOB") or len(doc.spans) > len(clusters):
        draft.entities = marks
    if doc.has_annotation("ENT_IOB") and len(doc.spans) == len(clusters):
        draft.unknown = [Annotation(token.i, token.i + 1) for token in doc if not token.ent_iob]
    draft.may_be_unopened = draft.entities == []
    if isinstance(pairs := doc.user_data.get(_RELATIONS), dict):
        draft.relations = [
            Link(subject, other, label) for (subject, other), scores in pairs.items() for label in _chosen(scores)
        ]
    draft.clusters, draft.labels = clusters or None, _chosen(doc.cats) if doc.cats else None
    return draft


def _chosen(scores: Any) -> list[str]:
    return [label for label, score in dict(scores).items() if score >= 0.5]

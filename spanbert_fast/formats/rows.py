"""Results as a table: the rows of documents, and writing rows as CSV or Parquet."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from spanbert_fast.documents.clusters import Cluster
from spanbert_fast.documents.document import Document
from spanbert_fast.documents.splitting import sentence_around, sentence_edges
from spanbert_fast.formats.reading import as_document
from spanbert_fast.formats.tables import table_lines
from spanbert_fast.io.parquet_files import parquet_bytes

Row = dict[str, Any]
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
_ROLES = ("subject", "object")
_OF_AN_END = {"": str, "_label": str, "_start": int, "_end": int}
_OF_A_SPAN = {"id": str, "kind": str, "start": int, "end": int, "text": str, "label": str, "score": float}


class Rows(NamedTuple):
    columns: Mapping[str, type]
    """A cell is of its column's type, or None. A list holds strings."""
    rows: Iterable[Row]


def table_bytes(table: Rows, suffix: str) -> Iterator[bytes]:
    if suffix == ".parquet":
        return parquet_bytes(*table)
    cells = (
        [
            json.dumps(row[name], ensure_ascii=False) if kind is list else row[name]
            for name, kind in table.columns.items()
        ]
        for row in table.rows
    )
    return table_lines(chain([list(table.columns)], cells), "\t" if suffix == ".tsv" else ",")


def rows(documents: Document | Iterable[Document | Mapping[str, Any]]) -> list[Row]:
    """A dict for each entity, relation and mention, as in a `.csv` of `extract`. `pandas.DataFrame` takes the list.

    Give it what an `EntityTagger` or an `Extractor` returns, or the records of `predict`.
    """
    given = [documents] if isinstance(documents, Document | Mapping | str) else documents
    return list(rows_of(as_document(item, f"document {number}") for number, item in enumerate(given, 1)).rows)


def rows_of(documents: Iterable[Document], with_entities: bool = True) -> Rows:
    """The columns suit the parts that the first document has."""
    documents = iter(documents)
    first = next(documents, Document(text=""))
    columns: dict[str, type] = {**_OF_A_SPAN}
    if first.relations is not None:
        columns |= {role + ending: kind for role in _ROLES for ending, kind in _OF_AN_END.items()}
    if first.clusters is not None:
        columns["cluster"] = int
    columns["sentence"] = str

    def filled(document: Document) -> Iterator[Row]:
        marks, text = sorted(_marks(document, with_entities), key=lambda mark: mark["start"]), document.text
        edges = sentence_edges(document) if marks else []
        for mark in marks:
            start, end = mark["start"], mark["end"]
            sentence = text[slice(*sentence_around(text, edges, start, end))]
            yield dict.fromkeys(columns) | mark | {"id": document.id, "text": text[start:end], "sentence": sentence}

    return Rows(columns, chain.from_iterable(map(filled, chain([first], documents))))


def _marks(document: Document, with_entities: bool) -> Iterator[Row]:
    entities = document.entities or ()
    for entity in entities if with_entities else ():
        yield {"kind": "entity", "start": entity.start, "end": entity.end, "label": entity.label, "score": entity.score}
    for relation in document.relations or ():
        ends = entities[relation.subject], entities[relation.object]
        row = {"kind": "relation", "label": relation.label, "score": relation.score}
        for role, end in zip(_ROLES, ends, strict=True):
            cells = end.text, end.label or None, end.start, end.end
            row |= {role + ending: cell for ending, cell in zip(_OF_AN_END, cells, strict=True)}
        yield row | {"start": min(end.start for end in ends), "end": max(end.end for end in ends)}
    for number, cluster in enumerate(filter(None, document.clusters or ())):
        name = Cluster(cluster).representative.text
        for mention in cluster:
            yield {"kind": "mention", "start": mention.start, "end": mention.end, "label": name, "cluster": number}

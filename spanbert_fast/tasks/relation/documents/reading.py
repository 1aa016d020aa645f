"""The documents in which relations are to be found."""

from collections.abc import Collection, Iterable, Iterator

from spanbert_fast.documents.document import Document
from spanbert_fast.io.errors import InputError
from spanbert_fast.tasks.labelling.labels import listed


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

"""Find the entities, relations and clusters in documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spanbert_fast.cli.flags import parse
from spanbert_fast.documents.reading import ReadingConfig
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import Names
from spanbert_fast.tasks.config import InputConfig
from spanbert_fast.tasks.document_prediction import DocumentPrediction
from spanbert_fast.workflows.predict import run_command


@dataclass(kw_only=True, frozen=True)
class _Models:
    entities: str | Path | None = None
    """A folder that `finetune entities` wrote, or any model for token classification."""
    relations: str | Path | None = None
    """A folder that `finetune relation` wrote. With no --entities, it relates those that the input has marked."""
    coref: str | Path | None = None
    """A folder that `finetune coref` wrote."""


@dataclass(kw_only=True, frozen=True)
class Flags(ReadingConfig, InputConfig, _Models):
    """Run any of an entity, a relation and a coreference model, and write a record for each document."""

    input: Names
    """Files, folders or patterns: plain text, JSON Lines with a text, or any data that `finetune entities` reads."""
    out: str | Path | None = None
    """JSON Lines, or as .html a page to look at. Left out: standard output."""
    entity_threshold: float | None = None
    """The least probability of an entity. Lower finds more."""
    relation_threshold: float | None = None
    """Likewise of a relation."""
    skip_unknown_types: bool = False
    """Relate no entity of a type that the relation model never saw, instead of stopping at one."""
    language: str | None = None
    """For splitting the sentences of coreference; by default, the model's own."""

    def __post_init__(self) -> None:
        InputConfig.__post_init__(self)
        ReadingConfig.__post_init__(self)
        if self.entities is None and self.relations is None and self.coref is None:
            raise InputError("name at least one model, with --entities, --relations or --coref.")


class _Extraction(DocumentPrediction):
    def open(self) -> Any:
        from spanbert_fast.workflows.extract import Extractor

        names = (
            "entities",
            "relations",
            "coref",
            "entity_threshold",
            "relation_threshold",
            "skip_unknown_types",
            "language",
        )
        return Extractor.from_pretrained(
            **{name: getattr(self.config, name) for name in (*names, "device", "precision", "kernels")}
        )


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "extract", arguments)
    run_command(_Extraction(flags, reads_entities=bool(flags.relations and not flags.entities)), "document")

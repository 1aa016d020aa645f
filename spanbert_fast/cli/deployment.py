"""The commands for putting models to work: `extract`, `export` and `doctor`."""

from dataclasses import dataclass
from pathlib import Path

from spanbert_fast.cli.flags import Given
from spanbert_fast.formats.reading import ReadingConfig
from spanbert_fast.io.errors import InputError, RunError
from spanbert_fast.io.messages import counted
from spanbert_fast.io.settings import Settings, values_of
from spanbert_fast.io.sources import Names
from spanbert_fast.runtime.options import Device, Precision
from spanbert_fast.tasks.config import InputConfig
from spanbert_fast.tasks.document_files import DocumentFiles
from spanbert_fast.workflows.predict import run_command


@dataclass(kw_only=True, frozen=True)
class _Models:
    entities: str | Path | None = None
    """A folder that `finetune entities` wrote, or any model for token classification."""
    relations: str | Path | None = None
    """A folder that `finetune relation` wrote. With no --entities, it relates those that the input has marked."""
    coref: str | Path | None = None
    """A folder that `finetune coref` wrote, or its export."""
    entity_revision: str | None = None
    """Of an entity model on the hub: a branch, a tag or a commit."""
    relation_revision: str | None = None
    """Likewise of a relation model."""
    coref_revision: str | None = None
    """Likewise of a coreference model."""


@dataclass(kw_only=True, frozen=True)
class ExtractFlags(ReadingConfig, InputConfig, _Models):
    """Run any of an entity, a relation and a coreference model, and write a record for each document."""

    input: Names
    """Files, folders or patterns: plain text, JSON Lines with a text, or any data that `finetune entities` reads."""
    out: str | Path | None = None
    """JSON Lines; as .csv or .parquet, a table; as .html, a page to look at. Left out: standard output."""
    entity_threshold: float | None = None
    """The least probability of an entity. Lower finds more."""
    relation_threshold: float | None = None
    """Likewise of a relation."""
    skip_unknown_types: bool = False
    """Relate no entity of a type that the relation model never saw, instead of stopping at one."""
    language: str | None = None
    """For splitting the sentences of coreference; by default, the model's own."""

    def _check(self) -> None:
        if self.entities is None and self.relations is None and self.coref is None:
            raise InputError("name at least one model, with --entities, --relations or --coref.")


def run_extract(given: Given) -> None:
    flags = ExtractFlags(**given)
    reads_entities = bool(flags.relations and not flags.entities)
    run_command(DocumentFiles(flags, "spanbert_fast.workflows.extract:Extractor.from_pretrained", reads_entities))


@dataclass(kw_only=True, frozen=True)
class ExportFlags(Settings):
    """Write a model for any task as ONNX, and check it against the original."""

    model: str
    """A folder that `finetune` wrote, or any model that `predict` takes."""
    out: str | Path
    """A new folder, or an earlier export."""
    int8: bool = False
    """Round the weights to 8 bits. That is smaller and faster, and changes a few results."""
    check: Names | None = None
    """Data as for `predict`, needing no flags. The two are compared on a sample; left out, on built-in texts."""
    revision: str | None = None
    """Of a model on the hub: a branch, a tag or a commit."""
    tokenizer: str | None = None
    """For a model for questions or classification that comes with none."""


def run_export(given: Given) -> None:
    flags = ExportFlags(**given)

    from spanbert_fast.workflows.export import export

    export(**values_of(flags))


@dataclass(kw_only=True, frozen=True)
class DoctorFlags(Settings):
    """Check the installation, the GPU and the kernels."""

    device: Device = "auto"
    """auto is the GPU on a machine that has one, and otherwise the CPU."""
    precision: Precision = "auto"
    """The precision to check the kernels in."""


def run_doctor(given: Given) -> None:
    flags = DoctorFlags(**given)

    from spanbert_fast.workflows.doctor import examine

    problems = 0
    for finding in examine(flags.device, flags.precision):
        print(f"{'PROBLEM' if finding.is_problem else 'ok':<9}{finding.subject:<16}{finding.text}", flush=True)
        if finding.is_problem:
            problems += 1
    if problems:
        raise RunError(f"found {counted(problems, 'problem')}; each is marked above, with its hint.")

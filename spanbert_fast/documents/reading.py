"""Reading documents: from plain text, from the records that `extract` writes, and from annotation tools' files."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from spanbert_fast.data.config import check_encoding
from spanbert_fast.documents.document import UNLABELLED, Document, Entity
from spanbert_fast.documents.formats import brat, docbin, pubtator
from spanbert_fast.documents.formats.building import built, convention_of
from spanbert_fast.documents.formats.columns import NamedColumns, columns_of, read_columns
from spanbert_fast.documents.formats.draft import Draft
from spanbert_fast.documents.formats.fields import SHAPE
from spanbert_fast.documents.formats.label_studio import each_task_once, newest_annotations
from spanbert_fast.documents.formats.records import as_records, draft_of, is_document
from spanbert_fast.documents.unopened import unopened_among
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input, open_input
from spanbert_fast.io.json_files import JSON_LINES, RECORD_FILES
from spanbert_fast.io.messages import Finding, Tally, muted
from spanbert_fast.io.parquet_files import PARQUET, names_in_lists
from spanbert_fast.io.paths import files_under
from spanbert_fast.io.sources import Source, as_json_value, can_be_read_twice, file_name, is_folder, with_folders_opened
from spanbert_fast.io.text_files import PLAIN_TEXT, content_suffix

_COLUMNS = ("conll", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
_OF_TOOLS = (*JSON_LINES, *_COLUMNS, docbin.SUFFIX, pubtator.SUFFIX)
ANNOTATED = (_OF_TOOLS, PARQUET, (".json",), (".txt", ".tsv", ".csv"))
ANY = ((*PLAIN_TEXT, *_OF_TOOLS), PARQUET, (".json",))
_LONG_LINE = 9000
_VOTERS_IN_PREDICTION = 1000  # So many records vote on their offsets together, which bounds the memory.
_LABELLED = (
    "Give brat's .ann files with their texts, columns of words and tags, PubTator, spaCy's .spacy, an export of "
    f"doccano, Label Studio or Prodigy, or JSON Lines. {SHAPE}"
)
_UNLABELLED = 'Give plain text, or JSON Lines or Parquet with rows such as {"id": "a", "text": "..."}.'


@dataclass(kw_only=True, frozen=True)
class ReadingConfig:
    encoding: str = "utf-8-sig"
    """Of documents in text files, brat's files and columns, such as latin-1. JSON is always UTF-8."""
    word_column: str | None = None
    """In a file with a word on each line: the column of words, by its number from 1 or by its name in the header."""
    tag_column: str | None = None
    """Likewise the column of tags, if it has several."""

    def __post_init__(self) -> None:
        check_encoding(self.encoding)


@dataclass(kw_only=True, frozen=True)
class LabelledConfig(ReadingConfig):
    empty_texts: Literal["auto", "negative", "unlabelled"] = "auto"
    """Whether a text with no entity truly has none, or was never opened. auto judges by the others."""


_AS_USUAL = LabelledConfig()


def read_documents(
    source: Source, *, is_labelled: bool, config: ReadingConfig = _AS_USUAL, with_marks: bool = True
) -> Iterator[Document]:
    """Unless it `is_labelled`, a text file is one document, and a record needs only its text."""
    with Tally("case") as faults:
        yield from (document for document, _ in _documents(source, is_labelled, config, faults, with_marks))


def documents_in(
    sources: Sequence[Source], needs: str, config: LabelledConfig = _AS_USUAL, report: list[Finding] | None = None
) -> list[Document]:
    """To train on or to score against. Each has the part that it `needs`, "entities" or "relations".

    One that nobody has labelled has it empty, and is `complete` nowhere.
    """
    with Tally("case", report) as faults:
        found = _each_text_once([list(_documents(f, True, config, faults)) for f in annotated_files(sources)], faults)
        if not any(getattr(document, needs) for document, _ in found):
            names = ", ".join(map(str, sources[:3])) + (", ..." if len(sources) > 3 else "")
            raise InputError(f"{names}: no document has any {needs}. {_LABELLED}")
        documents = []
        for document in _with_unopened_marked(found, config.empty_texts):
            if document.complete == UNLABELLED and not document.entities and not document.dropped:
                faults.add("a text that nobody has labelled is neither learned nor scored", document.place)
                documents.append(replace(document, entities=[], relations=[]))
            elif getattr(document, needs) is None:
                fault = f"a document is left out, since it was not marked for {needs}"
                faults.add(fault, document.place, lost="example")
            else:
                documents.append(document)
    return documents


def _each_text_once(files: Sequence[list[tuple[Document, bool]]], faults: Tally) -> list[tuple[Document, bool]]:
    """Tools export a task, with its id, in a file for each member or annotation. The copy with most labels stays."""
    kept: list[tuple[Document, bool]] = []
    in_earlier_files: dict[tuple[str, str], int] = {}
    for found in files:
        in_this_file = {}
        for item in found:
            key = item[0].id, item[0].text
            if (at := in_earlier_files.get(key)) is None:
                in_this_file[key] = len(kept)
                kept.append(item)
                continue
            kept[at], (other, _) = sorted([kept[at], item], key=lambda copy: -len(copy[0].entities or ()))
            if other.entities and other != kept[at][0]:
                faults.add("a copy of a text is left out, since another has as many labels or more", other.place)
        in_earlier_files |= in_this_file
    return kept


def _with_unopened_marked(found: Sequence[tuple[Document, bool]], empty_texts: str) -> list[Document]:
    """Each comes with whether it may be unopened. Those that are come back as unlabelled."""
    documents = [document for document, _ in found]
    empty = [document for document, may_be in found if may_be and empty_texts != "negative"]
    unopened = set(map(id, unopened_among(documents, empty) if empty_texts == "auto" else empty))
    return [replace(document, complete=UNLABELLED) if id(document) in unopened else document for document in documents]


def annotated_files(sources: Sequence[Source]) -> list[Source]:
    """With folders opened, and with each of brat's pairs once."""
    files: dict[object, Source] = {}
    for source in sources:
        inside = list(files_under(source)) if isinstance(source, Path) and source.is_dir() else []
        if any(content_suffix(file) == brat.SUFFIX for file in inside):
            of_brat = (brat.SUFFIX, ".txt", ".conf")
            found = with_folders_opened([source], of_brat, _OF_TOOLS, is_input=_is_of_brat)
            found = [file for file in found if not str(file).endswith(".conf")]
        elif inside and all(file.name.isdecimal() for file in inside):  # As Label Studio names them in a storage.
            found = list(newest_annotations(inside))
        else:
            found = with_folders_opened([source], *ANNOTATED)
        for file in found:
            is_pair = isinstance(file, Path) and brat.is_brat(file)
            name = brat.beside(Path(str(file)), brat.SUFFIX) if is_pair else file
            files.setdefault(os.path.realpath(name) if isinstance(name, Path) else name, file)
    return list(files.values())


def as_document(item: str | Mapping[str, Any] | Document, place: str, with_marks: bool = True) -> Document:
    """What a program gives to a predictor."""
    if isinstance(item, Document):
        if not isinstance(item.text, str) or not all(isinstance(entity, Entity) for entity in item.entities or ()):
            raise InputError(
                f"{place}: this Document's text or entities are of other types. Make it with `Document.from_dict`."
            )
        return item
    if not isinstance(item, str | Mapping):
        raise InputError(f"{place}: this is of type {type(item).__name__}. Give a string, a dict or a Document.")
    with Tally("case") as faults:
        draft = Draft(item) if isinstance(item, str) else draft_of(as_json_value(item), place, False, faults)
        return built(draft if with_marks else draft.unmarked(), "", place, faults)


def holds_documents(source: Source) -> bool:
    """Whether relations come in whole documents, and not as single pairs. What can be read only once is not read."""
    try:
        with muted():
            if is_folder(source):
                source = annotated_files([source])[0]
            if isinstance(source, Path) and (brat.is_brat(source) or source.suffix.lower() == docbin.SUFFIX):
                return True
            if not can_be_read_twice(source):
                return False
            with open_input(source, _LABELLED) as file:
                if not file.has_records:
                    return pubtator.is_pubtator(file.start) or columns_of(file, False, NamedColumns()) is not None
                file.rewrite = as_records
                return any(is_document(record) for _, record in islice(file.records(SHAPE), 100))
    except InputError:  # The reader of pairs meets the same fault, and reports it.
        return False


def _is_of_brat(path: Path) -> bool:
    """Its texts and its settings are then not named as files that were passed over."""
    return path.is_file() and (brat.is_brat(path) or content_suffix(path) != ".txt")


def _documents(
    source: Source, is_labelled: bool, config: ReadingConfig, faults: Tally, with_marks: bool = True
) -> Iterator[tuple[Document, bool]]:
    """Each with whether it may be unopened."""
    name, number = file_name(source), 0
    drafts = ((place, d if with_marks else d.unmarked()) for place, d in _drafts(source, is_labelled, config, faults))
    together = None if is_labelled else _VOTERS_IN_PREDICTION if with_marks and can_be_read_twice(source) else 1
    while group := list(islice(drafts, together)):
        convention = convention_of([draft for _, draft in group], str(source), faults)
        for place, draft in group:
            number += 1
            unnamed = f"{name}:{number}" if name else str(number)
            yield built(draft, unnamed, place, faults, convention), draft.may_be_unopened
    if not number:
        raise InputError(f"{source}: it holds no document. {_LABELLED if is_labelled else _UNLABELLED}")


def _drafts(source: Source, is_labelled: bool, config: ReadingConfig, faults: Tally) -> Iterator[tuple[str, Draft]]:
    """Each with its place."""
    encoding, named = config.encoding, NamedColumns(config.word_column, config.tag_column)
    formats = _LABELLED if is_labelled else _UNLABELLED
    suffix, remedy = (
        content_suffix(source) if isinstance(source, Path) else "",
        "Name the file's encoding with --encoding.",
    )
    if suffix in RECORD_FILES:
        encoding, remedy = "utf-8-sig", "Save it as UTF-8."
    if isinstance(source, Path) and brat.is_brat(source) and (is_labelled or content_suffix(source) == brat.SUFFIX):
        yield str(source), brat.read_brat(source, encoding, remedy, faults)
        return
    if isinstance(source, Path) and source.suffix.lower() == docbin.SUFFIX and not source.is_dir():
        yield from docbin.read_docbin(source, faults)
        return
    with open_input(source, formats, encoding, remedy, newline="") as file:
        if "\0" in file.start:
            raise InputError(f"{file}: it holds NUL characters, so it is UTF-16 or is not text. {remedy}")
        if file.has_records and (
            is_labelled or suffix not in PLAIN_TEXT or _is_json(file.start.strip().partition("\n")[0])
        ):
            yield from _records(file, is_labelled, formats, faults)
        elif pubtator.is_pubtator(file.start):
            yield from pubtator.read_pubtator(file, faults)
        elif columns := columns_of(file, is_labelled, named, suffix.endswith(_COLUMNS)):
            yield from read_columns(file, columns, faults)
        elif is_labelled and not file.start.strip():
            raise InputError(f"{file}: it is empty. {formats}")
        elif is_labelled:
            raise InputError(f"{file}: this is not JSON, and has no column of tags and no .ann beside it. {formats}")
        else:
            yield str(file), Draft(file.prose(formats), file_name(source))


def _is_json(line: str) -> bool:
    """A very long one is cut, and is given the benefit of the doubt."""
    try:
        json.loads(line)
    except ValueError:
        return len(line) >= _LONG_LINE
    return True


def _records(file: Input, is_labelled: bool, formats: str, faults: Tally) -> Iterator[tuple[str, Draft]]:
    names, file.rewrite = None, as_records
    for place, record in each_task_once(file.records(formats), faults):
        if names is None:  # Only now is the file known to be sound.
            names = names_in_lists(Path(str(file))) if file.suffix in PARQUET else {}
        for column in names.keys() & record.keys():
            numbered = dict(enumerate(names[column]))
            record[column] = record[column] and [numbered.get(number, number) for number in record[column]]
        yield place, draft_of(record, place, is_labelled, faults)

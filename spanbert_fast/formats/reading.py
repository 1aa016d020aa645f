"""Reading documents: from plain text, from the records that `extract` writes, and from annotation tools' files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from spanbert_fast.documents.document import UNLABELLED, Document, Entity
from spanbert_fast.formats import brat, docbin, pubtator
from spanbert_fast.formats.absent_labels import AbsentLabelsConfig, with_absent_unlabelled
from spanbert_fast.formats.building import built, convention_of
from spanbert_fast.formats.columns import NamedColumns, columns_of, read_columns
from spanbert_fast.formats.draft import SHAPE, Draft
from spanbert_fast.formats.folders import files_in
from spanbert_fast.formats.label_studio import each_task_once
from spanbert_fast.formats.records import as_records, draft_of, is_document
from spanbert_fast.formats.registry import LABELLED_DOCUMENTS, TAG_COLUMNS
from spanbert_fast.formats.unopened import unopened_among
from spanbert_fast.io.data_report import DataReport, Note, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.inputs import Input, open_input
from spanbert_fast.io.json_files import RECORD_FILES
from spanbert_fast.io.messages import suppressed
from spanbert_fast.io.parquet_files import PARQUET, names_in_lists
from spanbert_fast.io.settings import Settings, TextEncoding
from spanbert_fast.io.sources import Names, Source, as_json_value, can_be_read_twice, file_name, sources_of
from spanbert_fast.io.text_files import PLAIN_TEXT, content_suffix

_LONG_LINE, _FEW_FILES = 9000, 4
_VOTERS_IN_PREDICTION = 1000  # So many records vote on their offsets together, which bounds the memory.
_LABELLED = (
    "Give brat's .ann files with their texts, columns of words and tags, PubTator, spaCy's .spacy, an export of "
    f"doccano, Label Studio or Prodigy, or JSON Lines. {SHAPE}"
)
_UNLABELLED = 'Give plain text, or JSON Lines or Parquet with rows such as {"id": "a", "text": "..."}.'


@dataclass(kw_only=True, frozen=True)
class ReadingConfig(Settings):
    encoding: TextEncoding = "utf-8-sig"
    """Of documents in text files, brat's files and columns, such as latin-1. JSON is always UTF-8."""
    word_column: str | None = None
    """In a file with a word on each line: the column of words, by its number from 1 or by its name in the header."""
    tag_column: str | None = None
    """Likewise the column of tags, if it has several."""


@dataclass(kw_only=True, frozen=True)
class LabelledConfig(AbsentLabelsConfig, ReadingConfig):
    empty_texts: Literal["auto", "negative", "unlabelled"] = "auto"
    """Whether a text with no entity truly has none, or was never opened. auto judges by the others."""


_AS_USUAL = LabelledConfig()


def read_documents(
    source: Source,
    *,
    is_labelled: bool,
    config: ReadingConfig = _AS_USUAL,
    with_marks: bool = True,
    in_parts: bool = False,
    report: DataReport | None = None,
) -> Iterator[Document]:
    """Unless it `is_labelled`, a record needs only its text, and a text file is one document, or several `in_parts`."""
    with noting("case", report) as note:
        yield from (document for document, _ in _documents(source, is_labelled, config, note, with_marks, in_parts))


def documents_in(
    sources: Sequence[Source], needs: str, config: LabelledConfig = _AS_USUAL, report: DataReport | None = None
) -> list[Document]:
    """To train on or to score against. Each has the part that it `needs`, "entities" or "relations".

    One that nobody has labelled has it empty, and is `complete` nowhere.
    """
    with noting("case", report) as note:
        named = sources if len(sources) <= _FEW_FILES else ()
        files = [
            _with_source(file, list(_documents(file, True, config, note)), file in named)
            for file in files_in(sources, LABELLED_DOCUMENTS)
        ]
        if config.absent_labels == "auto":
            judged = iter(with_absent_unlabelled([d for found in files for d, _ in found], needs, report))
            files = [[(next(judged), may_be_unopened) for _, may_be_unopened in found] for found in files]
        found = _each_text_once(files, note)
        if not any(getattr(document, needs) for document, _ in found):
            names = ", ".join(map(str, sources[:3])) + (", ..." if len(sources) > 3 else "")
            raise InputError(f"{names}: no document has any {needs}. {_LABELLED}")
        documents = []
        for document in _with_unopened_marked(found, config.empty_texts):
            if document.complete == UNLABELLED and not document.entities and not document.dropped:
                note("a text that nobody has labelled is neither learned nor scored", document.place)
                documents.append(replace(document, entities=[], relations=[]))
            elif getattr(document, needs) is None:
                problem = f"a document is left out, since it was not marked for {needs}"
                note(problem, document.place, lost="example")
            else:
                documents.append(document)
    return documents


def _with_source(file: Source, found: list[tuple[Document, bool]], is_named: bool) -> list[tuple[Document, bool]]:
    """A file of one document is a source together with the others in its folder, unless it is one of a few named."""
    source = str(file.parent if isinstance(file, Path) and len(found) == 1 and not is_named else file)
    return [(replace(document, source=source), may_be_unopened) for document, may_be_unopened in found]


def _types_of(document: Document) -> tuple[str, ...] | None:
    return document.complete.types if document.complete else None


def _each_text_once(files: Sequence[list[tuple[Document, bool]]], note: Note) -> list[tuple[Document, bool]]:
    """Tools export a task, with its id, in a file for each member or annotation. The copy with most labels stays.

    Copies that are labelled for different types all stay.
    """
    kept: list[tuple[Document, bool]] = []
    in_earlier_files: dict[tuple[object, ...], int] = {}
    for found in files:
        in_this_file: dict[tuple[object, ...], int] = {}
        for item in found:
            key = item[0].id, item[0].text, _types_of(item[0])
            if (at := in_earlier_files.get(key)) is None:
                in_this_file[key] = len(kept)
                kept.append(item)
                continue
            kept[at], (other, _) = sorted([kept[at], item], key=lambda copy: -len(copy[0].entities or ()))
            if other.entities and other != kept[at][0]:
                note("a copy of a text is left out, since another has as many labels or more", other.place)
        in_earlier_files |= in_this_file
    return kept


def _with_unopened_marked(found: Sequence[tuple[Document, bool]], empty_texts: str) -> list[Document]:
    """Each comes with whether it may be unopened. Those that are come back as unlabelled."""
    documents = [document for document, _ in found]
    empty = [document for document, may_be in found if may_be and empty_texts != "negative"]
    if empty_texts == "auto":  # Only those that are labelled for the same types are evidence for each other.
        groups = [
            [[document for document in side if _types_of(document) == types] for side in (documents, empty)]
            for types in dict.fromkeys(map(_types_of, empty))
        ]
        empty = [document for group in groups for document in unopened_among(*group)]
    unopened = set(map(id, empty))
    return [replace(document, complete=UNLABELLED) if id(document) in unopened else document for document in documents]


def as_document(item: str | Mapping[str, Any] | Document, location: str, with_marks: bool = True) -> Document:
    """What a program gives to a predictor."""
    if isinstance(item, Document):
        if not isinstance(item.text, str) or not all(isinstance(entity, Entity) for entity in item.entities or ()):
            raise InputError(
                f"{location}: this Document's text or entities are of other types. Make it with `Document.from_dict`."
            )
        return item
    if not isinstance(item, str | Mapping):
        raise InputError(f"{location}: this is of type {type(item).__name__}. Give a string, a dict or a Document.")
    with noting("case") as note:
        draft = Draft(item) if isinstance(item, str) else draft_of(as_json_value(item), location, False, note)
        return built(draft if with_marks else draft.unmarked(), "", location, note)


def holds_documents(names: Names) -> bool:
    """Whether relations come in whole documents, and not as single pairs, by the first file if it can be read twice."""
    try:
        with suppressed():
            source = files_in(sources_of(names[:1])[:1], LABELLED_DOCUMENTS)[0]
            if isinstance(source, Path) and (brat.is_brat(source) or source.suffix.lower() == docbin.SUFFIX):
                return True
            if not can_be_read_twice(source):
                return False
            with open_input(source, _LABELLED) as file:
                if not file.has_records:
                    return pubtator.is_pubtator(file.start) or columns_of(file, False, NamedColumns()) is not None
                file.rewrite = as_records
                return any(is_document(record) for _, record in islice(file.records(SHAPE), 100))
    except (InputError, OSError):  # The reader of pairs meets the same error, and reports it.
        return False


def _documents(
    source: Source,
    is_labelled: bool,
    config: ReadingConfig,
    note: Note,
    with_marks: bool = True,
    in_parts: bool = False,
) -> Iterator[tuple[Document, bool]]:
    """Each with whether it may be unopened."""
    name, number = file_name(source), 0
    drafts = (
        (location, d if with_marks else d.unmarked())
        for location, d in _drafts(source, is_labelled, config, note, in_parts)
    )
    together = None if is_labelled else _VOTERS_IN_PREDICTION if with_marks and can_be_read_twice(source) else 1
    while group := list(islice(drafts, together)):
        convention = convention_of([draft for _, draft in group], str(source), note)
        for location, draft in group:
            number += 1
            unnamed = f"{name}:{number}" if name else str(number)
            yield built(draft, unnamed, location, note, convention), draft.may_be_unopened
    if not number:
        raise InputError(f"{source}: it holds no document. {_LABELLED if is_labelled else _UNLABELLED}")


def _drafts(
    source: Source, is_labelled: bool, config: ReadingConfig, note: Note, in_parts: bool
) -> Iterator[tuple[str, Draft]]:
    """Each with its location."""
    encoding, named = config.encoding, NamedColumns(config.word_column, config.tag_column)
    formats = _LABELLED if is_labelled else _UNLABELLED
    suffix, hint = (
        content_suffix(source) if isinstance(source, Path) else "",
        "Name the file's encoding with --encoding.",
    )
    if suffix in RECORD_FILES:
        encoding, hint = "utf-8-sig", "Save it as UTF-8."
    if isinstance(source, Path) and brat.is_brat(source) and (is_labelled or content_suffix(source) == brat.SUFFIX):
        yield str(source), brat.read_brat(source, encoding, hint, note)
        return
    if isinstance(source, Path) and source.suffix.lower() == docbin.SUFFIX and not source.is_dir():
        yield from docbin.read_docbin(source, note)
        return
    with open_input(source, formats, encoding, hint, newline="") as file:
        if "\0" in file.start:
            raise InputError(f"{file}: it holds NUL characters, so it is UTF-16 or is not text. {hint}")
        if file.has_records and (
            is_labelled or suffix not in PLAIN_TEXT or _is_json(file.start.strip().partition("\n")[0])
        ):
            yield from _records(file, is_labelled, formats, note)
        elif pubtator.is_pubtator(file.start):
            yield from pubtator.read_pubtator(file, note)
        elif columns := columns_of(file, is_labelled, named, suffix.endswith(TAG_COLUMNS)):
            yield from read_columns(file, columns, note)
        elif is_labelled and not file.start.strip():
            raise InputError(f"{file}: it is empty. {formats}")
        elif is_labelled:
            raise InputError(f"{file}: this is not JSON, and has no column of tags and no .ann beside it. {formats}")
        else:
            texts = file.prose_in_parts(formats) if in_parts else [file.prose(formats)]
            yield from ((str(file), Draft(text, file_name(source))) for text in texts)


def _is_json(line: str) -> bool:
    """A very long one is cut, and is given the benefit of the doubt."""
    try:
        json.loads(line)
    except ValueError:
        return len(line) >= _LONG_LINE
    return True


def _records(file: Input, is_labelled: bool, formats: str, note: Note) -> Iterator[tuple[str, Draft]]:
    names, file.rewrite = None, as_records
    for location, record in each_task_once(file.records(formats), note):
        if names is None:  # Only now is the file known to be sound.
            names = names_in_lists(Path(str(file))) if file.suffix in PARQUET else {}
        for column in names.keys() & record.keys():
            numbered = dict(enumerate(names[column]))
            record[column] = record[column] and [numbered.get(number, number) for number in record[column]]
        yield location, draft_of(record, location, is_labelled, note)

"""Reading a corpus's documents in bounded memory, from files or from Python."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.records import FRAGMENT_CHARACTERS, Fragment, fragments_of_row, missing_field
from spanbert_fast.documents.offsets import Votes
from spanbert_fast.formats.folders import find_files
from spanbert_fast.formats.registry import CORPUS_FORMATS
from spanbert_fast.io.data_report import Note, noting
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.json_files import has_records, json_values
from spanbert_fast.io.messages import warn
from spanbert_fast.io.parquet_files import parquet_rows
from spanbert_fast.io.progress import Progress
from spanbert_fast.io.sources import Records, expand
from spanbert_fast.io.text_files import MARKUP, TABLES, content_suffix, open_text

# A row is parsed whole, and some JSON takes twenty bytes of memory for each character.
LONGEST_JSON_ROW = 1 << 24
_LARGE_DOCUMENT_CHARACTERS = 1_000_000
_JSON_START = re.compile(r'[\[{]"|\s*[\[{]\s*\Z')  # The second is the first line of JSON that is laid out over lines.
_MARKUP_START = re.compile(r"\s*(<!--.*?-->\s*)?(<!doctype html|<html[\s>]|<\?xml\s|\{\\rtf)", re.I | re.S)


def corpus_of(documents: Any, function: str) -> Records | list[Path]:
    """What a program gave to a public `function`: documents, or else the files that it names."""
    if isinstance(documents, str):
        with suppress(InputError):  # It is then a text, which is refused below.
            documents = expand(documents)
    if isinstance(documents, os.PathLike):
        return find_files([os.fspath(documents)])
    if isinstance(documents, list | tuple) and documents and all(isinstance(item, os.PathLike) for item in documents):
        return find_files(documents)
    is_table = hasattr(documents, "columns") or isinstance(documents, Mapping)  # Going through one gives its keys.
    if is_table or isinstance(documents, str | bytes) or not isinstance(documents, Iterable):
        raise InputError(
            f"`{function}` takes an iterable of documents, not one {type(documents).__name__}. Give a list, a "
            "generator, a column or one split of a dataset, or else the path of files that exist."
        )
    return Records("the documents", documents)


def read_objects(documents: Iterable[Any], config: TextConfig) -> Iterator[Fragment]:
    """Each item is a document: a string, or a row such as a Hugging Face dataset gives."""
    votes = Votes()
    with Progress(None, on_any_rank=True) as progress, noting("row", on_any_rank=True) as note:
        for number, item in enumerate(documents, start=1):
            if not isinstance(item, str | Mapping | None):
                raise InputError(f"document {number} is of type {type(item).__name__}. Give strings, or dicts.")
            row = item if isinstance(item, Mapping) else {config.text_field: item}
            yield from fragments_of_row(row, f"document {number}", config, note, votes)
            if number % 100 == 0:
                progress.update(number, f"{number:,} documents")


def read_files(files: Sequence[Path], config: TextConfig) -> Iterator[Fragment]:
    """Read all files in turn, and show the progress."""
    total = sum(path.stat().st_size for path in files) if all(path.is_file() for path in files) else None
    earlier = done = 0
    warned: set[str] = set()
    with Progress(total, on_any_rank=True) as progress, noting("row", on_any_rank=True) as note:

        def on_read(in_file: int) -> None:
            nonlocal done
            done = earlier + in_file
            progress.update(done, f"{done / 1e6:,.1f}{f' of {total / 1e6:,.1f}' if total else ''} MB")

        for path in files:
            kind = CORPUS_FORMATS.get(content_suffix(path), "text") if config.format == "auto" else config.format
            if kind == "parquet":
                yield from _read_parquet(path, config, note, on_read)
            else:
                hint = "Name the file's encoding with --encoding, or pass --encoding-errors replace."
                with open_text(path, config.encoding, config.encoding_errors, hint, on_read) as file:
                    if kind == "jsonl":
                        yield from _read_json(file, path, config, note)
                    else:
                        yield from _checked(_read_text(file, config.documents), path, config, warned)
            earlier = done


def _read_text(file: TextIO, layout: str) -> Iterator[str | None]:
    """The line ends that part documents belong to none, which matters to a byte-level vocabulary."""
    if layout == "file":
        yield from iter(partial(file.read, FRAGMENT_CHARACTERS), "")
    else:
        line_end, at_line_start = "", True
        for part in iter(partial(file.readline, FRAGMENT_CHARACTERS), ""):
            is_blank = at_line_start and part.isspace() and (part.endswith("\n") or len(part) < FRAGMENT_CHARACTERS)
            if not is_blank:
                yield line_end + part.removesuffix("\n")
            at_line_start = part.endswith("\n")
            ends_document = is_blank or (at_line_start and layout == "line")
            line_end = "\n" if at_line_start and not ends_document else ""
            if ends_document:
                yield None
    yield None


def _checked(fragments: Iterator[str | None], path: Path, config: TextConfig, warned: set[str]) -> Iterator[str | None]:
    """Refuse what is not running text, and point out, once for the corpus, a document that may be several."""
    characters, is_checked = 0, config.format != "auto"
    for fragment in fragments:
        if fragment and not is_checked:
            _require_running_text(path, fragment)
            is_checked = True
        characters = 0 if fragment is None else characters + len(fragment)
        if characters > _LARGE_DOCUMENT_CHARACTERS and config.documents != "line" and not warned:
            warned.add(str(path))
            layouts = "blank-line or --documents line" if config.documents == "file" else "line"
            warn(
                f"{path}: more than {_LARGE_DOCUMENT_CHARACTERS:,} characters read as one document. If they are "
                f"several, pass --documents {layouts}, so that no row joins two.",
                on_any_rank=True,
            )
        yield fragment


def _require_running_text(path: Path, start: str) -> None:
    suffix = content_suffix(path)
    if has_records(path, start) or _JSON_START.match(start):
        kind, hint = "looks like JSON", "Pass --format jsonl to read the text of its records"
    elif suffix in TABLES:
        kind, hint = "is a table", "Save its column of texts as JSON Lines or Parquet"
    elif suffix in MARKUP or _MARKUP_START.match(start):
        kind, hint = "is marked up", "Convert it to plain text or JSON Lines"
    else:
        return
    raise InputError(
        f"{path}: this {kind}, and the model would learn its delimiters and tags. {hint}, or pass --format text to "
        "train on it as it is."
    )


def _read_json(file: TextIO, path: Path, config: TextConfig, note: Note) -> Iterator[Fragment]:
    example = json.dumps({config.text_field: "A document."})
    shape = f"JSON Lines has one object on each line, such as {example}; a JSON list of such objects is read too."
    votes = Votes()
    for location, row in json_values(file, path, shape, LONGEST_JSON_ROW):
        if not isinstance(row, dict):
            raise InputError(f"{location}: the row is not an object. {shape}")
        yield from fragments_of_row(row, location, config, note, votes)
        del row  # Or two would be in memory at once.


def _read_parquet(path: Path, config: TextConfig, note: Note, on_read: Callable[[int], None]) -> Iterator[Fragment]:
    def wanted(names: list[str]) -> list[str]:
        if config.text_field not in names:
            raise missing_field(str(path), config.text_field, names)
        return [name for name in names if name in (config.text_field, config.phrase_field)]

    votes = Votes()
    for location, row in parquet_rows(path, wanted, on_read):
        yield from fragments_of_row(row, location, config, note, votes)

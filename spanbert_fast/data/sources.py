"""Reading a corpus's documents in bounded memory, from files or from Python."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from spanbert_fast.console import Progress, say
from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.paths import FORMATS
from spanbert_fast.data.rows import FRAGMENT_CHARACTERS, Fragment, fragments_of_row, missing_field
from spanbert_fast.errors import InputError, first_line
from spanbert_fast.extras import import_extra
from spanbert_fast.json_files import parse_json
from spanbert_fast.text_files import content_suffix, is_compressed, open_text

# A row is parsed whole, and some JSON takes twenty bytes of memory for each character.
LONGEST_JSON_ROW = 1 << 24
_LARGE_DOCUMENT_CHARACTERS = 1_000_000
_PARQUET_BATCH_BYTES, _PARQUET_BATCH_ROWS = 1 << 22, 32


def read_objects(documents: Iterable[Any], config: TextConfig) -> Iterator[Fragment]:
    """Each item is a document: a string, or a row such as a Hugging Face dataset gives."""
    with Progress(None, on_any_rank=True) as progress:
        for number, item in enumerate(documents, start=1):
            if not isinstance(item, str | Mapping | None):
                raise InputError(f"document {number} is of type {type(item).__name__}. Give strings, or dicts.")
            row = item if isinstance(item, Mapping) else {config.text_field: item}
            yield from fragments_of_row(row, f"document {number}", config)
            if number % 100 == 0:
                progress.update(number, f"{number:,} documents")


def read_files(files: Sequence[Path], config: TextConfig) -> Iterator[Fragment]:
    """Read all files in turn, and show the progress."""
    total = sum(path.stat().st_size for path in files) if all(path.is_file() for path in files) else None
    earlier = done = 0
    warned: set[str] = set()
    with Progress(total, on_any_rank=True) as progress:

        def on_read(in_file: int) -> None:
            nonlocal done
            done = earlier + in_file
            progress.update(done, f"{done / 1e6:,.1f}{f' of {total / 1e6:,.1f}' if total else ''} MB")

        for path in files:
            kind = FORMATS.get(content_suffix(path), "text") if config.format == "auto" else config.format
            if kind == "parquet":
                yield from _read_parquet(path, config, on_read)
            else:
                remedy = "Name the file's encoding with --encoding, or pass --encoding-errors replace."
                with open_text(path, config.encoding, config.encoding_errors, remedy, on_read) as file:
                    if kind == "jsonl":
                        yield from _read_json_lines(file, path, config)
                    else:
                        yield from _with_warnings(_read_text(file, config.documents), path, config, warned)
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


def _with_warnings(
    fragments: Iterator[str | None], path: Path, config: TextConfig, warned: set[str]
) -> Iterator[str | None]:
    """Point out, once for the corpus, text that was probably meant to be read another way."""

    def warn(advice: str) -> None:
        if advice not in warned:
            warned.add(advice)
            say(f"warning: {path}: {advice}", on_any_rank=True)

    characters = 0
    for number, fragment in enumerate(fragments):
        if number == 0 and config.format == "auto" and fragment and fragment.startswith('{"'):
            warn("this is read as text, but looks like JSON Lines. If it is, pass --format jsonl.")
        characters = 0 if fragment is None else characters + len(fragment)
        if characters > _LARGE_DOCUMENT_CHARACTERS and config.documents != "line":
            layouts = "blank-line or --documents line" if config.documents == "file" else "line"
            warn(
                f"more than {_LARGE_DOCUMENT_CHARACTERS:,} characters read as one document. If they are several, "
                f"pass --documents {layouts}, so that no row joins two."
            )
        yield fragment


def _read_json_lines(file: TextIO, path: Path, config: TextConfig) -> Iterator[Fragment]:
    shape = f"JSON Lines has one object on each line, such as {json.dumps({config.text_field: 'A document.'})}."
    for number, line in enumerate(iter(partial(file.readline, LONGEST_JSON_ROW + 1), ""), start=1):
        place = f"{path}: line {number}"
        if len(line) > LONGEST_JSON_ROW and not line.endswith("\n"):
            raise InputError(
                f"{place}: the row is longer than the limit of {LONGEST_JSON_ROW:,} characters. Split it into "
                f"several rows, or save it as a text file, which has no limit. {shape}"
            )
        if not (line := line.removeprefix("\ufeff").rstrip()):  # Joined files have marks inside.
            continue
        row = parse_json(line, path, number, shape)
        if not isinstance(row, dict):
            raise InputError(f"{place}: the row is not an object. {shape}")
        yield from fragments_of_row(row, place, config)
        del row  # Or two would be in memory at once.


def _read_parquet(path: Path, config: TextConfig, on_read: Callable[[int], None]) -> Iterator[Fragment]:
    if is_compressed(path) or not path.is_file():
        raise InputError(f"{path}: Parquet is not read through a pipe or an archive. Save it as a plain file first.")
    parquet, arrow = (import_extra(name, "parquet", f"{path}: Parquet") for name in ("pyarrow.parquet", "pyarrow"))
    number, size = 0, path.stat().st_size
    try:
        # With a buffer, a row group is read a page at a time.
        with path.open("rb") as raw, parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file:
            names, metadata = file.schema_arrow.names, file.metadata
            if config.text_field not in names:
                raise missing_field(str(path), config.text_field, names)
            columns = [name for name in names if name in (config.text_field, config.phrase_field)]
            for group in range(metadata.num_row_groups):
                about = metadata.row_group(group)
                rows = _PARQUET_BATCH_BYTES * about.num_rows // max(1, about.total_byte_size)
                for batch in file.iter_batches(min(max(1, rows), _PARQUET_BATCH_ROWS), [group], columns, False):
                    for row in batch.to_pylist():
                        number += 1
                        yield from fragments_of_row(row, f"{path}: row {number}", config)
                    on_read(size * number // metadata.num_rows)
    except PermissionError:
        raise
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{path}: row {number + 1}: cut short, damaged or not Parquet ({first_line(error)}). Copy it again, or "
            "say what it holds with --format."
        ) from None

"""Reading and writing Parquet's rows, a few at a time."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from spanbert_fast.io.compression import is_compressed
from spanbert_fast.io.errors import InputError, first_line, import_extra
from spanbert_fast.io.text_files import without_surrogates

PARQUET = (".parquet", ".pq")
_BATCH_BYTES, _BATCH_ROWS = 1 << 22, 32
_ROWS_IN_A_GROUP = 10_000


def parquet_rows(
    path: Path,
    choose_columns: Callable[[list[str]], Sequence[str]] = list,
    on_read: Callable[[int], None] = lambda _: None,
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with its location. `on_read` is told about how many of the file's bytes have been read."""
    if is_compressed(path) or not path.is_file():
        raise InputError(f"{path}: Parquet is not read through a pipe or an archive. Save it as a plain file first.")
    parquet, arrow = (import_extra(name, f"{path}: Parquet") for name in ("pyarrow.parquet", "pyarrow"))
    number, size = 0, path.stat().st_size
    try:
        # With a buffer, a row group is read a page at a time.
        with path.open("rb") as raw, parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file:
            columns, metadata = choose_columns(file.schema_arrow.names), file.metadata
            for group in range(metadata.num_row_groups):
                about = metadata.row_group(group)
                rows = _BATCH_BYTES * about.num_rows // max(1, about.total_byte_size)
                for batch in file.iter_batches(min(max(1, rows), _BATCH_ROWS), [group], columns, False):
                    for row in batch.to_pylist():
                        number += 1
                        yield f"{path}: row {number}", row
                    on_read(size * number // metadata.num_rows)
    except PermissionError:
        raise
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{path}: row {number + 1}: cut short, damaged or not Parquet ({first_line(error)}). Copy it again, or "
            "correct its extension if that is wrong."
        ) from None


def names_in_lists(path: Path) -> dict[str, list[str]]:
    """For each column whose lists of numbers stand for labels, their names, as Hugging Face stores them."""
    metadata = import_extra("pyarrow.parquet", f"{path}: Parquet").read_schema(path).metadata or {}
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"].items()
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
    columns = {}
    for column, feature in features:
        match feature:
            case {"feature": {"names": list(names)}} | [{"names": list(names)}]:
                columns[column] = names
    return columns


def parquet_bytes(columns: Mapping[str, type], rows: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
    """A file, one row group at a time. A list holds strings."""
    parquet, arrow = (import_extra(name, "A .parquet file") for name in ("pyarrow.parquet", "pyarrow"))
    types = {str: arrow.string(), int: arrow.int64(), float: arrow.float64(), list: arrow.list_(arrow.string())}
    schema, written = arrow.schema({name: types[kind] for name, kind in columns.items()}), io.BytesIO()
    storable = ({name: without_surrogates(c) if isinstance(c, str) else c for name, c in row.items()} for row in rows)
    with parquet.ParquetWriter(written, schema) as writer:
        while group := list(islice(storable, _ROWS_IN_A_GROUP)):
            writer.write_table(arrow.Table.from_pylist(group, schema))
            yield written.getvalue()
            written.seek(0)  # The writer counts its own position.
            written.truncate()
    yield written.getvalue()

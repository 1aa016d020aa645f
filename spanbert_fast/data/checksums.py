"""Checksums of a store's files by block, so that what is read is checked, and nothing else is read for it."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLOCK_BYTES = 4096  # A page of memory, which is read whole anyway.


def blocks_in(column: NDArray[Any]) -> int:
    return -(-column.nbytes // BLOCK_BYTES)


def _bytes_of(column: NDArray[Any]) -> memoryview:
    return column.reshape(-1).view(np.uint8).data


def sum_blocks(paths: Iterable[Path]) -> NDArray[np.uint32]:
    """The CRC-32 of each block of each file, end to end."""
    return np.fromiter((zlib.crc32(block) for path in paths for block in _blocks_of(path)), "<u4")


def _blocks_of(path: Path) -> Iterator[bytes]:
    """Read, and not mapped, so that the process's memory does not grow with the file."""
    with path.open("rb", buffering=1 << 20) as file:
        yield from iter(partial(file.read, BLOCK_BYTES), b"")


def digest_of(digests: Iterable["hashlib._Hash"]) -> str:
    """A store's, from the SHA-256 of each of its columns."""
    return hashlib.sha256(b"".join(digest.digest() for digest in digests)).hexdigest()


def whole_digest(columns: Iterable[NDArray[Any]]) -> str:
    return digest_of(hashlib.sha256(_bytes_of(column)) for column in columns)


class Checksums:
    def __init__(self, columns: Mapping[str, NDArray[Any]], sums: NDArray[np.uint32]) -> None:
        column_ends = np.cumsum([blocks_in(column) for column in columns.values()])
        sums_by_column = np.split(np.asarray(sums), column_ends[:-1])
        self._columns = {
            name: (_bytes_of(column), column.itemsize, column_sums)
            for (name, column), column_sums in zip(columns.items(), sums_by_column, strict=True)
        }

    def first_damage(self, name: str, ranges: Iterable[tuple[int, int]]) -> int | None:
        """The first byte of a block that has changed, of those that hold these [first, end) values of a column."""
        data, size, sums = self._columns[name]
        for first, end in ranges:
            for at in range(max(first, 0) * size // BLOCK_BYTES * BLOCK_BYTES, min(end * size, len(data)), BLOCK_BYTES):
                if zlib.crc32(data[at : at + BLOCK_BYTES]) != sums[at // BLOCK_BYTES]:
                    return at
        return None

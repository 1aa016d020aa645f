"""The token store on disk, and its memory-mapped reader. Version 1 has these files, all little-endian:

token-store.json      the format's version, the counts, the tokenizer's fingerprint, and a digest of the content
tokens.bin            the ids: uint16, or uint32 for a vocabulary of more than 65,536
word-starts.bin       a bit for each token, the lowest first
document-offsets.bin  int64: where each document starts, and where the last ends
piece-counts.bin      int64: how often each id occurs
phrases.bin           int64 pairs, sorted: each phrase's first token and its end. It may be empty or absent
tokenizer/            a copy of the tokenizer
blocks/               what can be worked out again: the blocks' offsets for each length used, and the checksums

There is a CRC-32 for each 4,096 bytes of the five binary files. A batch checks only the bytes that it was read from, so
a start costs the same for any size of corpus. A store with no checksums is checked whole against its digest, once.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from spanbert_fast.data.checksums import BLOCK_BYTES, Checksums, blocks_in, sum_blocks, whole_digest
from spanbert_fast.data.tokenizer import load_tokenizer
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import STORE_MANIFEST, atomic, cache_folder, read_versioned_json
from spanbert_fast.io.messages import log
from spanbert_fast.runtime.native import native

FORMAT_VERSION = 1
TOKENS, WORD_STARTS, PHRASES = "tokens.bin", "word-starts.bin", "phrases.bin"
DOCUMENTS, COUNTS = "document-offsets.bin", "piece-counts.bin"
TOKENIZER, BLOCKS = "tokenizer", "blocks"
DIGESTED = (TOKENS, WORD_STARTS, DOCUMENTS, PHRASES)
_HINT = "Prepare the store again."
_RESTORE = "Restore the store from a copy, or delete it and prepare it again."
_TOKENS_AT_ONCE = 1 << 22


class Chunk(NamedTuple):
    """Consecutive tokens of a store. Positions count from the chunk's first."""

    ids: NDArray[np.integer]
    word_starts: NDArray[np.bool_]
    document_ends: NDArray[np.int64]
    phrases: NDArray[np.int64]
    """[phrases, 2]: first token and end, sorted."""


@dataclass(kw_only=True, frozen=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    documents: int
    tokens: int
    token_bits: int
    vocabulary_size: int
    tokenizer: str
    """The name that the tokenizer was loaded by. The store holds a copy of it."""
    tokenizer_fingerprint: str
    digest: str
    """Identifies the content, so that a resumed run can tell that it is the same."""
    words: str = "tokenizer"
    phrases: int = 0
    phrase_field: str = ""
    """Empty if it is not known."""


def is_store(path: Path) -> bool:
    return (path / STORE_MANIFEST).is_file()


def looks_like_store(path: Path) -> bool:
    """Also true of a store that was copied without its manifest, which must not be taken for a folder of text."""
    return is_store(path) or (path / WORD_STARTS).is_file()


class TokenStore:
    """Opens at once at any size, and all processes on a machine share its pages."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        content = read_versioned_json(folder / STORE_MANIFEST, FORMAT_VERSION, _HINT)
        content = {f.name: f.default for f in fields(Manifest) if f.default is not MISSING} | content
        for field in fields(Manifest):
            if type(content.get(field.name)) is not field.type:
                raise InputError(f"{folder / STORE_MANIFEST}: {field.name!r} is missing or damaged. {_HINT}")
        self.manifest = manifest = Manifest(**{field.name: content[field.name] for field in fields(Manifest)})
        self.tokens = self._map(TOKENS, "<u2" if manifest.token_bits == 16 else "<u4", manifest.tokens)
        self.word_starts = self._map(WORD_STARTS, np.uint8, (manifest.tokens + 7) // 8)
        self.document_offsets = self._map(DOCUMENTS, "<i8", manifest.documents + 1)
        self.token_counts = self._map(COUNTS, "<i8", manifest.vocabulary_size)
        phrases = self._map(PHRASES, "<i8", 2 * manifest.phrases) if manifest.phrases else np.empty(0, np.int64)
        self.phrases = phrases.reshape(-1, 2)
        arrays = (self.tokens, self.word_starts, self.document_offsets, phrases, self.token_counts)
        self._columns = dict(zip((*DIGESTED, COUNTS), arrays, strict=True))
        if self.document_offsets[-1] != manifest.tokens or self.token_counts.min() < 0:
            raise InputError(f"{folder}: damaged (its files disagree with its manifest). {_HINT}")

    def load_tokenizer(self) -> HfTokenizer:
        try:
            tokenizer = load_tokenizer(str((self.folder / TOKENIZER).absolute()))
        except InputError:
            raise InputError(f"{self.folder / TOKENIZER}: missing or damaged. {_HINT}") from None
        tokenizer.name_or_path = self.manifest.tokenizer
        return tokenizer

    def block_offsets(self, capacity: int) -> NDArray[np.int64]:
        """Where the blocks of at most `capacity` tokens start, and where the last one ends."""
        path = self.folder / BLOCKS / f"{capacity}.bin"
        size = path.stat().st_size if path.is_file() else 0
        if size >= 16 and size % 8 == 0:
            cached = np.memmap(path, "<i8", "r")
            if cached[0] == 0 and cached[-1] == self.manifest.tokens:
                return cached
        self.check(WORD_STARTS)
        self.check(DOCUMENTS)
        try:
            offsets = native.block_offsets(self.word_starts, len(self.tokens), self.document_offsets, capacity)
        except ValueError as error:
            raise InputError(f"{self.folder}: damaged ({error}). {_HINT}") from None
        _keep(offsets, path)  # A store may be read-only; the index is then built at each start.
        return offsets

    def check(self, name: str, ranges: Iterable[tuple[int, int]] | None = None) -> None:
        """Refuse damage in a file, or in these [first, end) values of it."""
        at = self._checksums.first_damage(name, [(0, len(self._columns[name]))] if ranges is None else ranges)
        if at is not None:
            raise InputError(
                f"{self.folder / name}: damaged: the {BLOCK_BYTES:,} bytes from byte {at:,} differ from their "
                f"checksum. {_RESTORE} If you trust this file, delete {self.folder / BLOCKS}, to check the store whole."
            )

    def check_text(self, stretches: Sequence[tuple[int, int]], phrases: bool, documents: bool) -> None:
        """Refuse damage in these [first, end) tokens, and if asked in what was looked up about them."""
        self.check(TOKENS, stretches)
        self.check(WORD_STARTS, [(first // 8, end // 8 + 1) for first, end in stretches])
        if phrases:
            self._check_searches(PHRASES, stretches, entry_size=2)
        if documents:
            self._check_searches(DOCUMENTS, stretches, entry_size=1)

    def _check_searches(self, name: str, stretches: Sequence[tuple[int, int]], entry_size: int) -> None:
        """A search has found the right place if the entries on both sides of it are whole."""
        starts = np.asarray(self._columns[name])[::entry_size]
        found = ((bisect_left(starts, first), bisect_left(starts, end)) for first, end in stretches)
        self.check(name, [(entry_size * (first - 1), entry_size * (end + 1)) for first, end in found])

    def keep_checksums(self) -> NDArray[np.uint32]:
        """Of the files as they are now."""
        sums = sum_blocks(self.folder / name for name, column in self._columns.items() if len(column))
        for path in self._positions_of_checksums():
            if _keep(sums, path):
                break
        return sums

    @cached_property
    def _checksums(self) -> Checksums:
        size = 4 * sum(map(blocks_in, self._columns.values()))
        for path in self._positions_of_checksums():
            if path.is_file() and path.stat().st_size == size:
                return Checksums(self._columns, np.memmap(path, "<u4", "r"))
        log(f"{self.folder} has no checksums by block yet, so it is checked whole, once.")
        if whole_digest(self._columns[name] for name in DIGESTED) != self.manifest.digest:
            raise InputError(f"{self.folder}: damaged (its files differ from its manifest's digest). {_RESTORE}")
        parts = np.array_split(self.tokens, 1 + len(self.tokens) // _TOKENS_AT_ONCE)
        counts = sum(np.bincount(part, minlength=len(self.token_counts)) for part in parts)
        if not np.array_equal(counts, self.token_counts):
            raise InputError(f"{self.folder / COUNTS}: damaged (it does not count the store's tokens). {_RESTORE}")
        return Checksums(self._columns, self.keep_checksums())

    def _positions_of_checksums(self) -> list[Path]:
        """The second is for a store that is read-only."""
        name = f"checksums-{self.manifest.digest[:16]}.bin"
        return [self.folder / BLOCKS / name, cache_folder() / "checksums" / name]

    def _map(self, name: str, dtype: DTypeLike, length: int) -> NDArray[Any]:
        path, expected = self.folder / name, length * np.dtype(dtype).itemsize
        found = path.stat().st_size if path.is_file() else 0
        if found != expected or not found:
            raise InputError(f"{path}: has {found:,} bytes, and its manifest says {expected:,}. {_HINT}")
        return np.memmap(path, dtype, "r")


def _keep(values: NDArray[Any], path: Path) -> bool:
    with suppress(OSError), atomic(path) as temporary:
        values.tofile(temporary)
        return True
    return False

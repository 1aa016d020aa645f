"""The token store on disk: its format and its memory-mapped reader. See docs/data.md."""

from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.data.tokenizer import load_tokenizer
from spanbert_fast.errors import InputError
from spanbert_fast.files import STORE_MANIFEST, atomic, read_versioned_json
from spanbert_fast.native import native

FORMAT_VERSION = 1
TOKENS, WORD_STARTS, PHRASES = "tokens.bin", "word-starts.bin", "phrases.bin"
DOCUMENTS, COUNTS = "document-offsets.bin", "piece-counts.bin"
TOKENIZER, BLOCKS = "tokenizer", "blocks"
_REMEDY = "Prepare the store again."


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
        content = read_versioned_json(folder / STORE_MANIFEST, FORMAT_VERSION, _REMEDY)
        content = {f.name: f.default for f in fields(Manifest) if f.default is not MISSING} | content
        for field in fields(Manifest):
            if type(content.get(field.name)) is not field.type:
                raise InputError(f"{folder / STORE_MANIFEST}: {field.name!r} is missing or damaged. {_REMEDY}")
        self.manifest = manifest = Manifest(**{field.name: content[field.name] for field in fields(Manifest)})
        self.tokens = self._map(TOKENS, "<u2" if manifest.token_bits == 16 else "<u4", manifest.tokens)
        self.word_starts = self._map(WORD_STARTS, np.uint8, (manifest.tokens + 7) // 8)
        self.document_offsets = self._map(DOCUMENTS, "<i8", manifest.documents + 1)
        self.piece_counts = self._map(COUNTS, "<i8", manifest.vocabulary_size)
        phrases = self._map(PHRASES, "<i8", 2 * manifest.phrases) if manifest.phrases else np.empty(0, np.int64)
        self.phrases = phrases.reshape(-1, 2)
        if self.document_offsets[-1] != manifest.tokens or self.piece_counts.min() < 0:
            raise InputError(f"{folder}: damaged (its files disagree with its manifest). {_REMEDY}")

    def load_tokenizer(self) -> HfTokenizer:
        try:
            tokenizer = load_tokenizer(str((self.folder / TOKENIZER).absolute()))
        except InputError:
            raise InputError(f"{self.folder / TOKENIZER}: missing or damaged. {_REMEDY}") from None
        tokenizer.name_or_path = self.manifest.tokenizer
        return tokenizer

    def block_offsets(self, capacity: int) -> NDArray[np.int64]:
        """Where the blocks of at most `capacity` tokens start, and where the last one ends."""
        path = self.folder / BLOCKS / f"{capacity}.bin"
        if path.is_file() and (size := path.stat().st_size) >= 16 and size % 8 == 0:
            cached = np.memmap(path, "<i8", "r")
            if cached[-1] == self.manifest.tokens:
                return cached
        try:
            offsets = native.block_offsets(self.word_starts, len(self.tokens), self.document_offsets, capacity)
        except ValueError as error:
            raise InputError(f"{self.folder}: damaged ({error}). {_REMEDY}") from None
        try:
            with atomic(path) as temporary:
                offsets.tofile(temporary)
        except OSError:  # A store may be read-only; the index is then built at each start.
            pass
        return offsets

    def _map(self, name: str, dtype: DTypeLike, length: int) -> NDArray[Any]:
        path, expected = self.folder / name, length * np.dtype(dtype).itemsize
        found = path.stat().st_size if path.is_file() else 0
        if found != expected or not found:
            raise InputError(f"{path}: has {found:,} bytes, and its manifest says {expected:,}. {_REMEDY}")
        return np.memmap(path, dtype, "r")

"""The token store on disk: its format, its writer and its memory-mapped reader. See docs/data.md."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from spanbert_fast.data.tokenizer import HfTokenizer, fingerprint, load_tokenizer, piece_classes
from spanbert_fast.errors import InputError
from spanbert_fast.files import STORE_MANIFEST, TEMPORARY_PREFIX, atomic, read_versioned_json, write_json
from spanbert_fast.native import native

FORMAT_VERSION = 1
_TOKENS, _WORD_STARTS = "tokens.bin", "word-starts.bin"
_DOCUMENTS, _COUNTS = "document-offsets.bin", "piece-counts.bin"
_TOKENIZER, _BLOCKS = "tokenizer", "blocks"
_REMEDY = "Prepare the store again."

# Token ids of consecutive text, and the positions among them at which documents end.
Chunk = tuple[NDArray[np.integer], NDArray[np.integer]]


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
    """Identifies the tokens and the documents, so that a resumed run can tell that they are the same."""


def is_store(path: Path) -> bool:
    return (path / STORE_MANIFEST).is_file()


class TokenStore:
    """Opens at once at any size, and all processes on a machine share its pages."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        content = read_versioned_json(folder / STORE_MANIFEST, FORMAT_VERSION, _REMEDY)
        for field in fields(Manifest):
            if type(content.get(field.name)) is not field.type:
                raise InputError(f"{folder / STORE_MANIFEST}: {field.name!r} is missing or damaged. {_REMEDY}")
        self.manifest = manifest = Manifest(**{field.name: content[field.name] for field in fields(Manifest)})
        self.tokens = self._map(_TOKENS, "<u2" if manifest.token_bits == 16 else "<u4", manifest.tokens)
        self.word_starts = self._map(_WORD_STARTS, np.uint8, (manifest.tokens + 7) // 8)
        self.document_offsets = self._map(_DOCUMENTS, "<i8", manifest.documents + 1)
        self.piece_counts = self._map(_COUNTS, "<i8", manifest.vocabulary_size)

    def load_tokenizer(self) -> HfTokenizer:
        tokenizer = load_tokenizer(str((self.folder / _TOKENIZER).absolute()))
        tokenizer.name_or_path = self.manifest.tokenizer
        return tokenizer

    def block_offsets(self, capacity: int) -> NDArray[np.int64]:
        """Where the blocks of at most `capacity` tokens start, and where the last one ends."""
        path = self.folder / _BLOCKS / f"{capacity}.bin"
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


def write_store(folder: Path, chunks: Iterable[Chunk], tokenizer: HfTokenizer, source: str) -> TokenStore:
    """Write a store, replacing an earlier one only when the new one is whole. `source` is for messages."""
    _check_replaceable(folder)
    starts_word = piece_classes(tokenizer) & native.STARTS_WORD
    token_bits = 16 if len(starts_word) <= 2**16 else 32
    counts = np.zeros(len(starts_word), "<i8")
    token_hash, document_hash = hashlib.sha256(), hashlib.sha256()
    tokens = documents = last_end = 0
    spare_bits = np.empty(0, np.uint8)
    with atomic(folder) as temporary:
        temporary.mkdir()
        with (
            (temporary / _TOKENS).open("wb") as token_file,
            (temporary / _WORD_STARTS).open("wb") as bit_file,
            (temporary / _DOCUMENTS).open("wb") as document_file,
        ):
            document_file.write(bytes(8))
            for ids, ends in chunks:
                token_file.write(stored := ids.astype(f"<u{token_bits // 8}").data)
                token_hash.update(stored)
                counts += np.bincount(ids, minlength=len(counts))
                bits = np.concatenate([spare_bits, starts_word[ids]])
                whole, spare_bits = np.split(bits, [len(bits) // 8 * 8])
                bit_file.write(np.packbits(whole, bitorder="little").data)
                # A document with no token is no document.
                offsets = np.unique(np.append(last_end, tokens + ends))[1:].astype("<i8")
                document_file.write(offsets.data)
                document_hash.update(offsets.data)
                last_end = int(offsets[-1]) if len(offsets) else last_end
                tokens, documents = tokens + len(ids), documents + len(offsets)
            bit_file.write(np.packbits(spare_bits, bitorder="little").data)
        if tokens == 0:
            raise InputError(f"{source}: the corpus is empty: it holds no words. Name files that have text.")
        counts.tofile(temporary / _COUNTS)
        tokenizer.save_pretrained(temporary / _TOKENIZER)
        manifest = Manifest(
            documents=documents,
            tokens=tokens,
            token_bits=token_bits,
            vocabulary_size=len(counts),
            tokenizer=tokenizer.name_or_path,
            tokenizer_fingerprint=fingerprint(tokenizer),
            digest=hashlib.sha256(token_hash.digest() + document_hash.digest()).hexdigest(),
        )
        write_json(temporary / STORE_MANIFEST, asdict(manifest))
    return TokenStore(folder)


def _check_replaceable(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir() or folder.samefile(os.curdir):
        raise InputError(f"{folder}: a store needs a folder of its own. Give --out a new one.")
    ours = {STORE_MANIFEST, _TOKENS, _WORD_STARTS, _DOCUMENTS, _COUNTS, _TOKENIZER, _BLOCKS} if is_store(folder) else ()
    for path in sorted(folder.iterdir()):
        if path.name not in ours and not path.name.startswith(TEMPORARY_PREFIX):
            raise InputError(
                f"{folder}: it holds {path.name}, which is no part of a store and would be lost. "
                "Give --out a new or empty folder."
            )

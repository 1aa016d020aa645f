"""Writing a token store, so that it appears whole or not at all."""

import glob
import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from spanbert_fast.data import store
from spanbert_fast.data.checksums import digest_of
from spanbert_fast.data.store import Chunk, Manifest, TokenStore, is_store
from spanbert_fast.data.tokenizer import fingerprint, vocabulary_size
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import (
    STORE_MANIFEST,
    TEMPORARY_PREFIX,
    atomic,
    remove_folder,
    restore_if_set_aside,
    write_json,
    writing,
)

_LOCK = ".writing"


def write_store(
    folder: Path,
    chunks: Iterable[Chunk],
    tokenizer: HfTokenizer,
    source: str,
    settings: Callable[[], dict[str, Any]] = dict,
) -> TokenStore:
    """Write a store, replacing an earlier one only when the new one is whole. `source` is for messages.

    `settings` gives, once all is read, those that it was read with. They go into the manifest.
    """
    _remove_abandoned(folder.resolve())
    _check_replaceable(folder)
    hint = "Make room, at two to four bytes for each token. An earlier store there is intact."
    with writing(folder, hint), atomic(folder) as temporary:
        temporary.mkdir()
        with FileLock(temporary / _LOCK):
            counted = _write_columns(temporary, chunks, vocabulary_size(tokenizer))
            if counted["tokens"] == 0:
                raise InputError(f"{source}: the corpus is empty: it holds no words. Name files that have text.")
            tokenizer.save_pretrained(temporary / store.TOKENIZER)
            manifest = Manifest(
                tokenizer=tokenizer.name_or_path, tokenizer_fingerprint=fingerprint(tokenizer), **settings() | counted
            )
            write_json(temporary / STORE_MANIFEST, asdict(manifest))
            TokenStore(temporary).keep_checksums()
        (temporary / _LOCK).unlink(missing_ok=True)
        _check_replaceable(folder)  # Hours may have passed.
    return TokenStore(folder)


def _write_columns(folder: Path, chunks: Iterable[Chunk], vocab_size: int) -> dict[str, Any]:
    """Returns the manifest's fields that describe the content."""
    token_bits = 16 if vocab_size <= 2**16 else 32
    counts = np.zeros(vocab_size, "<i8")
    tokens = documents = phrases = last_end = 0
    spare_bits = np.empty(0, bool)
    with ExitStack() as stack:
        columns = {name: (stack.enter_context((folder / name).open("wb")), hashlib.sha256()) for name in store.DIGESTED}

        def append(name: str, values: NDArray[Any], dtype: str) -> None:
            file, digest = columns[name]
            data = values.astype(dtype).tobytes()
            file.write(data)
            digest.update(data)

        append(store.DOCUMENTS, np.zeros(1), "<i8")
        for chunk in chunks:
            append(store.TOKENS, chunk.ids, f"<u{token_bits // 8}")
            counts += np.bincount(chunk.ids, minlength=vocab_size)
            bits = np.concatenate([spare_bits, chunk.word_starts])
            whole, spare_bits = np.split(bits, [len(bits) // 8 * 8])
            append(store.WORD_STARTS, np.packbits(whole, bitorder="little"), "u1")
            # A document with no token is no document.
            offsets = np.unique(np.append(last_end, tokens + chunk.document_ends))[1:]
            append(store.DOCUMENTS, offsets, "<i8")
            append(store.PHRASES, tokens + chunk.phrases, "<i8")
            last_end = int(offsets[-1]) if len(offsets) else last_end
            tokens, documents, phrases = tokens + len(chunk.ids), documents + len(offsets), phrases + len(chunk.phrases)
        append(store.WORD_STARTS, np.packbits(spare_bits, bitorder="little"), "u1")
    (folder / store.COUNTS).write_bytes(counts.tobytes())
    digest = digest_of(digest for _, digest in columns.values())
    sizes = {"token_bits": token_bits, "vocabulary_size": vocab_size}
    return {"documents": documents, "tokens": tokens, "phrases": phrases, "digest": digest, **sizes}


def _check_replaceable(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir() or folder.samefile(os.curdir):
        raise InputError(f"{folder}: a store needs a folder of its own. Give --out a new one.")
    ours = {STORE_MANIFEST, *store.DIGESTED, store.COUNTS, store.TOKENIZER, store.BLOCKS} if is_store(folder) else ()
    for path in sorted(folder.iterdir()):
        if path.name not in ours and not path.name.startswith(TEMPORARY_PREFIX):
            raise InputError(
                f"{folder}: it holds {path.name}, which is no part of a store and would be lost. "
                "Give --out a new or empty folder."
            )


def _remove_abandoned(folder: Path) -> None:
    """A killed writer of this store may have left gigabytes. A live one holds its lock."""
    restore_if_set_aside(folder)
    for path in folder.parent.glob(f"{TEMPORARY_PREFIX}????????-{glob.escape(folder.name)}"):
        if (path / store.TOKENS).exists() and not is_store(path):
            with suppress(Timeout, OSError):
                FileLock(path / _LOCK).acquire(blocking=False).lock.release()
                remove_folder(path)

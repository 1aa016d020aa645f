"""Stores that are prepared on demand, once, however many ranks ask for them."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.eviction import Slot, stores_folder
from spanbert_fast.data.prepare import prepare_files, prepare_fragments
from spanbert_fast.data.sources import read_objects
from spanbert_fast.data.store import TokenStore, is_store
from spanbert_fast.data.tokenizer import fingerprint
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.formats.folders import find_files
from spanbert_fast.io.files import remove_folder, remove_leftovers
from spanbert_fast.io.settings import values_of
from spanbert_fast.io.sources import Records

_READER_VERSION = 2  # Raise it when the same files and flags come to give another store.


def store_of_files(paths: Sequence[Path], tokenizer: HfTokenizer, config: TextConfig) -> TokenStore:
    files = find_files(paths)
    settings = list(values_of(config, TextConfig).values())
    identity = [[str(path.resolve()) for path in paths], settings, fingerprint(tokenizer)]
    # The change time also moves when a copy restores the old modification time.
    stats = [(str(path.resolve()), path.stat()) for path in files]
    state = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
    return _cached(identity, state, lambda folder: prepare_files(files, tokenizer, folder, config), files)


def store_of_records(records: Records, tokenizer: HfTokenizer, config: TextConfig) -> TokenStore:
    """They are gone through once to see whether they have a store, and again to make it."""
    content = hashlib.sha256()
    for _, row in records:
        read = [row.get(config.text_field), row.get(config.phrase_field)] if isinstance(row, dict) else row
        content.update(json.dumps(read, default=str).encode())
    identity = [content.hexdigest(), list(values_of(config, TextConfig).values()), fingerprint(tokenizer)]
    fragments = read_objects(records.items, config)
    return _cached(identity, None, lambda folder: prepare_fragments(fragments, tokenizer, folder, records.name, config))


def store_of_texts(name: str, texts: Sequence[str], tokenizer: HfTokenizer) -> TokenStore:
    fragments = [fragment for text in texts for fragment in (text, None)]
    identity = [name, fingerprint(tokenizer)]
    return _cached(identity, texts, lambda folder: prepare_fragments(fragments, tokenizer, folder, name))


def _cached(
    identity: object, state: object, prepare: Callable[[Path], TokenStore], sources: Sequence[Path] = ()
) -> TokenStore:
    """Keep one store for each `identity`, and prepare it again when `state` has changed."""
    slot = Slot(stores_folder() / _digest(identity))
    folder = slot.folder / _digest([_READER_VERSION, state])
    with slot.locked():
        slot.folder.mkdir(exist_ok=True)
        if is_store(folder):
            store = TokenStore(folder)
        else:
            remove_leftovers(slot.folder)
            store = prepare(folder)
            for stale in set(slot.folder.iterdir()) - {folder}:
                remove_folder(stale)
        slot.note_use(store, sources)
    return store


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]

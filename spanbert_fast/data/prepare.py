"""Tokenising a corpus into a token store."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from spanbert_fast.console import Progress, counted, say
from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.sources import Fragments, read_files
from spanbert_fast.data.store import Chunk, TokenStore, write_store
from spanbert_fast.data.tokenizer import HfTokenizer, plain_encoder

# The tokenizer gives each core whole passages, and works through a batch of them at a time.
_PASSAGE_CHARACTERS = 1 << 13
_BATCH_CHARACTERS = 1 << 20


def prepare_files(files: Sequence[Path], tokenizer: HfTokenizer, folder: Path, config: TextConfig) -> TokenStore:
    size = sum(path.stat().st_size for path in files)
    say(f"Tokenising {counted(len(files), 'file')} ({size / 1e6:,.1f} MB) into {folder}", on_any_rank=True)
    source = f"{files[0]}{f' and {len(files) - 1:,} more' if len(files) > 1 else ''}"
    with Progress(size, on_any_rank=True) as progress:

        def show(done: int) -> None:
            progress.update(done, f"{done / 1e6:,.1f} of {size / 1e6:,.1f} MB")

        store = prepare_fragments(read_files(files, config, show), tokenizer, folder, source)
        show(size)
    return store


def prepare_fragments(fragments: Fragments, tokenizer: HfTokenizer, folder: Path, source: str) -> TokenStore:
    return write_store(folder, _encode(_passages(fragments), plain_encoder(tokenizer)), tokenizer, source)


def _passages(fragments: Fragments) -> Iterator[tuple[str, bool]]:
    """Regroup fragments into passages that end at white space, and say which of them end a document.

    WordPiece splits at white space first, so a document's passages give the ids of the whole document.
    """
    text = ""
    for fragment in fragments:
        if fragment is None:
            yield text, True
            text = ""
            continue
        text += fragment
        if len(text) >= _PASSAGE_CHARACTERS:
            cut = max(text.rfind(" "), text.rfind("\n")) + 1
            if cut or len(text) >= _BATCH_CHARACTERS:  # Memory stays bounded even with no white space.
                cut = cut or len(text)
                yield text[:cut], False
                text = text[cut:]


def _encode(passages: Iterator[tuple[str, bool]], encoder: Tokenizer) -> Iterator[Chunk]:
    while True:
        texts, is_last, characters = [], [], 0
        for text, ends_document in passages:
            texts.append(text)
            is_last.append(ends_document)
            characters += len(text) + 64  # Even an empty passage costs memory.
            if characters >= _BATCH_CHARACTERS:
                break
        if not texts:
            return
        rows = [encoding.ids for encoding in encoder.encode_batch_fast(texts, add_special_tokens=False)]
        ends = np.cumsum([len(row) for row in rows])
        yield np.fromiter(chain.from_iterable(rows), np.int64, ends[-1]), ends[is_last]

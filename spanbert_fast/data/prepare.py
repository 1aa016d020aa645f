"""From a corpus to a token store."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from spanbert_fast.console import counted, say
from spanbert_fast.data.config import DEFAULT_TOKENIZER, TextConfig, Words
from spanbert_fast.data.encoding import Encoder
from spanbert_fast.data.passages import batches_of
from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.data.rows import Fragment
from spanbert_fast.data.sources import read_files, read_objects
from spanbert_fast.data.store import TokenStore
from spanbert_fast.data.store_writer import write_store
from spanbert_fast.data.summary import say_what_is_in
from spanbert_fast.data.tokenizer import load_tokenizer
from spanbert_fast.errors import InputError
from spanbert_fast.settings import check_types

_USUAL = TextConfig()


def prepare(
    documents: Iterable[str | Mapping[str, Any]],
    out: str | os.PathLike[str],
    *,
    tokenizer: str | os.PathLike[str] | HfTokenizer = DEFAULT_TOKENIZER,
    text_field: str = "text",
    phrase_field: str = "phrases",
    words: Words = "tokenizer",
) -> Path:
    """Tokenise documents, one at a time, into a store in `out`, and return its folder for `PretrainConfig.data`.

    A document is a string, or a row such as a Hugging Face dataset gives.
    """
    # Going through a dict or a data frame would give its keys.
    is_table = hasattr(documents, "columns") or isinstance(documents, Mapping)
    if is_table or isinstance(documents, str | bytes | os.PathLike) or not hasattr(documents, "__iter__"):
        raise InputError(
            f"`prepare` takes an iterable of documents, not one {type(documents).__name__}. Give a list, a generator, "
            "a column or one split of a dataset; files go to `PretrainConfig.data` or `spanbert-fast prepare`."
        )
    config = TextConfig(text_field=text_field, phrase_field=phrase_field, words=words)
    check_types(config)
    loaded = load_tokenizer(os.fspath(tokenizer)) if isinstance(tokenizer, str | os.PathLike) else tokenizer
    store = prepare_fragments(read_objects(documents, config), loaded, Path(out), "the documents", config)
    say_what_is_in(store, loaded)
    return store.folder


def prepare_files(files: Sequence[Path], tokenizer: HfTokenizer, folder: Path, config: TextConfig) -> TokenStore:
    say(f"Tokenising {counted(len(files), 'file')} into {folder}", on_any_rank=True)
    source = f"{files[0]}{f' and {len(files) - 1:,} more' if len(files) > 1 else ''}"
    return prepare_fragments(read_files(files, config), tokenizer, folder, source, config)


def prepare_fragments(
    fragments: Iterable[Fragment], tokenizer: HfTokenizer, folder: Path, source: str, config: TextConfig = _USUAL
) -> TokenStore:
    chunks = Encoder(tokenizer, config.words).encode_all(batches_of(fragments))
    return write_store(folder, chunks, tokenizer, source, words=config.words, phrase_field=config.phrase_field)

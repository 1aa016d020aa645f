"""From a corpus to a token store."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from spanbert_fast.data.config import DEFAULT_TOKENIZER, Documents, EncodingErrors, Format, TextConfig, Words
from spanbert_fast.data.encoding import Encoder
from spanbert_fast.data.passages import batches_of
from spanbert_fast.data.records import Fragment
from spanbert_fast.data.sources import corpus_of, read_files, read_objects
from spanbert_fast.data.store import TokenStore
from spanbert_fast.data.store_writer import write_store
from spanbert_fast.data.summary import log_what_is_in
from spanbert_fast.data.tokenizer import load_tokenizer
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.io.messages import counted, log
from spanbert_fast.io.sources import Records

_USUAL = TextConfig()


def prepare(
    documents: Iterable[str | Mapping[str, Any]] | str | os.PathLike[str] | Iterable[os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    tokenizer: str | os.PathLike[str] | HfTokenizer = DEFAULT_TOKENIZER,
    text_field: str = "text",
    phrase_field: str = "phrases",
    words: Words = "auto",
    split_by: Documents = "file",
    format: Format = "auto",
    encoding: str = "utf-8-sig",
    encoding_errors: EncodingErrors = "strict",
) -> Path:
    """Tokenise documents, one at a time, into a store in `out`, and return its folder for `PretrainConfig.data`.

    A document is a string, or a row such as a Hugging Face dataset gives. One path or pattern, or a list of `Path`
    objects, names files instead. `split_by` is then the command's --documents.
    """
    config = TextConfig(
        text_field=text_field, phrase_field=phrase_field, words=words, documents=split_by, format=format,
        encoding=encoding, encoding_errors=encoding_errors,
    )  # fmt: skip
    given = corpus_of(documents, "prepare")
    loaded = load_tokenizer(os.fspath(tokenizer)) if isinstance(tokenizer, str | os.PathLike) else tokenizer
    if isinstance(given, Records):
        store = prepare_fragments(read_objects(given.items, config), loaded, Path(out), given.name, config)
    else:
        store = prepare_files(given, loaded, Path(out), config)
    log_what_is_in(store, loaded)
    return store.folder


def prepare_files(files: Sequence[Path], tokenizer: HfTokenizer, folder: Path, config: TextConfig) -> TokenStore:
    log(f"Tokenising {counted(len(files), 'file')} into {folder}", on_any_rank=True)
    source = f"{files[0]}{f' and {len(files) - 1:,} more' if len(files) > 1 else ''}"
    return prepare_fragments(read_files(files, config), tokenizer, folder, source, config)


def prepare_fragments(
    fragments: Iterable[Fragment], tokenizer: HfTokenizer, folder: Path, source: str, config: TextConfig = _USUAL
) -> TokenStore:
    encoder = Encoder(tokenizer, config.words)
    chunks = encoder.encode_all(batches_of(fragments))
    return write_store(
        folder, chunks, tokenizer, source, lambda: {"words": encoder.words, "phrase_field": config.phrase_field}
    )

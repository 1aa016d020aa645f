"""Tokenise a corpus into a store that any number of runs can share."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from spanbert_fast.cli.flags import parse
from spanbert_fast.cli.text_tools import CorpusFlags, start_without_torch
from spanbert_fast.data.config import DEFAULT_TOKENIZER, TextConfig
from spanbert_fast.io.messages import counted, say


@dataclass(kw_only=True, frozen=True)
class Flags(TextConfig, CorpusFlags):
    __doc__ = __doc__

    out: str
    """The store's folder. An earlier store there is replaced."""
    tokenizer: str = DEFAULT_TOKENIZER
    """A hub name, a folder or a vocab.txt."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print the result as one JSON object."""


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "prepare", arguments)
    files = flags.files()
    start_without_torch(flags.workers)

    from spanbert_fast.data.prepare import prepare_files
    from spanbert_fast.data.summary import say_what_is_in
    from spanbert_fast.data.tokenizer import describe, load_tokenizer

    tokenizer = load_tokenizer(flags.tokenizer)
    say(f"Tokenizer  {flags.tokenizer}: {describe(tokenizer)}")
    store = prepare_files(files, tokenizer, Path(flags.out), flags)
    say_what_is_in(store, tokenizer)
    manifest = store.manifest
    if flags.json:
        result = {name: getattr(manifest, name) for name in ("documents", "tokens", "phrases", "words")}
        print(json.dumps(result | {"files": len(files), "out": flags.out}))
    else:
        print(f"{counted(manifest.documents, 'document')}, {counted(manifest.tokens, 'token')}")
    say(f"Train on it with: spanbert-fast pretrain --data {shlex.quote(flags.out)}")

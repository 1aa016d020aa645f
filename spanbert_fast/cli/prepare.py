"""Tokenise a corpus into a store that any number of runs can share."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from spanbert_fast.cli.flags import parse
from spanbert_fast.console import counted, say
from spanbert_fast.data.config import DEFAULT_TOKENIZER, TextConfig
from spanbert_fast.data.sources import find_files
from spanbert_fast.errors import InputError
from spanbert_fast.settings import check_types


@dataclass(kw_only=True, frozen=True)
class Flags(TextConfig):
    __doc__ = __doc__

    paths: tyro.conf.Positional[tuple[str, ...]]
    """Text files, JSON Lines files, or folders of them."""
    out: str
    """The store's folder. An earlier store there is replaced."""
    tokenizer: str = DEFAULT_TOKENIZER
    """A hub name or folder."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print the result as one JSON object."""


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "prepare", arguments)
    if not flags.paths or not all(flags.paths):
        raise InputError("name at least one file or folder to prepare; an empty name is neither.")
    check_types(flags)
    files = find_files([Path(path) for path in flags.paths])

    from spanbert_fast.data.prepare import prepare_files
    from spanbert_fast.data.tokenizer import describe, load_tokenizer

    tokenizer = load_tokenizer(flags.tokenizer)
    say(f"Tokenizer {flags.tokenizer}: {describe(tokenizer)}")
    manifest = prepare_files(files, tokenizer, Path(flags.out), flags).manifest
    if flags.json:
        result = {"documents": manifest.documents, "tokens": manifest.tokens, "files": len(files)}
        print(json.dumps(result | {"out": flags.out}))
    else:
        print(f"{counted(manifest.documents, 'document')}, {counted(manifest.tokens, 'token')}")
    say(f"Train on it with: spanbert-fast pretrain --data {shlex.quote(flags.out)}")

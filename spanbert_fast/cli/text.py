"""The commands that handle text and no model: `vocab`, `prepare` and `mask`."""

import json
import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from annotated_types import Interval
from rich.console import Console
from rich.text import Text

from spanbert_fast.cli.flags import Given
from spanbert_fast.data.config import DEFAULT_TOKENIZER, MaskingConfig, TextConfig, VocabConfig, Words
from spanbert_fast.formats.folders import find_files
from spanbert_fast.io.messages import counted, log
from spanbert_fast.io.settings import Natural, Settings

_STYLES = {"masked": "bold cyan", "random": "bold red", "kept": "bold green"}


@dataclass(kw_only=True, frozen=True)
class CorpusFlags(Settings):
    paths: tyro.conf.Positional[tuple[str, ...]]
    """Text, JSON Lines or Parquet files, compressed or not; folders; patterns in quotes; or - for standard input."""
    workers: Annotated[int, Interval(ge=1, le=1024)] | None = None
    """The tokenizer's threads; by default, one for each core. The result is the same for any number."""

    def files(self) -> list[Path]:
        return find_files(self.paths)


def start_without_torch(workers: int | None = None) -> None:
    """Transformers imports PyTorch if it can, which costs seconds and 400 MB."""
    if workers:
        os.environ["RAYON_NUM_THREADS"] = str(workers)
    if "torch" not in sys.modules and "transformers" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")


@dataclass(kw_only=True, frozen=True)
class VocabFlags(VocabConfig, CorpusFlags):
    """Train a WordPiece vocabulary on a corpus."""

    out: str
    """A new folder for the tokenizer."""


def run_vocab(given: Given) -> None:
    flags = VocabFlags(**given)
    files = flags.files()
    start_without_torch(flags.workers)

    from spanbert_fast.data.tokenizer import describe
    from spanbert_fast.data.vocabulary import learn_vocabulary

    print(f"{flags.out}: {describe(learn_vocabulary(files, Path(flags.out), flags))}")
    log(f"Use it with: spanbert-fast pretrain --data PATH --tokenizer {shlex.quote(flags.out)}")


@dataclass(kw_only=True, frozen=True)
class PrepareFlags(TextConfig, CorpusFlags):
    """Tokenise a corpus into a store that any number of runs can share."""

    out: str
    """The store's folder. An earlier store there is replaced."""
    tokenizer: str = DEFAULT_TOKENIZER
    """A hub name, a folder or a vocab.txt."""
    json: bool = False
    """Print the result as one JSON object."""


def run_prepare(given: Given) -> None:
    flags = PrepareFlags(**given)
    files = flags.files()
    start_without_torch(flags.workers)

    from spanbert_fast.data.prepare import prepare_files
    from spanbert_fast.data.summary import log_what_is_in
    from spanbert_fast.data.tokenizer import describe, load_tokenizer

    tokenizer = load_tokenizer(flags.tokenizer)
    log(f"Tokenizer  {flags.tokenizer}: {describe(tokenizer)}")
    store = prepare_files(files, tokenizer, Path(flags.out), flags)
    log_what_is_in(store, tokenizer)
    manifest = store.manifest
    if flags.json:
        result = {name: getattr(manifest, name) for name in ("documents", "tokens", "phrases", "words")}
        print(json.dumps(result | {"files": len(files), "out": flags.out}))
    else:
        print(f"{counted(manifest.documents, 'document')}, {counted(manifest.tokens, 'token')}")
    log(f"Train on it with: spanbert-fast pretrain --data {shlex.quote(flags.out)}")


@dataclass(kw_only=True, frozen=True)
class MaskFlags(MaskingConfig):
    """Show how a text is masked."""

    text: tyro.conf.Positional[str]
    """The text, in quotes."""
    tokenizer: str | None = None
    """A hub name, folder or vocab.txt; by default the demo's small vocabulary, which needs no network."""
    words: Words = "auto"
    """Who says where words start, as in `prepare`."""
    seed: Natural = 0
    """Another seed gives another mask."""
    epoch: Natural = 0
    """So does another epoch."""


def run_mask(given: Given) -> None:
    flags = MaskFlags(**given)
    start_without_torch()

    from spanbert_fast.data.example import mask_example

    example = mask_example(flags.text, flags.tokenizer, flags.seed, flags.epoch, flags, flags.words)
    tokens = [Text(token) for token in example.corrupted]
    for span in example.spans:
        for token in tokens[span.first : span.last + 1]:
            token.stylize(_STYLES[span.kind])
        for boundary in (span.first - 1, span.last + 1):
            tokens[boundary].stylize("underline")
    console = Console(soft_wrap=True)
    console.print(Text(" ").join(tokens), end="\n\n")
    for span in example.spans:
        targets = Text(" ".join(example.original[span.first : span.last + 1]), _STYLES[span.kind])
        left, right = (Text(example.original[side], "underline") for side in (span.first - 1, span.last + 1))
        console.print(Text.assemble(f"{span.kind:<8}", left, " { ", targets, " } ", right))
    masked = sum(span.last + 1 - span.first for span in example.spans)
    log(
        f"\n{masked} of {counted(len(tokens) - 2, 'token')} in {counted(len(example.spans), 'span')}. "
        "SBO predicts what is in the braces from the two tokens outside them."
    )

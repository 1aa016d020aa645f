"""Train a WordPiece vocabulary on a corpus."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import tyro

from spanbert_fast.cli.flags import parse
from spanbert_fast.cli.text_tools import CorpusFlags, start_without_torch
from spanbert_fast.console import say
from spanbert_fast.data.config import ReadingConfig, TextConfig
from spanbert_fast.errors import InputError
from spanbert_fast.settings import require


@dataclass(kw_only=True, frozen=True)
class Flags(ReadingConfig, CorpusFlags):
    __doc__ = __doc__

    out: str
    """A new folder for the tokenizer."""
    size: int = 30_000
    """The most pieces. A small corpus gives fewer."""
    lower_case: tyro.conf.FlagCreatePairsOff[bool] = False
    """Lower-case the text and strip its accents, as uncased BERT does."""
    sample: int = 200_000_000
    """The most characters to learn from. A larger corpus is sampled evenly, which bounds the memory."""


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "vocab", arguments)
    files = flags.files()
    require(flags, "size", 10, 2**31)
    require(flags, "sample", 1000)
    start_without_torch(flags.workers)

    from spanbert_fast.data import vocabulary
    from spanbert_fast.data.sources import read_files
    from spanbert_fast.data.tokenizer import BERT_SPECIALS, describe

    vocabulary.check_free(Path(flags.out))
    reading = {field.name: getattr(flags, field.name) for field in fields(ReadingConfig)}
    texts = vocabulary.sample_of(read_files(files, TextConfig(**reading, phrase_field="")), flags.sample)
    say(f"Learning up to {flags.size:,} pieces from {sum(map(len, texts)):,} characters")
    tokenizer = vocabulary.train_tokenizer(texts, flags.size, flags.lower_case)
    if len(tokenizer) == len(BERT_SPECIALS):
        raise InputError(f"{files[0]}: the corpus is empty: it holds no words. Name files that have text.")
    vocabulary.save_vocabulary(tokenizer, Path(flags.out))
    print(f"{flags.out}: {describe(tokenizer)}")
    say(f"Use it with: spanbert-fast pretrain --data PATH --tokenizer {shlex.quote(flags.out)}")

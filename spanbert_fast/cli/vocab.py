"""Train a WordPiece vocabulary on a corpus."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from spanbert_fast.cli.flags import parse
from spanbert_fast.cli.text_tools import CorpusFlags, start_without_torch
from spanbert_fast.data.config import VocabConfig
from spanbert_fast.io.messages import say


@dataclass(kw_only=True, frozen=True)
class Flags(VocabConfig, CorpusFlags):
    __doc__ = __doc__

    out: str
    """A new folder for the tokenizer."""
    lower_case: tyro.conf.FlagCreatePairsOff[bool] = False
    """Lower-case the text and strip its accents, as uncased BERT does."""


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "vocab", arguments)
    files = flags.files()
    start_without_torch(flags.workers)

    from spanbert_fast.data.tokenizer import describe
    from spanbert_fast.data.vocabulary import learn_vocabulary

    print(f"{flags.out}: {describe(learn_vocabulary(files, Path(flags.out), flags))}")
    say(f"Use it with: spanbert-fast pretrain --data PATH --tokenizer {shlex.quote(flags.out)}")

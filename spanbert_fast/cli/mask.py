"""Show how a text is masked."""

from collections.abc import Sequence
from dataclasses import dataclass

import tyro
from rich.console import Console
from rich.text import Text

from spanbert_fast.cli.flags import parse
from spanbert_fast.cli.text_tools import start_without_torch
from spanbert_fast.data.config import MaskingConfig, Words
from spanbert_fast.io.messages import counted, say
from spanbert_fast.io.settings import require

_STYLES = {"masked": "bold cyan", "random": "bold red", "kept": "bold green"}


@dataclass(kw_only=True, frozen=True)
class Flags(MaskingConfig):
    __doc__ = __doc__

    text: tyro.conf.Positional[str]
    """The text, in quotes."""
    tokenizer: str | None = None
    """A hub name, folder or vocab.txt; by default the demo's small vocabulary, which needs no network."""
    words: Words = "auto"
    """Who says where words start, as in `prepare`."""
    seed: int = 0
    """Another seed gives another mask."""
    epoch: int = 0
    """So does another epoch."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "seed", 0, 2**63)
        require(self, "epoch", 0, 2**63)


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "mask", arguments)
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
    say(
        f"\n{masked} of {counted(len(tokens) - 2, 'token')} in {counted(len(example.spans), 'span')}. "
        "SBO predicts what is in the braces from the two tokens outside them."
    )

"""Show the MLM and SBO heads' best tokens for each [MASK] in a text."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import tyro
from rich.console import Console
from rich.table import Table

from spanbert_fast.cli.flags import parse
from spanbert_fast.io.messages import say
from spanbert_fast.io.settings import check_types


@dataclass(kw_only=True, frozen=True)
class Flags:
    __doc__ = __doc__

    text: tyro.conf.Positional[str]
    """The text, in quotes, with one [MASK] for each token."""
    model: str | None = None
    """A folder or hub name; by default the newest pre-trained model under runs/, or else BERT."""
    tokenizer: str | None = None
    """For a model that comes without one."""
    top: int = 3
    """How many tokens to show for each mask."""


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "fill", arguments)
    check_types(flags)

    from spanbert_fast.pretraining.fill import default_model, fill

    model = flags.model or default_model()
    if not flags.model:
        say(f"Using {model}; --model names another.")
    heads = fill(flags.text, model, tokenizer=flags.tokenizer, top=flags.top)
    table = Table("Mask", *heads, box=None, padding=(0, 3, 0, 0))
    for number, guesses in enumerate(zip(*heads.values(), strict=True), start=1):
        cells = ("  ".join(f"{token} {chance:.0%}" for token, chance in best.items()) for best in guesses)
        table.add_row(str(number), *cells)
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 10_000).print(table)

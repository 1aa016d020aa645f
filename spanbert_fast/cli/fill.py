"""Show the MLM and SBO heads' best pieces for each [MASK] in a text."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import tyro
from rich.console import Console
from rich.table import Table

from spanbert_fast.cli.flags import parse
from spanbert_fast.console import say
from spanbert_fast.settings import check_types, require


@dataclass(kw_only=True, frozen=True)
class Flags:
    __doc__ = __doc__

    text: tyro.conf.Positional[str]
    """The text, in quotes, with one [MASK] for each piece."""
    model: str | None = None
    """A folder or hub name; by default the newest pre-trained model under runs/, or else BERT."""
    tokenizer: str | None = None
    """For a model that comes without one."""
    top: int = 3
    """How many pieces to show for each mask."""


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "fill", arguments)
    check_types(flags)
    require(flags, "top", 1)

    from spanbert_fast.pretraining.fill import default_model, fill

    if (model := flags.model) is None:
        say(f"Using {(model := default_model())}; --model names another.")
    heads = fill(flags.text, model, flags.tokenizer, flags.top)
    table = Table("Mask", *heads, box=None, padding=(0, 3, 0, 0))
    for number, guesses in enumerate(zip(*heads.values(), strict=True), start=1):
        table.add_row(str(number), *("  ".join(f"{g.piece} {g.probability:.0%}" for g in own) for own in guesses))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 10_000).print(table)

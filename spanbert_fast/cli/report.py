"""Draw the losses, validation, learning rate, loss scale and speed of runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import tyro

from spanbert_fast.cli.flags import parse


@dataclass(kw_only=True, frozen=True)
class Flags:
    __doc__ = __doc__

    runs: tyro.conf.Positional[tuple[str, ...]]
    """Runs' folders, or their metrics.jsonl files. A run may still be going."""
    out: str = "report.png"
    """The picture: a .png, .svg or .pdf file."""


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "report", arguments)

    from spanbert_fast.workflows.report import report

    report(*flags.runs, out=flags.out)
    print(flags.out)

"""Draw the losses, validation, rate, loss scale and speed of runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from spanbert_fast.cli.flags import parse
from spanbert_fast.errors import InputError


@dataclass(kw_only=True, frozen=True)
class Flags:
    __doc__ = __doc__

    runs: tyro.conf.Positional[tuple[str, ...]]
    """Runs' folders, or their metrics.jsonl files. A run may still be going."""
    out: str = "report.png"
    """The picture: a .png, .svg or .pdf file."""


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "report", arguments)
    if not flags.runs or not all(flags.runs):
        raise InputError("name at least one run's folder; an empty name is none.")

    from spanbert_fast.report import write_report

    write_report([Path(run) for run in flags.runs], Path(flags.out))
    print(flags.out)

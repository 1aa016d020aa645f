"""Check the installation, the GPU and the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

from spanbert_fast.cli.flags import parse
from spanbert_fast.io.errors import RunError
from spanbert_fast.io.messages import counted
from spanbert_fast.runtime.options import Device, Precision


@dataclass(kw_only=True, frozen=True)
class Flags:
    __doc__ = __doc__

    device: Device = "auto"
    """auto is the GPU on a machine that has one, and otherwise the CPU."""
    precision: Precision = "auto"
    """The precision to check the kernels in."""


def main(arguments: Sequence[str]) -> None:
    flags = parse(Flags, "doctor", arguments)

    from spanbert_fast.workflows.doctor import examine

    problems = 0
    for finding in examine(flags.device, flags.precision):
        print(f"{'PROBLEM' if finding.is_problem else 'ok':<9}{finding.subject:<16}{finding.text}", flush=True)
        if finding.is_problem:
            problems += 1
    if problems:
        raise RunError(f"found {counted(problems, 'problem')}; each is marked above, with its remedy.")

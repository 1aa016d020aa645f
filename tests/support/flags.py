"""Checking that the flags which a message names exist for its command."""

import re
from functools import cache
from pathlib import Path

_FLAG = re.compile(r"(?<![\w'\"-])--[a-z][a-z0-9-]*[a-z0-9]")
_OF_OTHER_PROGRAMS = {"--help", "--nproc-per-node"}


@cache
def flags_by_command():
    """From the pinned interface, which another test keeps equal to what --help shows."""
    lines = (Path(__file__).parents[1] / "public_interface.txt").read_text().splitlines()
    return {line.partition(" --")[0]: set(_FLAG.findall(line)) for line in lines if " --" in line}


def command_of(words):
    return next((name for name in (" ".join(words[:2]), " ".join(words[:1])) if name in flags_by_command()), None)


def unknown_flags(message, allowed):
    """`allowed` are the flags that it may name freely. A quoted or suggested command answers for its own."""
    unknown = set()
    for part in re.split(r"`|(?=spanbert-fast [a-z])|\n", message):
        words = part.removeprefix("spanbert-fast ").split()
        if words[:1] not in (["pip"], ["torchrun"]):
            named = command_of(words)
            unknown |= set(_FLAG.findall(part)) - (flags_by_command()[named] if named else allowed) - _OF_OTHER_PROGRAMS
    return unknown

"""Flags from a dataclass."""

from collections.abc import Sequence
from typing import Any, TypeVar

import tyro

_T = TypeVar("_T")


def parse(flags: type[_T], command: str, arguments: Sequence[str], default: Any = tyro.MISSING_NONPROP) -> _T:
    return tyro.cli(
        flags, prog=f"spanbert-fast {command}", args=arguments, default=default, config=(tyro.conf.DisallowNone,)
    )

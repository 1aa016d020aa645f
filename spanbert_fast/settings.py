"""Checking the fields of the config dataclasses, whether they come from flags, a recipe or Python."""

import math
import os
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, get_type_hints

from typeguard import CollectionCheckStrategy, TypeCheckError, check_type

from spanbert_fast.errors import InputError


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def make_tuples(config: object, *names: str) -> None:
    """Let one path, or any iterable, stand for a sequence."""
    for name in names:
        if isinstance(value := getattr(config, name), str | os.PathLike):
            object.__setattr__(config, name, (value,))
        elif isinstance(value, Iterable):
            object.__setattr__(config, name, tuple(value))


def check_types(config: Any) -> None:
    hints = get_type_hints(type(config))
    for field in fields(config):
        value, hint = getattr(config, field.name), hints[field.name]
        if not _fits(value, hint):
            expected = hint.__name__ if isinstance(hint, type) else str(hint).replace("typing.Literal", "one of ")
            raise InputError(f"{flag(field.name)} is {value!r}, but it must be {expected}.")
        # An empty path would mean the working directory.
        if value in ("", ()) or (isinstance(value, tuple) and "" in value):
            raise InputError(f"{flag(field.name)} is empty. Is a shell variable unset?")


def _fits(value: object, hint: Any) -> bool:
    try:
        check_type(value, hint, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
    except TypeCheckError:
        return False
    return hint is bool or not isinstance(value, bool)


def require(config: object, field: str, lowest: float, below: float = math.inf) -> None:
    value = getattr(config, field)
    if value is not None and not lowest <= value < below:
        limit = "" if below == math.inf else f" and less than {below}"
        raise InputError(f"{flag(field)} is {value}, but it must be at least {lowest}{limit}.")

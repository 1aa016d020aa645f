"""Checking the fields of the config dataclasses, whether they come from flags, a recipe or Python."""

import difflib
import math
import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from typing import Any, TypeVar, get_type_hints

import numpy as np
from typeguard import CollectionCheckStrategy, TypeCheckError, check_type

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import Names

_Config = TypeVar("_Config")


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def make_tuples(config: object, *names: str) -> None:
    """Let one path, or any iterable, stand for a sequence."""
    for name in names:
        if isinstance(value := getattr(config, name), str | os.PathLike):
            object.__setattr__(config, name, (value,))
        elif isinstance(value, Iterable):
            object.__setattr__(config, name, tuple(value))


def values_of(config: Any, kind: Any = None) -> dict[str, Any]:
    """Its fields, or only those that the dataclass `kind` has. Unlike `asdict`, this copies nothing."""
    return {field.name: getattr(config, field.name) for field in fields(kind or config)}


def check_names(names: Iterable[str], kind: Any, subject: object) -> None:
    """Refuse any that is not a field of the dataclass `kind`. `subject` is the recipe or the function."""
    known = [field.name for field in fields(kind)]
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            remedy = f"Did you mean {near[0]!r}?" if near else "The settings are the flags that --help lists."
            raise InputError(f"{subject}: {name!r} is not a setting. {remedy}")


def from_keywords(kind: type[_Config], settings: Mapping[str, Any], function: str) -> _Config:
    """A config from the keywords that a program gave to a public `function`."""
    check_names(settings, kind, function)
    for field in fields(kind):  # type: ignore[arg-type]
        if field.default is MISSING and field.name not in settings:
            raise InputError(f"{function}: the setting {field.name!r} is required.")
    return kind(**settings)


def check_types(config: Any) -> None:
    hints = get_type_hints(type(config))
    for field in fields(config):
        value, hint = _without_numpy(getattr(config, field.name)), hints[field.name]
        object.__setattr__(config, field.name, value)
        if not _fits(value, hint):
            expected = hint.__name__ if isinstance(hint, type) else str(hint).replace("typing.Literal", "one of ")
            expected = "paths or dicts" if hint in (Names, Names | None) else expected
            expected = re.sub(r"collections\.abc\.Sequence\[(.*?)\]", r"a list of \1", expected)
            raise InputError(f"{flag(field.name)} is {reprlib.repr(value)}, but it must be {expected}.")
        if value == ():
            raise InputError(f"{flag(field.name)} is empty. Give it at least one item.")
        # An empty path would mean the working directory.
        if value == "" or (isinstance(value, tuple) and "" in value):
            raise InputError(f"{flag(field.name)} is empty. Is a shell variable unset?")


def _without_numpy(value: Any) -> Any:
    """A loop over an array of settings gives NumPy's numbers."""
    if isinstance(value, tuple):
        return tuple(map(_without_numpy, value))
    return value.item() if isinstance(value, np.generic) else value


def _fits(value: object, hint: Any) -> bool:
    try:
        check_type(value, hint, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
    except TypeCheckError:
        return False
    return hint in (bool, bool | None) or not isinstance(value, bool)


def require(config: object, field: str, lowest: float, below: float = math.inf) -> None:
    value = getattr(config, field)
    if value is not None and not lowest <= value < below:
        limit = "" if below == math.inf else f" and less than {below}"
        raise InputError(f"{flag(field)} is {value}, but it must be at least {lowest}{limit}.")

"""Settings: dataclasses whose fields are flags, a recipe's keys and Python's keywords. pydantic checks them."""

import difflib
import math
import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin

import numpy as np
from annotated_types import Interval
from pydantic import AfterValidator, TypeAdapter, ValidationError

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import Records, as_names

_Config = TypeVar("_Config")


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding {name}: Python knows no such text encoding. Try utf-8, utf-16 or cp1252."
        ) from None
    return name


Count = Annotated[int, Interval(ge=1)]
Natural = Annotated[int, Interval(ge=0, lt=2**63)]
Positive = Annotated[float, Interval(gt=0, lt=math.inf)]
NonNegative = Annotated[float, Interval(ge=0, lt=math.inf)]
Share = Annotated[float, Interval(ge=0, lt=1)]
Probability = Annotated[float, Interval(ge=0, le=1)]
TextEncoding = Annotated[str, AfterValidator(_known_encoding)]


@dataclass(kw_only=True, frozen=True)
class Settings:
    """Each field is checked against its annotation. Then every class's own `_check` runs, the bases' first."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _checked(field.name, getattr(self, field.name), field.type))
        for kind in reversed(type(self).__mro__):
            if "_check" in vars(kind):
                vars(kind)["_check"](self)


def _checked(name: str, value: Any, annotation: Any) -> Any:
    """One path, or any iterable, may stand for a list."""
    kinds = types_in(annotation)
    if Records in kinds:
        value = as_names(value, name, is_read_once=name == "input")
    elif Sequence in kinds and isinstance(value, Iterable | os.PathLike):
        value = (value,) if isinstance(value, str | os.PathLike) else tuple(value)
    value = _without_numpy(value)
    try:
        _validator(annotation).validate_python(value, strict=True)
    except ValidationError as error:
        rule = error.errors()[0]["msg"].removeprefix("Input should be ").replace("greater than or equal to", "at least")
        rule = "paths or dicts" if Records in kinds else rule
        shown = reprlib.repr(list(value) if isinstance(value, tuple) else value)
        raise InputError(f"{flag(name)} is {shown}, but it must be {rule}.") from None
    if value == ():
        raise InputError(f"{flag(name)} is empty. Give it at least one item.")
    if value == "" or (isinstance(value, tuple) and "" in value):  # An empty path would mean the working directory.
        raise InputError(f"{flag(name)} is empty. Is a shell variable unset?")
    return value


@cache
def _validator(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config={"arbitrary_types_allowed": True})


@cache
def types_in(annotation: Any) -> frozenset[Any]:
    """Every type that it is made of: for `Sequence[Path] | None`, Sequence and Path among them."""
    if get_origin(annotation) is Annotated:
        return types_in(get_args(annotation)[0])
    return frozenset({get_origin(annotation) or annotation}).union(*map(types_in, get_args(annotation)))


def _without_numpy(value: Any) -> Any:
    """A loop over an array of settings gives NumPy's numbers."""
    if isinstance(value, tuple):
        return tuple(map(_without_numpy, value))
    return value.item() if isinstance(value, np.generic) else value


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def values_of(config: Any, kind: Any = None) -> dict[str, Any]:
    """Its fields, or only those that the dataclass `kind` has. Unlike `asdict`, this copies nothing."""
    return {field.name: getattr(config, field.name) for field in fields(kind or config)}


def check_names(names: Iterable[str], kind: Any, subject: object) -> None:
    """Refuse any that is not a field of the dataclass `kind`. `subject` is the recipe or the function."""
    known = [field.name for field in fields(kind)]
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {near[0]!r}?" if near else "The settings are the flags that --help lists."
            raise InputError(f"{subject}: {name!r} is not a setting. {hint}")


def from_keywords(kind: type[_Config], settings: Mapping[str, Any], function: str) -> _Config:
    """A config from the keywords that a program gave to a public `function`."""
    check_names(settings, kind, function)
    for field in fields(kind):  # type: ignore[arg-type]
        if field.default is MISSING and field.name not in settings:
            raise InputError(f"{function}: the setting {field.name!r} is required.")
    return kind(**settings)

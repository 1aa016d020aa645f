"""Flags from a dataclass."""

import argparse
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, fields, make_dataclass
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

import tyro

from spanbert_fast.io.messages import warn
from spanbert_fast.io.settings import values_of
from spanbert_fast.io.sources import Records
from spanbert_fast.training.config import TrainingConfig, overridden

_T = TypeVar("_T")
_Config = TypeVar("_Config", bound=TrainingConfig)
_Extra = TypeVar("_Extra", bound="WithRecipe")
_POSITIONAL = ("paths", "runs")
_ADD_UP = ("question",)  # Such a flag takes one value, and may be repeated.
_PATHS = (*_POSITIONAL, "model", "models", "tokenizer", "out")


def parse(flags: type[_T], command: str, arguments: Sequence[str]) -> _T:
    return flags(**_parsed(flags, command, arguments))


def _parsed(
    flags: Any, command: str, arguments: Sequence[str], defaults: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The value of each field. Nothing is checked but its type."""
    arguments = _with_lists_joined(flags, arguments)
    given = _occurrences(arguments)
    _warn_of_repeats(flags, given)
    namespace = {"__doc__": flags.__doc__, "__post_init__": lambda _: None}
    shown = make_dataclass(
        "Flags", list(_tidied(flags)), bases=(flags,), namespace=namespace, kw_only=True, frozen=True
    )
    default = tyro.MISSING_NONPROP if defaults is None else shown(**defaults)
    found = tyro.cli(
        shown, prog=f"spanbert-fast {command}", args=arguments, default=default, config=(tyro.conf.DisallowNone,)
    )
    return values_of(found) | {name: [words[1] for words in given[name]] for name in _ADD_UP if name in given}


def _occurrences(arguments: Sequence[str]) -> dict[str, list[list[str]]]:
    """For each field, the words of each time that its flag is given, from the flag on."""
    found: dict[str, list[list[str]]] = {}
    words: list[str] = []
    for argument in takewhile("--".__ne__, arguments):
        if parts := re.fullmatch(r"(--(?:no[-_])?([a-z][\w-]*))(?:=(.*))?", argument, re.DOTALL):
            name, field, value = parts.groups()
            words = [name.replace("_", "-")] if value is None else [name.replace("_", "-"), value]
            found.setdefault(field.replace("-", "_"), []).append(words)
        else:
            words.append(argument)
    return found


def _kinds(annotation: Any) -> set[Any]:
    """Every type that it is made of: for `Sequence[Path] | None`, Sequence and Path among them."""
    if get_origin(annotation) is Annotated:
        return _kinds(get_args(annotation)[0])
    return {get_origin(annotation) or annotation}.union(*map(_kinds, get_args(annotation)))


def _is_list(annotation: Any) -> bool:
    return bool(_kinds(annotation) & {Sequence, tuple})


def _with_lists_joined(flags: Any, arguments: Sequence[str]) -> list[str]:
    """The parser keeps the last of a repeated flag, so that is given all the values."""
    lists = {field.name for field in fields(flags) if _is_list(field.type) and field.name not in _ADD_UP}
    repeated = [times for name, times in _occurrences(arguments).items() if name in lists and len(times) > 1]
    joined = [word for times in repeated for word in (times[0][0], *(value for words in times for value in words[1:]))]
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*arguments[:end], *joined, *arguments[end:]]


def _warn_of_repeats(flags: Any, given: Mapping[str, list[list[str]]]) -> None:
    """The last of a single value counts, which scripts rely on to override a setting."""
    for field in fields(flags):
        if field.name not in given or _is_list(field.type):
            continue
        length = 1 if bool in _kinds(field.type) else 2  # Any later word is positional.
        *earlier, last = [shlex.join(words[:length]) for words in given[field.name]]
        if dropped := " or ".join(f"`{words}`" for words in earlier if words != last):
            warn(f"only the last of a repeated flag counts, `{last}`, and not {dropped}.")


def _tidied(flags: Any) -> Iterator[tuple[str, Any, Any]]:
    """A flag whose default is None says itself what happens without it, and a path is shown as one."""
    for field in fields(flags):
        annotation = _shown_type(field)
        is_path, is_list = field.name in _PATHS or Path in _kinds(field.type), _is_list(annotation)
        if field.default is None or is_path:
            metavar = "PATH" if is_path else None
            if is_list:
                metavar = "PATH..." if is_path else "NUMBER..."
            is_open = field.default is None or field.name in _POSITIONAL
            hint = tyro.conf.arg(metavar=metavar, help_behavior_hint=_default if is_open else None)
            yield field.name, Annotated[annotation, hint], field.default


def _shown_type(field: Field[Any]) -> Any:
    if field.name in _ADD_UP:
        return str | None
    if Records in _kinds(field.type):  # Only a program can give those.
        return Sequence[str] | None if field.default is None else Sequence[str]
    return field.type


def _default(value: str) -> str:
    return "" if value in ("None", "") else f"(default: {value})"


@dataclass(kw_only=True, frozen=True)
class WithRecipe:
    recipe: str | None = None
    """A TOML file of settings. Flags override it."""


def parse_with_recipe(
    config: type[_Config], extra: type[_Extra], command: str, arguments: Sequence[str]
) -> tuple[_Config, _Extra]:
    """The recipe supplies the other flags' defaults, and so is read first. A docstring of `extra` heads the help."""
    first = argparse.ArgumentParser(f"spanbert-fast {command}", add_help=False, allow_abbrev=False)
    first.add_argument("--recipe")
    recipe = first.parse_known_args(arguments)[0].recipe
    defaults = config() if recipe is None else config.from_recipe(recipe)
    summary = {"__doc__": (config if extra is WithRecipe else extra).__doc__}
    flags = make_dataclass("Flags", [], bases=(extra, config), namespace=summary, kw_only=True, frozen=True)
    settings = _parsed(flags, command, arguments, values_of(defaults))
    extras = extra(**{field.name: settings.pop(field.name) for field in fields(extra)})
    named = _occurrences(arguments)
    given = {name: value for name, value in settings.items() if name in named or value != getattr(defaults, name)}
    return config(**overridden(defaults.given(), given)), extras

"""Flags from a dataclass."""

import argparse
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, make_dataclass
from itertools import takewhile
from typing import Annotated, Any, TypeVar

import tyro

from spanbert_fast.console import say
from spanbert_fast.settings import flag
from spanbert_fast.training.config import Kernels, Precision, TrainingConfig

_T = TypeVar("_T")
_Config = TypeVar("_Config", bound=TrainingConfig)
_Extra = TypeVar("_Extra", bound="WithRecipe")
_POSITIONAL = ("paths", "runs")
_ADD_UP = ("question",)  # Their commands take every value, from `occurrences`.
_PATHS = (*_POSITIONAL, "model", "tokenizer", "data", "input", "out", "gold", "pred")


def parse(flags: type[_T], command: str, arguments: Sequence[str], defaults: Mapping[str, Any] | None = None) -> _T:
    _warn_of_repeats(flags, arguments)
    shown = make_dataclass(
        "Flags", list(_tidied(flags)), bases=(flags,), namespace={"__doc__": flags.__doc__}, kw_only=True, frozen=True
    )
    default = tyro.MISSING_NONPROP if defaults is None else shown(**defaults)
    return tyro.cli(
        shown, prog=f"spanbert-fast {command}", args=arguments, default=default, config=(tyro.conf.DisallowNone,)
    )


def occurrences(arguments: Sequence[str]) -> dict[str, list[list[str]]]:
    """For each field, the words of each time that its flag is given, from the flag on."""
    found: dict[str, list[list[str]]] = {}
    words: list[str] = []
    for argument in takewhile("--".__ne__, arguments):
        if parts := re.fullmatch(r"(--(?:no[-_])?([a-z][\w-]*))(?:=(.*))?", argument, re.DOTALL):
            words = [parts[1].replace("_", "-"), *[parts[3]] * (parts[3] is not None)]
            found.setdefault(parts[2].replace("-", "_"), []).append(words)
        else:
            words.append(argument)
    return found


def _is_list(annotation: Any) -> bool:
    return "Sequence" in str(annotation) or "tuple" in str(annotation)


def _warn_of_repeats(flags: Any, arguments: Sequence[str]) -> None:
    """The parser keeps the last, which scripts rely on to override a setting."""
    given = occurrences(arguments)
    for field in fields(flags):
        is_list = _is_list(field.type)
        length = None if is_list else 1 if "bool" in str(field.type) else 2  # Any later word is positional.
        *earlier, last = [shlex.join(words[:length]) for words in given.get(field.name, [[]])]
        if field.name not in _ADD_UP and (dropped := " or ".join(f"`{own}`" for own in earlier if own != last)):
            remedy = f" To use them all, give one {flag(field.name)} with all the values after it." * is_list
            say(f"warning: only the last of a repeated flag counts, `{last}`, and not {dropped}.{remedy}")


def _tidied(flags: Any) -> Iterator[tuple[str, Any, Any]]:
    """A flag whose default is None says itself what happens without it, and a path is shown as one."""
    for field in fields(flags):
        is_path, is_list = field.name in _PATHS or "Path" in str(field.type), _is_list(field.type)
        if field.default is None or is_path:
            metavar = ("PATH" if is_path else "NUMBER") + "..." * is_list if is_path or is_list else None
            is_open = field.default is None or field.name in _POSITIONAL
            hint = tyro.conf.arg(metavar=metavar, help_behavior_hint=_default if is_open else None)
            yield field.name, Annotated[field.type, hint], field.default


def _default(value: str) -> str:
    return "" if value in ("None", "") else f"(default: {value})"


@dataclass(kw_only=True, frozen=True)
class MachineFlags:
    """What every `predict` runs on."""

    device: str | None = None
    """cpu or cuda:N; by default, the first GPU if there is one."""
    precision: Precision = "auto"
    """auto is bf16 on GPUs and CPUs that have it, fp16 on older GPUs, and fp32 on other CPUs."""
    kernels: Kernels = "auto"
    """auto takes the fastest right path for each op; torch leaves our kernels out."""

    def machine(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(MachineFlags)}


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
    settings = asdict(parse(flags, command, arguments, asdict(defaults)))
    own = extra(**{name: settings.pop(name) for name in asdict(extra())})
    return config(**settings), own

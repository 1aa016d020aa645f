"""Flags from a dataclass."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, make_dataclass
from typing import Annotated, Any, TypeVar

import tyro

from spanbert_fast.training.config import TrainingConfig

_T = TypeVar("_T")
_Config = TypeVar("_Config", bound=TrainingConfig)
_Extra = TypeVar("_Extra", bound="WithRecipe")


def parse(flags: type[_T], command: str, arguments: Sequence[str], defaults: Mapping[str, Any] | None = None) -> _T:
    shown = make_dataclass(
        "Flags", list(_tidied(flags)), bases=(flags,), namespace={"__doc__": flags.__doc__}, kw_only=True, frozen=True
    )
    default = tyro.MISSING_NONPROP if defaults is None else shown(**defaults)
    return tyro.cli(
        shown, prog=f"spanbert-fast {command}", args=arguments, default=default, config=(tyro.conf.DisallowNone,)
    )


def _tidied(flags: Any) -> Iterator[tuple[str, Any, None]]:
    """A flag whose default is None says itself what happens without it, and a path is shown as one."""
    for field in fields(flags):
        if field.default is None:
            metavar = ("PATH..." if "Sequence" in kind else "PATH") if "Path" in (kind := str(field.type)) else None
            hint = tyro.conf.arg(metavar=metavar, help_behavior_hint=lambda own: f"(default: {own})" * (own != "None"))
            yield field.name, Annotated[field.type, hint], None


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

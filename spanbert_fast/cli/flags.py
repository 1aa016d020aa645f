"""Flags from a dataclass."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict, dataclass, make_dataclass
from typing import Any, TypeVar

import tyro

from spanbert_fast.training.config import TrainingConfig

_T = TypeVar("_T")
_Config = TypeVar("_Config", bound=TrainingConfig)
_Extra = TypeVar("_Extra", bound="WithRecipe")


def parse(flags: type[_T], command: str, arguments: Sequence[str], default: Any = tyro.MISSING_NONPROP) -> _T:
    return tyro.cli(
        flags, prog=f"spanbert-fast {command}", args=arguments, default=default, config=(tyro.conf.DisallowNone,)
    )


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
    settings = asdict(parse(flags, command, arguments, flags(**asdict(defaults))))
    own = extra(**{name: settings.pop(name) for name in asdict(extra())})
    return config(**settings), own

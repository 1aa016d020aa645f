"""Flags from a dataclass."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, TypeVar

import tyro

from spanbert_fast.training.config import TrainingConfig

_T = TypeVar("_T")
_Config = TypeVar("_Config", bound=TrainingConfig)


def parse(flags: type[_T], command: str, arguments: Sequence[str], default: Any = tyro.MISSING_NONPROP) -> _T:
    return tyro.cli(
        flags, prog=f"spanbert-fast {command}", args=arguments, default=default, config=(tyro.conf.DisallowNone,)
    )


def parse_with_recipe(flags: type[Any], config: type[_Config], command: str, arguments: Sequence[str]) -> _Config:
    """`flags` is `config` with a `recipe`, which supplies the others' defaults and so is read first."""
    first = argparse.ArgumentParser(f"spanbert-fast {command}", add_help=False, allow_abbrev=False)
    first.add_argument("--recipe")
    recipe = first.parse_known_args(arguments)[0].recipe
    defaults = config() if recipe is None else config.from_recipe(recipe)
    settings = asdict(parse(flags, command, arguments, flags(**asdict(defaults))))
    del settings["recipe"]
    return config(**settings)

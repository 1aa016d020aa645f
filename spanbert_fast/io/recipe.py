"""Recipes: a config's fields as a TOML file."""

import os
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import tomli_w

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import atomic, check_version
from spanbert_fast.io.settings import check_names, values_of
from spanbert_fast.io.sources import Records
from spanbert_fast.io.text_files import open_text

FORMAT_VERSION = 1


def read_recipe(recipe: str | Path, config_class: type, built_in: Path | None) -> dict[str, Any]:
    """`built_in` is a folder of recipes that are known by name."""
    named = {path.stem: path for path in sorted(built_in.glob("*.toml"))} if built_in else {}
    path = named.get(recipe, Path(recipe)) if isinstance(recipe, str) else recipe
    if not path.is_file():
        choices = f" or one of {', '.join(named)}" if named else ""
        raise InputError(f"{recipe}: there is no such recipe. Give --recipe a TOML file{choices}.")
    with open_text(path) as file:
        try:
            written = tomllib.loads(file.read())
        except tomllib.TOMLDecodeError as error:
            raise InputError(f'{path}: not valid TOML: {error}. A line looks like: model = "base"') from None
    settings = {key.replace("-", "_"): value for key, value in written.items()}
    if twice := next((key for key in written if "-" in key and key.replace("-", "_") in written), None):
        raise InputError(f"{path}: {twice!r} and {twice.replace('-', '_')!r} are one setting. Remove one of them.")
    check_version(path, settings.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
    check_names(settings, config_class, path)
    return settings


def recipe_text(config: Any, left_out: Collection[str] = ()) -> str:
    """`out` is left out, so that the file can start another run. So is data that was given in memory."""
    settings = {
        key: _plain(value)
        for key, value in values_of(config).items()
        if value is not None and key not in ("out", *left_out) and not _is_in_memory(value)
    }
    return tomli_w.dumps({"format_version": FORMAT_VERSION, **settings})


def write_recipe(path: Path, config: Any) -> None:
    with atomic(path) as temporary:
        temporary.write_text(recipe_text(config), encoding="utf-8", errors="replace")


def _is_in_memory(value: object) -> bool:
    return isinstance(value, tuple) and any(isinstance(item, Records) for item in value)


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value

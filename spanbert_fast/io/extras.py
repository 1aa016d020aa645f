"""Importing an optional dependency."""

from importlib import import_module
from typing import Any

from spanbert_fast.io.errors import InputError, first_line


def import_extra(module: str, needed_by: str) -> Any:
    """Each such package has its module's name."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise InputError(
            f"{needed_by} needs the package {package} ({first_line(error)}). Install it with `pip install {package}`."
        ) from None

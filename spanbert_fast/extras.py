"""Importing an optional dependency."""

from importlib import import_module
from typing import Any

from spanbert_fast.errors import InputError, first_line


def import_extra(module: str, extra: str, needed_by: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{needed_by} needs the package {module.partition('.')[0]} ({first_line(error)}). Install it with "
            f'`pip install -e ".[{extra}]"` in the checkout.'
        ) from None

"""The C++ extension, or a plain message if it was not built."""

from importlib import import_module
from typing import TYPE_CHECKING

from spanbert_fast.io.errors import NotInstalled, first_line
from spanbert_fast.io.installation import how_to_install_in_full

__all__ = ["native"]

if TYPE_CHECKING:
    from spanbert_fast import _native as native
else:
    try:
        native = import_module("spanbert_fast._native")
    except ImportError as error:
        raise NotInstalled(
            f"the C++ extension cannot be loaded ({first_line(error)}). {how_to_install_in_full()} Building it needs "
            "a C++17 compiler."
        ) from None

"""The C++ extension, or a plain message if it was not built."""

from importlib import import_module
from typing import TYPE_CHECKING

from spanbert_fast.io.errors import InputError, first_line

__all__ = ["native"]

if TYPE_CHECKING:
    from spanbert_fast import _native as native
else:
    try:
        native = import_module("spanbert_fast._native")
    except ImportError as error:
        raise InputError(
            f"the C++ extension cannot be loaded ({first_line(error)}). Install spanbert-fast again with this "
            "Python's pip, which builds it; that needs a C++17 compiler."
        ) from None

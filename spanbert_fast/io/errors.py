"""The errors that the command line prints without a traceback."""

from importlib import import_module
from typing import Any


class InputError(Exception):
    """A file, a setting or the installation is at fault; the message names the hint. Exit status 2."""


class NotInstalled(InputError, ImportError):
    """A package or our C++ is missing. A program that tries an import can catch it as it would any other."""


class RunError(Exception):
    """A run that started well cannot go on. Exit status 1."""


class RunStopped(RunError):
    """A signal or the time limit stopped a run, which was saved and can be resumed. Exit status 75."""


class Diverged(RunError):
    """Every rank has found that the loss or the gradient is no longer finite."""

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(f"{cause}. {hint}" if hint else cause)
        self.cause = cause


def first_line(error: BaseException) -> str:
    """A library's error as one line, to quote in a message of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(" .:") if lines else type(error).__name__


def import_extra(module: str, needed_by: str) -> Any:
    """Each such package has its module's name."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise InputError(
            f"{needed_by} needs the package {package} ({first_line(error)}). Install it with `pip install {package}`."
        ) from None

"""The errors that the command line prints without a traceback."""


class InputError(Exception):
    """A file, a setting or the installation is at fault; the message names the remedy. Exit status 2."""


class RunError(Exception):
    """A run that started well cannot go on. Exit status 1."""


class RunStopped(RunError):
    """A signal or the time limit stopped a run, which was saved and can be resumed. Exit status 75."""


class Diverged(RunError):
    """Every rank has found that the loss or the gradient is no longer finite."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}. {remedy}" if remedy else cause)
        self.cause = cause


def first_line(error: BaseException) -> str:
    """A library's error as one line, to quote in a message of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(" .:") if lines else type(error).__name__

"""Which of our two distributions is installed, and what to say when the runtime is not enough."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata

from spanbert_fast.io.errors import NotInstalled

FULL, RUNTIME = "spanbert-fast", "spanbert-fast-runtime"
# What the full one depends on and the runtime does not.
ONLY_IN_FULL = ("ahocorasick_rs", "rjieba", "scipy", "torch", "transformers", "triton")


def installed(*distributions: str) -> dict[str, str]:
    """The version of each that is there."""
    versions = {}
    for name in distributions:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def release() -> str:
    """A frozen program may have left out all metadata."""
    return next(iter(installed(FULL, RUNTIME).values()), "unknown")


def how_to_install_in_full() -> str:
    """Both own the same files, so the runtime must go first."""
    if installed(RUNTIME):
        return (
            f"The runtime only predicts from exports, and scores. For the rest, run `pip uninstall {RUNTIME}`, then "
            f"`pip install .` in a clone of {FULL}, or install its wheel."
        )
    return f"Run `pip install .` in a clone of {FULL}, with this Python's pip."


@contextmanager
def needing_full(needed_by: str) -> Iterator[None]:
    """Around code that may import what the runtime lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in ONLY_IN_FULL:
            raise
        raise NotInstalled(f"{needed_by} needs the package {package}. {how_to_install_in_full()}") from None

"""Where data comes from: files, or records that a program gives in their place."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.paths import expand, files_under, say_passed_over
from spanbert_fast.io.text_files import STANDARD_INPUT, content_suffix


class Records:
    """A list of dicts, a `datasets.Dataset` or any other iterable of dicts. Each is read as a line of JSON Lines is."""

    def __init__(self, name: str, items: Iterable[Any]) -> None:
        self.name, self.items = name, items

    def __str__(self) -> str:
        return self.name

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """Each with its place."""
        for number, item in enumerate(self.items, start=1):
            yield f"{self.name}: record {number}", as_json_value(item)


Source: TypeAlias = Path | Records
Names: TypeAlias = Sequence[str | Path | Records]
"""A setting that names data. `as_names` makes one of what a program gives."""


def as_json_value(value: Any) -> Any:
    """With lists in the place of tuples and arrays, and Python's numbers in the place of NumPy's."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: as_json_value(item) for key, item in value.items()}
    return [as_json_value(item) for item in value] if isinstance(value, list | tuple) else value


def as_names(value: Any, setting: str, is_read_once: bool = False) -> Any:
    """A tuple of one path, of several, or of `Records`. Anything else is left for the check of types to refuse."""
    if isinstance(value, str | os.PathLike | Records):
        return (value,)
    if isinstance(value, Mapping) or hasattr(value, "columns"):  # Going through one would give its keys.
        raise InputError(
            f"{setting} is a {type(value).__name__}, but it must be paths, a list of dicts or one split of a dataset. "
            'For a data frame, give its `to_dict("records")`.'
        )
    if not isinstance(value, Iterable):
        return value
    if isinstance(value, Iterator) and not is_read_once:
        value = list(value)
    items = iter(value)
    for first in items:
        whole = chain([first], items) if isinstance(value, Iterator) else value
        return (Records(setting, whole),) if isinstance(first, Mapping) else tuple(whole)
    return ()


def make_names(config: object, *settings: str, is_read_once: bool = False) -> None:
    for setting in settings:
        object.__setattr__(config, setting, as_names(getattr(config, setting), setting, is_read_once))


def sources_of(names: Names) -> list[Source]:
    """With patterns expanded. A folder stays one."""
    return [source for name in names for source in ([name] if isinstance(name, Records) else expand(name))]


def paths_among(sources: Iterable[Source]) -> list[Path]:
    return [source for source in sources if isinstance(source, Path)]


def is_folder(source: Source) -> bool:
    return isinstance(source, Path) and source.is_dir()


def can_be_read_twice(source: Source) -> bool:
    if isinstance(source, Records):
        return not isinstance(source.items, Iterator)
    return source != STANDARD_INPUT and source.is_file()


def file_name(source: Source) -> str | None:
    """As a prediction records it."""
    return None if isinstance(source, Records) else "-" if source == STANDARD_INPUT else str(source)


def with_folders_opened(sources: Iterable[Source], *kinds: tuple[str, ...]) -> list[Source]:
    """Each file once. A folder stands for its files, at any depth, of the first kind of extensions that it has."""
    found: dict[object, Source] = {}
    for source in sources:
        files = _files_in(source, kinds) if isinstance(source, Path) and source.is_dir() else [source]
        for file in files:
            found.setdefault(os.path.realpath(file) if isinstance(file, Path) else file, file)
    return list(found.values())


def _files_in(folder: Path, kinds: Sequence[tuple[str, ...]]) -> Sequence[Source]:
    found = list(files_under(folder))
    for suffixes in kinds:
        if chosen := [file for file in found if content_suffix(file).endswith(suffixes) and file.is_file()]:
            say_passed_over(sorted(set(found) - set(chosen)), "A pattern such as '*.txt' reads those.")
            return chosen
    raise InputError(
        f"{folder}: no file in this folder ends in {', '.join(chain(*kinds))}. Name other files outright, or with a "
        "pattern."
    )

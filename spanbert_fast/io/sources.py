"""Where data comes from: files, or records that a program gives in their place."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import is_dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.paths import expand, files_under, say_passed_over
from spanbert_fast.io.text_files import STANDARD_INPUT, content_suffix

_DESCRIBES_ITS_FOLDER = re.compile(r"(licen[cs]e|readme)(\.\w+)?|(dataset_\w+|state|metadata)\.json", re.IGNORECASE)


class Records:
    """A list of dicts, a `datasets.Dataset` or any other iterable of dicts. Each is read as a line of JSON Lines is."""

    def __init__(self, name: str, items: Iterable[Any], features: Mapping[str, Any] | None = None) -> None:
        """`features` are a dataset's, which name the labels that it stores as numbers."""
        self.name, self.items, self._features = name, items, features or {}

    def __str__(self) -> str:
        return self.name

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """Each with its place."""
        for number, item in enumerate(self.items, start=1):
            record = as_json_value(item.to_dict() if _is_result(item) else item)
            for field, feature in self._features.items():
                record[field] = _with_label_names(record[field], feature)
            yield f"{self.name}: record {number}", record


Source: TypeAlias = Path | Records
Names: TypeAlias = Sequence[str | Path | Records]
"""A setting that names data. `as_names` makes one of what a program gives."""


def _is_result(item: Any) -> bool:
    """Such as a `Document`."""
    return is_dataclass(item) and hasattr(item, "to_dict")


def _with_label_names(value: Any, feature: Any) -> Any:
    if isinstance(value, list) and hasattr(feature, "feature"):
        return [_with_label_names(item, feature.feature) for item in value]
    if isinstance(value, int) and hasattr(feature, "int2str"):
        return feature.int2str(value) if value >= 0 else None  # The hub's test sets have -1.
    return value


def as_json_value(value: Any) -> Any:
    """With lists in the place of tuples, arrays and tensors, and with Python's own numbers."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): as_json_value(item) for key, item in value.items()}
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
    features = getattr(value, "features", None)
    if hasattr(value, "with_format"):  # A dataset may be set to give tensors or data frames.
        value = value.with_format(None)
    items = iter(value)
    first = list(islice(items, 1))
    if not (isinstance(value, Sized) and hasattr(value, "__getitem__")):  # It may not start again.
        value = chain(first, items) if is_read_once else [*first, *items]
    return (
        (Records(setting, value, features),)
        if first and (isinstance(first[0], Mapping) or _is_result(first[0]))
        else tuple(value)
    )


def make_names(config: object, *settings: str, is_read_once: bool = False) -> None:
    for setting in settings:
        object.__setattr__(config, setting, as_names(getattr(config, setting), setting, is_read_once))


def sources_of(names: Names) -> list[Source]:
    """With patterns expanded. A folder stays one."""
    sources: list[Source] = []
    for name in names:
        try:
            sources += [name] if isinstance(name, Records) else expand(name)
        except InputError:
            if len(str(name).split()) < 3 or "/" in str(name)[:40]:
                raise
            raise InputError(
                f"{str(name)[:40]!r} is no file or folder. If it is a text, not a path, give it in a dict, as in "
                '[{"text": ...}], or to spanbert_fast.prepare or a predictor.'
            ) from None
    return sources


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


def with_folders_opened(
    sources: Iterable[Source],
    *kinds: tuple[str, ...],
    is_input: Callable[[Path], bool] = Path.is_file,
    on_error: Callable[[OSError], None] | None = None,
    companions: tuple[str, ...] = (),
) -> list[Source]:
    """Each file once. A folder stands for its files with these extensions, at any depth.

    They must be of one kind: a second is as likely to be a copy or a description of the first as to be more data.

    `on_error` is told of a folder that cannot be entered, which is otherwise an error. Files with the extensions of
    `companions` belong to others, and are not named as passed over.
    """
    found: dict[object, Source] = {}
    for source in sources:
        files: Sequence[Source] = [source]
        if isinstance(source, Path) and source.is_dir():
            inside = [file for file in files_under(source, on_error) if content_suffix(file) not in companions]
            files = _files_in(source, inside, kinds, is_input)
        for file in files:
            found.setdefault(os.path.realpath(file) if isinstance(file, Path) else file, file)
    return list(found.values())


def describes_its_folder(file: Path) -> bool:
    return bool(_DESCRIBES_ITS_FOLDER.fullmatch(file.name))


def _files_in(
    folder: Path, files: Sequence[Path], kinds: Sequence[tuple[str, ...]], is_input: Callable[[Path], bool]
) -> list[Path]:
    inputs = [file for file in files if content_suffix(file).endswith(tuple(chain(*kinds))) and is_input(file)]
    inputs = [file for file in inputs if not describes_its_folder(file)] or inputs
    by_kind = ([file for file in inputs if content_suffix(file).endswith(suffixes)] for suffixes in kinds)
    if found := list(filter(None, by_kind)):
        if len(found) > 1:
            patterns = " ".join(shlex.quote(f"{folder}/**/*{kind[0].suffix}") for kind in found)
            raise InputError(
                f"{folder}: it has files of several kinds, such as {found[0][0].name} and {found[1][0].name}, and one "
                f"may be a copy or a description of the other. Name those to read, with any of {patterns}."
            )
        say_passed_over(sorted(set(files) - set(inputs)), "To read one, name it outright or with a pattern.")
        return inputs
    raise InputError(
        f"{folder}: no input in this folder ends in {', '.join(chain(*kinds))}. Name other files outright, or with a "
        "pattern."
    )

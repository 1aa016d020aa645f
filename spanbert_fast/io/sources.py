"""Where data comes from: files, or records that a program gives in their place."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import is_dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.text_files import STANDARD_INPUT


class Records:
    """A list of dicts, a `datasets.Dataset` or any other iterable of dicts. Each is read as a line of JSON Lines is."""

    def __init__(self, name: str, items: Iterable[Any], features: Mapping[str, Any] | None = None) -> None:
        """`features` are a dataset's, which name the labels that it stores as numbers."""
        self.name, self.items, self._features = name, items, features or {}

    def __str__(self) -> str:
        return self.name

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """Each with its location."""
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


def expand(name: str | Path) -> list[Path]:
    """What one name stands for: standard input, a path, or the matches of a pattern."""
    name = os.path.expanduser(name)  # noqa: PTH111
    if name == "-":
        return [STANDARD_INPUT]
    if os.path.exists(name):  # noqa: PTH110 (Path.exists raises on a name that is too long.)
        return [Path(name)]
    if "\n" in name or "\0" in name or len(name) > 1000:
        raise InputError(f"{name[:40]!r}... is text, not a path. Make a store of texts with spanbert_fast.prepare.")
    if glob.escape(name) == name:
        raise InputError(f"{name}: there is no such file or folder. Check the path.")
    if not (matches := glob.glob(name, recursive=True)):  # noqa: PTH207
        raise InputError(f"{name}: no file or folder matches this pattern. Check the path.")
    return sorted(map(Path, matches), key=os.fsencode)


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
    """As a prediction records it: with forward slashes, so that it is the same on every system."""
    return None if isinstance(source, Records) else "-" if source == STANDARD_INPUT else source.as_posix()

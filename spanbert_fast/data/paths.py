"""From the paths that a user names to a corpus's files."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from spanbert_fast.console import counted, say
from spanbert_fast.errors import InputError
from spanbert_fast.files import RUN_METRICS, RUN_RECIPE, STORE_MANIFEST
from spanbert_fast.text_files import STANDARD_INPUT, content_suffix, is_compressed

FORMATS = {".txt": "text", ".text": "text", ".md": "text", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl",
           ".parquet": "parquet", ".pq": "parquet"}  # fmt: skip
_NOT_TEXT = (".zip", ".tar", ".tgz", ".7z", ".rar", ".lz4", ".arrow", ".pdf", ".docx", ".xlsx")
_FOLDER_RULE = (
    "In a folder, only .txt, .text, .md, .jsonl, .ndjson and .parquet files are read, compressed or not, and "
    "compressed .json. Name any other file, or a store, outright, or with a pattern."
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


def one_file(name: str) -> Path:
    first, *others = expand(name)
    if others or first.is_dir():
        raise InputError(f"{name}: this is {'several files' if others else 'a folder'}. Name one file.")
    return first


def find_files(names: Iterable[str | Path]) -> list[Path]:
    """The files named outright or by a pattern, and the corpus files under the folders, in a fixed order."""
    names = list(names)
    files: list[Path] = []
    passed_over: list[Path] = []
    for path in (path for name in names for path in expand(name)):
        if (path / STORE_MANIFEST).exists():
            raise InputError(f"{path}: this is a prepared store, not text. Give it to `pretrain --data` as it is.")
        if path.is_dir():
            for file in files_under(path):
                (files if _is_read_in_folders(file) else passed_over).append(file)
        elif content_suffix(path) in _NOT_TEXT:
            raise InputError(
                f"{path}: {content_suffix(path)} files are not read. Unpack it, or convert it to text, JSON Lines "
                "or Parquet."
            )
        else:
            files.append(path)
    distinct: dict[str, Path] = {}
    for file in files:
        distinct.setdefault(os.path.realpath(file), file)
    passed_over = [file for file in dict.fromkeys(passed_over) if os.path.realpath(file) not in distinct]
    listed = ", ".join(map(str, passed_over[:5])) + (", ..." if len(passed_over) > 5 else "")
    if not files:
        others = f" (passed over: {listed})" if passed_over else ""
        raise InputError(f"{', '.join(map(str, names))}: the corpus is empty: no file to read{others}. {_FOLDER_RULE}")
    if passed_over:
        say(f"Passed over {counted(len(passed_over), 'file')}: {listed}. {_FOLDER_RULE}")
    if repeats := len(files) - len(distinct):
        say(f"Left out {counted(repeats, 'repeat')} of a file that was already named.")
    return list(distinct.values())


def _is_read_in_folders(path: Path) -> bool:
    # A plain .json is usually a data set's description; a compressed one is a shard, as in C4.
    suffix = content_suffix(path)
    return suffix in FORMATS and (suffix != ".json" or is_compressed(path)) and path.is_file()


def files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """In a fixed order, without hidden files and runs."""
    if (real := folder.resolve()) in above:  # A link back to a parent.
        return
    for path in sorted(folder.iterdir(), key=os.fsencode):
        if path.name.startswith(".") or _is_of_a_run(path):
            continue
        # A store or a tokenizer is passed over as a whole, and named.
        if path.is_dir() and not any((path / name).exists() for name in (STORE_MANIFEST, "tokenizer_config.json")):
            yield from files_under(path, (*above, real))
        else:
            yield path


def _is_of_a_run(path: Path) -> bool:
    """A run may lie inside its corpus's folder, and is no part of it."""
    if path.is_dir():
        return (path / RUN_RECIPE).exists()
    return path.name == RUN_METRICS and path.with_name(RUN_RECIPE).exists()

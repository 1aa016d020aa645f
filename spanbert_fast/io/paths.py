"""From the paths that a user names to a corpus's files."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from spanbert_fast.io.compression import is_compressed
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import RUN_METRICS, RUN_RECIPE, STORE_MANIFEST, TEMPORARY_PREFIX
from spanbert_fast.io.json_files import JSON_LINES
from spanbert_fast.io.messages import counted, say
from spanbert_fast.io.parquet_files import PARQUET
from spanbert_fast.io.text_files import PLAIN_TEXT, STANDARD_INPUT, content_suffix, require_text

FORMATS = (
    dict.fromkeys(PLAIN_TEXT, "text")
    | dict.fromkeys((*JSON_LINES, ".json"), "jsonl")
    | dict.fromkeys(PARQUET, "parquet")
)
# A run, a store or a tokenizer may lie inside a corpus's folder, and is no part of the corpus.
_MARKS_OF_OUR_FOLDERS = (RUN_RECIPE, STORE_MANIFEST, "tokenizer_config.json")
_FOLDER_RULE = (
    "In a folder, only .txt, .text, .md, .jsonl, .jsonlines, .ndjson and .parquet files are read, compressed or not, "
    "and compressed .json. Name any other file outright, or with a pattern."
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
        else:
            require_text(path, "Unpack it, or convert it to text, JSON Lines or Parquet.")
            files.append(path)
    distinct: dict[str, Path] = {}
    for file in files:
        distinct.setdefault(os.path.realpath(file), file)
    passed_over = [file for file in dict.fromkeys(passed_over) if os.path.realpath(file) not in distinct]
    if not files:
        others = f" (passed over: {_listed(passed_over)})" if passed_over else ""
        raise InputError(f"{', '.join(map(str, names))}: the corpus is empty: no file to read{others}. {_FOLDER_RULE}")
    say_passed_over(passed_over, _FOLDER_RULE)
    if repeats := len(files) - len(distinct):
        say(f"Left out {counted(repeats, 'repeat')} of a file that was already named.")
    return list(distinct.values())


def say_passed_over(paths: Sequence[Path], rule: str) -> None:
    """Of what `files_under` gave. `rule` says which files are read."""
    files, folders = ([path for path in paths if path.is_dir() == wanted] for wanted in (False, True))
    if files:
        say(f"Passed over {counted(len(files), 'file')}: {_listed(files)}. {rule}")
    if folders:
        say(
            f"Passed over {counted(len(folders), 'folder')}: {_listed(folders)}. Hidden folders, and those of runs, "
            "stores and tokenizers, are read only if they are named outright."
        )


def _listed(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths[:5])) + (", ..." if len(paths) > 5 else "")


def _is_read_in_folders(path: Path) -> bool:
    # A plain .json is usually a data set's description; a compressed one is a shard, as in C4.
    suffix = content_suffix(path)
    return suffix in FORMATS and (suffix != ".json" or is_compressed(path)) and path.is_file()


def files_under(
    folder: Path, on_error: Callable[[OSError], None] | None = None, above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """In a fixed order, without hidden files. A folder that is not entered is given in the place of its files.

    `on_error` is told of a folder that cannot be listed, which is otherwise an error.
    """
    real = folder.resolve()
    if real in above:  # A link back to a parent.
        return
    try:
        paths = sorted(folder.iterdir(), key=os.fsencode)
    except OSError as error:
        if not on_error:
            raise
        on_error(error)
        return
    for path in paths:
        is_hidden = path.name.startswith(".")
        if not path.is_dir():
            if not is_hidden and not (path.name == RUN_METRICS and path.with_name(RUN_RECIPE).exists()):
                yield path
        elif not is_hidden and not _is_ours(path):
            yield from files_under(path, on_error, (*above, real))
        elif not path.name.startswith(TEMPORARY_PREFIX):
            yield path


def _is_ours(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in _MARKS_OF_OUR_FOLDERS)  # noqa: PTH110 (It never raises.)


def refuse_input_in(out: Path, inputs: Iterable[Path]) -> None:
    """For a new run: `files_under` will not enter its folder any more. Stores are found without that."""
    if not out.is_dir() or (out / RUN_RECIPE).exists():
        return
    real = out.resolve()
    for path in inputs:
        if (path / STORE_MANIFEST).exists():
            continue
        files = (file for file in files_under(path) if file.is_file()) if path.is_dir() else [path]
        for file in files:
            is_input = file == path or _is_read_in_folders(file) or content_suffix(file).endswith(("conll", ".tsv"))
            if is_input and real in file.resolve().parents:
                raise InputError(
                    f"--out {out}: it holds the input {file}, which would be passed over as part of a run whenever "
                    "a folder above it is read. Give --out a new folder."
                )

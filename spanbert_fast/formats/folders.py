"""From the folders that a user names to the files that are read."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from spanbert_fast.formats import brat
from spanbert_fast.formats.label_studio import newest_annotations
from spanbert_fast.formats.registry import BRAT_FOLDER, CORPUS_FORMATS, CORPUS_INPUTS, Accepted
from spanbert_fast.io.compression import is_compressed
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.files import RUN_METRICS, RUN_RECIPE, STORE_MANIFEST, TEMPORARY_PREFIX
from spanbert_fast.io.messages import counted, log
from spanbert_fast.io.sources import Source, expand, paths_among
from spanbert_fast.io.text_files import content_suffix, require_text

_DESCRIBES_ITS_FOLDER = re.compile(r"(licen[cs]e|readme)(\.\w+)?|(dataset_\w+|state|metadata)\.json", re.IGNORECASE)
# A run, a store or a tokenizer may lie inside a corpus's folder, and is no part of the corpus.
_MARKS_OF_OUR_FOLDERS = (RUN_RECIPE, STORE_MANIFEST, "tokenizer_config.json")


def files_in(
    sources: Iterable[Source],
    accepted: Accepted,
    is_input: Callable[[Path], bool] = Path.is_file,
    on_error: Callable[[OSError], None] | None = None,
) -> list[Source]:
    """Each file once, in a fixed order. A folder stands for the `accepted` files in it, at any depth.

    `on_error` is told of a folder that cannot be entered, which is otherwise an error.
    """
    found: dict[object, Source] = {}
    for source in sources:
        files: Sequence[Source] = [source]
        if isinstance(source, Path) and source.is_dir():
            files = _chosen(source, list(files_under(source, on_error)), accepted, is_input)
        for file in files:
            is_of_a_pair = accepted.is_annotated and isinstance(file, Path) and brat.is_brat(file)
            name = brat.beside(Path(str(file)), brat.SUFFIX) if is_of_a_pair else file
            found.setdefault(os.path.realpath(name) if isinstance(name, Path) else name, file)
    return list(found.values())


def _chosen(folder: Path, files: Sequence[Path], accepted: Accepted, is_input: Callable[[Path], bool]) -> list[Path]:
    if accepted.is_annotated and any(content_suffix(file) == brat.SUFFIX for file in files):
        unlabelled = {file for file in files if content_suffix(file) == ".txt" and not brat.is_brat(file)}
        return _chosen(folder, files, BRAT_FOLDER, lambda file: is_input(file) and file not in unlabelled)
    if accepted.is_annotated and files and all(file.name.isdecimal() for file in files):
        return newest_annotations(files)
    files = [file for file in files if content_suffix(file) not in accepted.companions]
    suffixes = tuple(chain(*accepted.kinds))
    inputs = [file for file in files if content_suffix(file).endswith(suffixes) and is_input(file)]
    if not accepted.reads_descriptions:
        inputs = [file for file in inputs if not describes_its_folder(file)] or inputs
    hint = f"In a folder, only data in {', '.join(suffixes)} is read. Name any other file outright, or with a pattern."
    if not inputs:
        others = f" (passed over: {_listed(files)})" if files else ""
        raise InputError(f"{folder}: there is no file to read{others}. {hint}")
    firsts = [next((file for file in inputs if content_suffix(file).endswith(kind)), None) for kind in accepted.kinds]
    one_of_each_kind = list(filter(None, firsts))
    if len(one_of_each_kind) > 1:
        one, other, *_ = one_of_each_kind
        patterns = " ".join(shlex.quote(f"{folder}/**/*{file.suffix}") for file in one_of_each_kind)
        raise InputError(
            f"{folder}: it has files of several kinds, such as {one.name} and {other.name}, and one may be a copy or a "
            f"description of the other. Name those to read, with any of {patterns}."
        )
    _log_passed_over(sorted(set(files) - set(inputs)), hint)
    return inputs


def find_files(names: Iterable[str | Path]) -> list[Path]:
    """Those of a corpus, from its paths and patterns. A folder that a pattern matches may hold none."""
    paths = [path for name in names for path in expand(name)]
    for path in paths:
        if (path / STORE_MANIFEST).exists():
            raise InputError(f"{path}: this is a prepared store, not text. Give it to `pretrain --data` as it is.")
        if not path.is_dir():
            require_text(path, "Unpack it, or convert it to text, JSON Lines or Parquet.")
    empty = {path for path in paths if path.is_dir() and not any(map(_is_read_in_folders, files_under(path)))}
    if with_text := [path for path in paths if path not in empty]:
        _log_passed_over([file for folder in sorted(empty) for file in files_under(folder)], "None is known for text.")
    return paths_among(files_in(with_text or paths, CORPUS_INPUTS, _is_read_in_folders))


def describes_its_folder(file: Path) -> bool:
    return bool(_DESCRIBES_ITS_FOLDER.fullmatch(file.name))


def _log_passed_over(paths: Sequence[Path], rule: str) -> None:
    """Of what `files_under` gave. `rule` says which files are read."""
    files, folders = ([path for path in paths if path.is_dir() == wanted] for wanted in (False, True))
    if files:
        log(f"Passed over {counted(len(files), 'file')}: {_listed(files)}. {rule}")
    if folders:
        log(
            f"Passed over {counted(len(folders), 'folder')}: {_listed(folders)}. Hidden folders, and those of runs, "
            "stores and tokenizers, are read only if they are named outright."
        )


def _listed(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths[:5])) + (", ..." if len(paths) > 5 else "")


def _is_read_in_folders(path: Path) -> bool:
    # A plain .json is usually a data set's description; a compressed one is a shard, as in C4.
    suffix = content_suffix(path)
    return suffix in CORPUS_FORMATS and (suffix != ".json" or is_compressed(path)) and path.is_file()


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

"""Getting models' and tokenizers' files from the hub or a folder: quietly, and with a failure reported in one line."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from logging import INFO
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

from spanbert_fast.io.errors import InputError, first_line
from spanbert_fast.io.messages import is_shown


def fetch(name: str, file: str, revision: str | None = None, *, is_required: bool = False) -> Path | None:
    """A file of the folder or hub model `name`, or None if it has none. Call it inside `loading`."""
    if Path(name).is_dir():
        path = Path(name, file)
        if is_required and not path.is_file():
            raise FileNotFoundError(f"it has no {file}")
        return path if path.is_file() else None
    if not is_required and _is_known_to_lack(name, file, revision):
        return None
    try:
        return Path(hf_hub_download(name, file, revision=revision, library_name="spanbert-fast"))
    except EntryNotFoundError:  # Offline, that also means one that is not in the cache.
        if is_required:
            raise
        return None


def fetch_all(name: str, patterns: list[str], commit: str | None) -> None:
    """The matching files at the top of a hub model. It has no bars, since even a full cache would show them."""
    with _quiet(keeps_bars=False):
        snapshot_download(name, revision=commit, allow_patterns=patterns, ignore_patterns="*/*")


def _is_known_to_lack(name: str, file: str, revision: str | None) -> bool:
    """A commit never gains a file. Asking again would take many tries where the hub cannot be reached."""
    is_commit = revision is not None and re.fullmatch("[0-9a-f]{40}", revision)
    return bool(is_commit) and not isinstance(try_to_load_from_cache(name, file, revision=revision), str | None)


def commit_in(fetched: Path | None) -> str | None:
    """The hub's cache keeps each commit's files in a folder of its name."""
    return fetched.parent.name if fetched and fetched.parent.parent.name == "snapshots" else None


def commit_of(name: str, revision: str | None) -> str | None:
    """Of a model on the hub. Any error is left to be reported when the model is loaded."""
    with suppress(InputError), loading("model", name, ""):
        return None if Path(name).is_dir() else commit_in(fetch(name, "config.json", revision))
    return None


@contextmanager
def loading(kind: str, name: str, hint: str) -> Iterator[None]:
    """`kind` is what is being loaded, "model" or "tokenizer", from the hub name or folder `name`."""
    path = Path(name)
    if path.is_file():
        raise InputError(f"{name}: this is a file, and a {kind} is a folder or a hub name. {hint}")
    if not path.is_dir() and (name.startswith((".", "/", "~")) or name.count("/") > 1 or "\\" in name or path.drive):
        raise InputError(f"{name}: there is no such {kind} folder. {hint}")
    try:
        with _quiet(keeps_bars=not path.is_dir() and is_shown(INFO)):
            yield
    except InputError:
        raise
    except Exception as error:  # The loaders raise a dozen unrelated types, `tokenizers` a bare Exception.
        where = "this folder" if path.is_dir() else "the hub, and there is no folder of that name"
        raise InputError(f"{name}: cannot load a {kind} from {where} ({first_line(error)}). {hint}") from None


@contextmanager
def _quiet(keeps_bars: bool) -> Iterator[None]:
    with ExitStack() as restoring:
        if sys.modules.get("transformers"):  # An export is loaded without it.
            from transformers.utils import logging

            restoring.callback(logging.set_verbosity, logging.get_verbosity())
            logging.set_verbosity_error()
            if not keeps_bars and logging.is_progress_bar_enabled():
                restoring.callback(logging.enable_progress_bar)
                logging.disable_progress_bar()
        if not keeps_bars and not are_progress_bars_disabled():
            restoring.callback(enable_progress_bars)
            disable_progress_bars()
        yield

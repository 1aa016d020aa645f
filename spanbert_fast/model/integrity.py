"""Telling whether a model's folder still holds what was written to it."""

import json
from collections.abc import Iterable
from pathlib import Path

from safetensors import SafetensorError, safe_open

from spanbert_fast.io.errors import first_line
from spanbert_fast.io.files import checksum, read_versioned_json, write_json

FORMAT_VERSION = 1
CHECKSUMS = "checksums.json"
IF_ON_PURPOSE = f"If you changed it yourself, delete {CHECKSUMS} beside it."


def write_checksums(folder: Path, names: Iterable[str]) -> None:
    sums = {name: checksum(folder / name) for name in names}
    write_json(folder / CHECKSUMS, {"format_version": FORMAT_VERSION, "crc32": sums})


def changed_weights(folder: Path) -> str | None:
    """Which file has changed, in words. A model from elsewhere or from an earlier release has no checksums."""
    if not (folder / CHECKSUMS).is_file():
        return None
    recorded = read_versioned_json(folder / CHECKSUMS, FORMAT_VERSION, "Delete it.")
    for name, expected in recorded.get("crc32", {}).items():
        path = folder / name
        if not path.is_file():
            return f"{path} is missing"
        if checksum(path) != expected:
            return f"{path} has changed since it was written"
    return None


def damage_in(folder: Path, needed: Iterable[str]) -> str | None:
    """The same, or else which of the `needed` files is missing, or which file cannot be opened."""
    for path in sorted({*(folder / name for name in needed), *folder.glob("*.safetensors")}):
        try:
            if path.suffix == ".json":
                json.loads(path.read_bytes())
            else:
                safe_open(path, "numpy")
        except (ValueError, SafetensorError, FileNotFoundError) as error:
            return f"{path} is missing or damaged ({first_line(error)})"
    return changed_weights(folder)

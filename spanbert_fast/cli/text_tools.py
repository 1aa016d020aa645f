"""What the commands share that handle text and no model."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.paths import find_files
from spanbert_fast.io.settings import check_types, require


@dataclass(kw_only=True, frozen=True)
class CorpusFlags:
    paths: tyro.conf.Positional[tuple[str, ...]]
    """Text, JSON Lines or Parquet files, compressed or not; folders; patterns in quotes; or - for standard input."""
    workers: int | None = None
    """The tokenizer's threads; by default, one for each core. The result is the same for any number."""

    def files(self) -> list[Path]:
        if not self.paths or not all(self.paths):
            raise InputError("name at least one file or folder to read; an empty name is neither.")
        check_types(self)
        require(self, "workers", 1, 1025)
        return find_files(self.paths)


def start_without_torch(workers: int | None = None) -> None:
    """Transformers imports PyTorch if it can, which costs seconds and 400 MB."""
    if workers:
        os.environ["RAYON_NUM_THREADS"] = str(workers)
    if "torch" not in sys.modules and "transformers" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")

"""How text files are read. Flags and recipe keys come from these fields."""

from dataclasses import dataclass
from typing import Literal

from spanbert_fast.errors import InputError

DEFAULT_TOKENIZER = "google-bert/bert-base-cased"


@dataclass(kw_only=True, frozen=True)
class TextConfig:
    documents: Literal["file", "blank-line", "line"] = "file"
    """What one document is in a text file. In JSON Lines, each row is one."""
    text_field: str = "text"
    """The field of a JSON Lines row that holds the text."""
    encoding: str = "utf-8-sig"
    """The files' encoding. The default is UTF-8, with or without a byte-order mark."""
    encoding_errors: Literal["strict", "replace", "ignore", "backslashreplace"] = "strict"
    """What to do with bytes that the encoding cannot read; strict refuses them."""

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {self.encoding}: Python knows no such text encoding. Try utf-8, utf-16 or cp1252."
            ) from None

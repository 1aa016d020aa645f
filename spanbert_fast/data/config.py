"""How text is read and masked. Flags and recipe keys come from these fields."""

from dataclasses import dataclass
from typing import Literal

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import check_types, flag, require

DEFAULT_TOKENIZER = "google-bert/bert-base-cased"

Documents = Literal["file", "blank-line", "line"]
Format = Literal["auto", "text", "jsonl", "parquet"]
EncodingErrors = Literal["strict", "replace", "ignore", "backslashreplace"]
Words = Literal["auto", "tokenizer", "spaces", "jieba"]
Split = Literal["documents", "passages"]
Masking = Literal["spans", "subwords", "words", "phrases"]


def check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding {name}: Python knows no such text encoding. Try utf-8, utf-16 or cp1252."
        ) from None
    return name


@dataclass(kw_only=True, frozen=True)
class ReadingConfig:
    documents: Documents = "file"
    """What one document is in a text file. In JSON Lines and Parquet, each row is one."""
    format: Format = "auto"
    """auto goes by each file's extension, and takes standard input for text."""
    text_field: str = "text"
    """The field of a row that holds the text."""
    encoding: str = "utf-8-sig"
    """The files' encoding. The default is UTF-8, with or without a byte-order mark."""
    encoding_errors: EncodingErrors = "strict"
    """What to do with bytes that the encoding cannot read; strict refuses them."""

    def __post_init__(self) -> None:
        check_encoding(self.encoding)


@dataclass(kw_only=True, frozen=True)
class TextConfig(ReadingConfig):
    """With the tokenizer, these decide what a store holds."""

    words: Words = "auto"
    """Who says where words start: the tokenizer, the spaces of text that is already segmented, or jieba. auto is jieba
    in Chinese, and the tokenizer elsewhere."""
    phrase_field: str = "phrases"
    """The field of a row that may hold [start, end] character spans, for --masking phrases."""


@dataclass(kw_only=True, frozen=True)
class VocabConfig(ReadingConfig):
    size: int = 30_000
    """The most tokens. A small corpus gives fewer."""
    lower_case: bool = False
    """Lower-case the text and strip its accents, as uncased BERT does."""
    sample: int = 200_000_000
    """The most characters to learn from. A larger corpus is sampled evenly, which bounds the memory."""

    def __post_init__(self) -> None:
        check_types(self)
        super().__post_init__()
        require(self, "size", 10, 2**31)
        require(self, "sample", 1000)


@dataclass(kw_only=True, frozen=True)
class MaskingConfig:
    masking: Masking = "spans"
    """What is masked: spans of words, single tokens, whole words, or half the corpus's phrases and half words."""
    mask_rate: float = 0.15
    """The share of a sequence's tokens to mask."""
    geometric_p: float = 0.2
    """The chance that a span ends after each word."""
    longest_span: int = 10
    """The most words in a span."""
    mask_share: float = 0.8
    """The share of spans that become [MASK]."""
    random_share: float = 0.1
    """The share that become random tokens. The rest stay as they are."""

    def __post_init__(self) -> None:
        require(self, "mask_rate", 0.001, 1)
        require(self, "longest_span", 1, 513)
        for field in ("geometric_p", "mask_share", "random_share"):
            if not 0 <= getattr(self, field) <= 1:
                raise InputError(f"{flag(field)} is {getattr(self, field)}, but it must be from 0 to 1.")
        if self.mask_share + self.random_share > 1 + 1e-9:
            raise InputError(
                f"--mask-share {self.mask_share} and --random-share {self.random_share} add up to more than 1. "
                "Lower one of them."
            )

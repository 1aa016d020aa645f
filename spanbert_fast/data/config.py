"""How text is read and masked. Flags and recipe keys come from these fields."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import Probability, Settings, TextEncoding

DEFAULT_TOKENIZER = "google-bert/bert-base-cased"

Documents = Literal["file", "blank-line", "line"]
Format = Literal["auto", "text", "jsonl", "parquet"]
EncodingErrors = Literal["strict", "replace", "ignore", "backslashreplace"]
Words = Literal["auto", "tokenizer", "spaces", "jieba"]
Split = Literal["documents", "passages"]
Masking = Literal["spans", "subwords", "words", "phrases"]


@dataclass(kw_only=True, frozen=True)
class CorpusConfig(Settings):
    documents: Documents = "file"
    """What one document is in a text file. In JSON Lines and Parquet, each row is one."""
    format: Format = "auto"
    """auto goes by each file's extension, and takes standard input for text."""
    text_field: str = "text"
    """The field of a row that holds the text."""
    encoding: TextEncoding = "utf-8-sig"
    """The files' encoding. The default is UTF-8, with or without a byte-order mark."""
    encoding_errors: EncodingErrors = "strict"
    """What to do with bytes that the encoding cannot read; strict refuses them."""


@dataclass(kw_only=True, frozen=True)
class TextConfig(CorpusConfig):
    """With the tokenizer, these decide what a store holds."""

    words: Words = "auto"
    """Who says where words start: the tokenizer, the spaces of text that is already segmented, or jieba. auto is jieba
    in Chinese, and the tokenizer elsewhere."""
    phrase_field: str = "phrases"
    """The field of a row that may hold [start, end] character spans, for --masking phrases."""


@dataclass(kw_only=True, frozen=True)
class VocabConfig(CorpusConfig):
    size: Annotated[int, Interval(ge=10, lt=2**31)] = 30_000
    """The most tokens. A small corpus gives fewer."""
    lower_case: bool = False
    """Lower-case the text and strip its accents, as uncased BERT does."""
    sample: Annotated[int, Interval(ge=1000)] = 200_000_000
    """The most characters to learn from. A larger corpus is sampled evenly, which bounds the memory."""


@dataclass(kw_only=True, frozen=True)
class MaskingConfig(Settings):
    masking: Masking = "spans"
    """What is masked: spans of words, single tokens, whole words, or half the corpus's phrases and half words."""
    mask_rate: Annotated[float, Interval(ge=0.001, lt=1)] = 0.15
    """The share of a sequence's tokens to mask."""
    geometric_p: Probability = 0.2
    """The chance that a span ends after each word."""
    longest_span: Annotated[int, Interval(ge=1, le=512)] = 10
    """The most words in a span."""
    mask_share: Probability = 0.8
    """The share of spans that become [MASK]."""
    random_share: Probability = 0.1
    """The share that become random tokens. The rest stay as they are."""

    def _check(self) -> None:
        if self.mask_share + self.random_share > 1 + 1e-9:
            raise InputError(
                f"--mask-share {self.mask_share} and --random-share {self.random_share} add up to more than 1. "
                "Lower one of them."
            )

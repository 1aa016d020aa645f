"""What each piece of a vocabulary says about word boundaries."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from tokenizers import models

from spanbert_fast.errors import InputError
from spanbert_fast.native import native

# Transformers' tokenizers share no typed interface that includes the `tokenizers` back end.
HfTokenizer: TypeAlias = Any

HAN_RANGES = ((0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF))
_HAN = "".join(f"{chr(first)}-{chr(last)}" for first, last in HAN_RANGES)
HAN = re.compile(f"[{_HAN}]")
# Scripts with no spaces, in which each piece counts as a word: Thai, Lao, Burmese, Khmer, Japanese and Chinese.
UNSPACED = re.compile(f"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff{_HAN}]")
# A byte-level vocabulary spells a printable Latin-1 byte as itself, and numbers the others from U+0100.
_UNPRINTABLE = [byte for byte in range(256) if byte <= 0x20 or 0x7F <= byte <= 0xA0 or byte == 0xAD]
_TO_BYTES = {0x100 + number: byte for number, byte in enumerate(_UNPRINTABLE)}
_LATER_BYTES = bytes(range(0x80, 0xC0)).decode(errors="surrogateescape")
# These open typographic and full-width punctuation, symbols, emoji, and Chinese and Japanese characters.
_FIRST_BYTES_OF_MARKS = bytes([*range(0xE2, 0xEA), 0xEF, 0xF0]).decode(errors="surrogateescape")
_STARTS, _ENDS = native.STARTS_WORD, native.ENDS_WORD


def piece_classes(tokenizer: HfTokenizer) -> NDArray[np.uint8]:
    """For each id, whether it starts a word, ends one, or is a special token."""
    classify = _convention(tokenizer)
    vocabulary = tokenizer.get_vocab()
    classes = np.full(max(vocabulary.values()) + 1, native.SPECIAL, np.uint8)  # An id with no piece is inert.
    classes[list(vocabulary.values())] = [classify(piece) for piece in vocabulary]
    # Where continuations are not marked, the first piece after [CLS] has nothing to show that it starts a word.
    classes[special_ids(tokenizer)] = native.SPECIAL | _STARTS | (0 if continuation_mark(tokenizer) else _ENDS)
    return classes


def check_maskable(tokenizer: HfTokenizer) -> None:
    _convention(tokenizer)


def special_ids(tokenizer: HfTokenizer) -> list[int]:
    added = (token_id for token_id, token in tokenizer.added_tokens_decoder.items() if token.special)
    return sorted({*tokenizer.all_special_ids, *added})


def continuation_mark(tokenizer: HfTokenizer) -> str | None:
    return getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None)


def normalised(tokenizer: HfTokenizer, text: str) -> str:
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer.normalize_str(text) if normalizer else text


def split_words(tokenizer: HfTokenizer, text: str) -> list[str]:
    """What the tokenizer makes of a text before it looks for pieces."""
    splitter, text = tokenizer.backend_tokenizer.pre_tokenizer, normalised(tokenizer, text)
    return [word for word, _ in splitter.pre_tokenize_str(text)] if splitter else [text]


def _convention(tokenizer: HfTokenizer) -> Callable[[str], int]:
    name = tokenizer.name_or_path or "the tokenizer"
    for role in ("cls_token", "sep_token", "mask_token"):
        if getattr(tokenizer, f"{role}_id") is None:
            raise InputError(
                f"{name}: the tokenizer has no {role}. Add one with `add_special_tokens` and save it, or use an "
                "encoder's tokenizer, such as BERT's or RoBERTa's."
            )
    if hasattr(tokenizer, "backend_tokenizer"):
        model, spelled = tokenizer.backend_tokenizer.model, "".join(split_words(tokenizer, "a b"))
        if prefix := continuation_mark(tokenizer):
            return lambda piece: 0 if piece.startswith(prefix) else _STARTS
        if suffix := getattr(model, "end_of_word_suffix", None):
            return lambda piece: _ENDS if piece.endswith(suffix) else 0
        if isinstance(model, models.WordLevel):
            return lambda _: _STARTS
        if "Ġ" in spelled:
            return _byte_level_class
        if "▁" in spelled:
            return _sentencepiece_class
    raise InputError(
        f"{name}: its word boundaries are unknown, so spans could not be whole words. Use a WordPiece, byte-level "
        "BPE or SentencePiece tokenizer that has a tokenizer.json."
    )


def _sentencepiece_class(piece: str) -> int:
    """Words lie between spaces, as the tokenizer splits them."""
    if piece == "▁":
        return _STARTS | native.ONLY_SPACE
    if piece == "<0x0A>" or piece.isspace():
        return _STARTS | _ENDS
    starts = piece.startswith("▁") or (UNSPACED.match(piece) and unicodedata.category(piece[0])[0] != "M")
    return (_STARTS if starts else 0) | (_ENDS if HAN.match(piece[-1:]) else 0)


def _byte_level_class(piece: str) -> int:
    """Punctuation is a word, as the tokenizer splits it. A piece may hold only some of a character's bytes."""
    if piece == "Ġ":
        return _STARTS | native.ONLY_SPACE
    data = piece.translate(_TO_BYTES).encode("latin-1", "replace")
    if not (text := data.decode(errors="surrogateescape")):
        return 0
    # A stray byte decodes to U+DC00 plus its value. The last character may have begun in an earlier piece.
    first, last = text[0], text.rstrip(_LATER_BYTES)[-1:]
    starts, ends = _stands_alone(first), last not in " " and _stands_alone(last)
    return _STARTS * starts | _ENDS * ends | native.INSIDE_CHARACTER * (first in _LATER_BYTES)


def _stands_alone(character: str) -> bool:
    is_mark = unicodedata.category(character)[0] in "PS" or character in _FIRST_BYTES_OF_MARKS
    return is_mark or character.isspace() or bool(HAN.match(character))

"""What each token of a vocabulary says about word boundaries."""

import unicodedata
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from tokenizers import models

from spanbert_fast.data.tokens import HfTokenizer, continuation_mark, special_ids, split_words
from spanbert_fast.documents.characters import HAN, UNSPACED
from spanbert_fast.io.errors import InputError
from spanbert_fast.runtime.native import native

# A byte-level vocabulary spells a printable Latin-1 byte as itself, and numbers the others from U+0100.
_UNPRINTABLE = [byte for byte in range(256) if byte <= 0x20 or 0x7F <= byte <= 0xA0 or byte == 0xAD]
_TO_BYTES = {0x100 + number: byte for number, byte in enumerate(_UNPRINTABLE)}
_LATER_BYTES = bytes(range(0x80, 0xC0)).decode(errors="surrogateescape")
# These open typographic and full-width punctuation, symbols, emoji, and Chinese and Japanese characters.
_FIRST_BYTES_OF_MARKS = bytes([*range(0xE2, 0xEA), 0xEF, 0xF0]).decode(errors="surrogateescape")
_STARTS, _ENDS = native.STARTS_WORD, native.ENDS_WORD


def token_classes(tokenizer: HfTokenizer) -> NDArray[np.uint8]:
    """For each id, whether it starts a word, ends one, or is a special token."""
    classify = _convention(tokenizer)
    vocabulary = tokenizer.get_vocab()
    classes = np.full(max(vocabulary.values()) + 1, native.SPECIAL, np.uint8)  # An id with no token is inert.
    classes[list(vocabulary.values())] = [classify(token) for token in vocabulary]
    # Where continuations are not marked, the first token after [CLS] has nothing to show that it starts a word.
    classes[special_ids(tokenizer)] = native.SPECIAL | _STARTS | (0 if continuation_mark(tokenizer) else _ENDS)
    return classes


def check_maskable(tokenizer: HfTokenizer) -> None:
    _convention(tokenizer)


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
            return lambda token: 0 if token.startswith(prefix) else _STARTS
        if suffix := getattr(model, "end_of_word_suffix", None):
            return lambda token: _ENDS if token.endswith(suffix) else 0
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


def _sentencepiece_class(token: str) -> int:
    """Words lie between spaces, as the tokenizer splits them."""
    if token == "▁":
        return _STARTS | native.ONLY_SPACE
    if token == "<0x0A>" or token.isspace():
        return _STARTS | _ENDS
    starts = token.startswith("▁") or (UNSPACED.match(token) and unicodedata.category(token[0])[0] != "M")
    return (_STARTS if starts else 0) | (_ENDS if HAN.match(token[-1:]) else 0)


def _byte_level_class(token: str) -> int:
    """Punctuation is a word, as the tokenizer splits it. A token may hold only some of a character's bytes."""
    if token == "Ġ":
        return _STARTS | native.ONLY_SPACE
    data = token.translate(_TO_BYTES).encode("latin-1", "replace")
    if not (text := data.decode(errors="surrogateescape")):
        return 0
    # A stray byte decodes to U+DC00 plus its value. The last character may have begun in an earlier token.
    first, last = text[0], text.rstrip(_LATER_BYTES)[-1:]
    starts = _STARTS if _stands_alone(first) else 0
    ends = _ENDS if last not in " " and _stands_alone(last) else 0
    inside = native.INSIDE_CHARACTER if first in _LATER_BYTES else 0
    return starts | ends | inside


def _stands_alone(character: str) -> bool:
    is_mark = unicodedata.category(character)[0] in "PS" or character in _FIRST_BYTES_OF_MARKS
    return is_mark or character.isspace() or bool(HAN.match(character))

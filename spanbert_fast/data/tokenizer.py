"""Loading and training tokenizers, and what the masker needs to know of one."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, trainers
from transformers import AutoTokenizer, BertTokenizer

from spanbert_fast.errors import InputError
from spanbert_fast.hub import loading
from spanbert_fast.native import native

# Transformers' tokenizers share no typed interface that includes the `tokenizers` back end.
HfTokenizer: TypeAlias = Any


def load_tokenizer(name: str) -> HfTokenizer:
    remedy = "Give --tokenizer a hub name, or a folder that `save_pretrained` wrote."
    with loading("tokenizer", name, remedy):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"{name}: there is no vocabulary here. {remedy}")
        piece_classes(tokenizer)  # Refuses a tokenizer that we cannot mask with.
        # With no saved settings Transformers lower-cases, which would waste a cased vocabulary.
        if lower_cases(tokenizer) and _has_cased_vocabulary(tokenizer):
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, do_lower_case=False)
    return tokenizer


def lower_cases(tokenizer: HfTokenizer) -> bool:
    return _normalised(tokenizer, "A") == "a"


def describe(tokenizer: HfTokenizer) -> str:
    return f"{vocabulary_size(tokenizer):,} pieces, {'lower-cased' if lower_cases(tokenizer) else 'case kept'}"


def vocabulary_size(tokenizer: HfTokenizer) -> int:
    """One more than the highest id. `len` is less where a vocab.txt repeats a piece."""
    return max(tokenizer.get_vocab().values()) + 1


def piece_classes(tokenizer: HfTokenizer) -> NDArray[np.uint8]:
    """For each id, whether it starts a word and whether it is a special token."""
    name = tokenizer.name_or_path or "the tokenizer"
    model = getattr(getattr(tokenizer, "backend_tokenizer", None), "model", None)
    if not isinstance(model, models.WordPiece) or not model.continuing_subword_prefix:
        raise InputError(
            f"{name}: this is not a WordPiece tokenizer, so its word boundaries are unknown and spans could "
            "not be whole words. Use a BERT tokenizer."
        )
    for role in ("cls_token", "sep_token", "mask_token"):
        if getattr(tokenizer, f"{role}_id") is None:
            raise InputError(f"{name}: the tokenizer has no {role}. Add one, or use a BERT tokenizer.")
    classes = np.full(vocabulary_size(tokenizer), native.SPECIAL, np.uint8)  # An id with no piece is inert.
    prefix = model.continuing_subword_prefix
    for piece, piece_id in tokenizer.get_vocab().items():
        classes[piece_id] = 0 if piece.startswith(prefix) else native.STARTS_WORD
    classes[_special_ids(tokenizer)] = native.STARTS_WORD | native.SPECIAL
    return classes


def fingerprint(tokenizer: HfTokenizer) -> str:
    """Equal for tokenizers that give the same ids, whatever their names and whichever version saved them."""
    probe = "Paris HÔTEL, e\u0301 ﬁ 東京 3.14 don't\u200b\t"
    pre_tokenizer = tokenizer.backend_tokenizer.pre_tokenizer
    text = _normalised(tokenizer, probe)
    words = [word for word, _ in pre_tokenizer.pre_tokenize_str(text)] if pre_tokenizer else [text]
    content = [sorted(tokenizer.get_vocab().items()), _special_ids(tokenizer), words]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def plain_encoder(tokenizer: HfTokenizer) -> Tokenizer:
    """A copy of the back end that neither pads nor truncates, and reads "[MASK]" in a text as text."""
    encoder = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    encoder.no_padding()
    encoder.no_truncation()
    encoder.encode_special_tokens = True
    return encoder


def train_tokenizer(texts: Sequence[str], size: int) -> HfTokenizer:
    """Train a cased WordPiece vocabulary of at most `size` pieces; the same texts give the same one."""
    empty = BertTokenizer(do_lower_case=False)
    specials = sorted(empty.get_vocab(), key=empty.get_vocab().__getitem__)
    # The trainer breaks ties by id and numbers the continuation characters in hash order.
    # Naming them first fixes their ids, and with that the result.
    characters = sorted({character for text in texts for character in _normalised(empty, text)})
    continuations = [f"##{character}" for character in characters if character.isalnum()]
    backend = plain_encoder(empty)
    trainer = trainers.WordPieceTrainer(vocab_size=size, special_tokens=specials + continuations, show_progress=False)
    backend.train_from_iterator(texts, trainer)
    return BertTokenizer(vocab=backend.get_vocab(with_added_tokens=False), do_lower_case=False)


def _special_ids(tokenizer: HfTokenizer) -> list[int]:
    added = (token_id for token_id, token in tokenizer.added_tokens_decoder.items() if token.special)
    return sorted({*tokenizer.all_special_ids, *added})


def _normalised(tokenizer: HfTokenizer, text: str) -> str:
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer.normalize_str(text) if normalizer else text


def _has_cased_vocabulary(tokenizer: HfTokenizer) -> bool:
    words = [piece for piece in tokenizer.get_vocab() if piece.isalpha() and piece.lower() != piece.upper()]
    return sum(word != word.lower() for word in words) > 0.05 * len(words)

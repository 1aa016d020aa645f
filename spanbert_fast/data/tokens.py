"""Asking a Transformers tokenizer what it does."""

from typing import Any, TypeAlias

# Transformers' tokenizers share no typed interface that includes the `tokenizers` back end.
HfTokenizer: TypeAlias = Any


def special_ids(tokenizer: HfTokenizer) -> list[int]:
    added = (token_id for token_id, token in tokenizer.added_tokens_decoder.items() if token.special)
    return sorted({*tokenizer.all_special_ids, *added})


def continuation_mark(tokenizer: HfTokenizer) -> str | None:
    return getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None)


def normalised(tokenizer: HfTokenizer, text: str) -> str:
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer.normalize_str(text) if normalizer else text


def split_words(tokenizer: HfTokenizer, text: str) -> list[str]:
    """What the tokenizer makes of a text before it looks in its vocabulary."""
    splitter, text = tokenizer.backend_tokenizer.pre_tokenizer, normalised(tokenizer, text)
    return [word for word, _ in splitter.pre_tokenize_str(text)] if splitter else [text]

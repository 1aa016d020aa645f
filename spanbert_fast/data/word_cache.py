"""Tokenising each distinct word once, which gives the same ids as tokenising all of the text."""

import random
import threading
from collections.abc import Iterable
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from tokenizers import AddedToken, Encoding, Tokenizer

from spanbert_fast.runtime.native import native

# Sequences end to end, with where each one starts and where the last one ends.
PackedIds = tuple[NDArray[np.uint32], NDArray[np.int64]]

_MOST_NEW_TEXT = 0.6
_WORDS_IN_A_PASSAGE = 128
_PROBE = "Hello,  it's 19 99.\n\nA (b)\n c\td \n é 東京 ...\nfor\u00a0 of the "


class CachingTokenizer:
    def __init__(self, backend: Tokenizer, vocab_size: int) -> None:
        """`backend` is a private copy, and gets one more token."""
        self._backend, self._cache, self._lock = backend, native.WordCache(), threading.Lock()
        probes = [_PROBE, *(f"a {token.content} b" for token in backend.get_added_tokens_decoder().values())]
        # Words are tokenised several times faster in one passage than each alone. No text holds this separator.
        self._separator = "".join(map(chr, random.SystemRandom().sample(range(0xF0000, 0x10FFFE), 4)))
        self._caches = backend.get_vocab_size() == vocab_size and backend.pre_tokenizer is not None
        if self._caches:
            backend.add_tokens([AddedToken(self._separator, normalized=False)])
            self._separator_id = backend.token_to_id(self._separator)
            # The cache is right only if a word's ids never depend on its neighbours.
            self._cache.split(probes)
            by_word, _ = self._cache.join(*self._tokenise_words(self._cache.new_words()))
            splits = len(backend.pre_tokenizer.pre_tokenize_str("a b")) > 1
            self._caches = splits and np.array_equal(by_word, self._tokenise(probes)[0])

    def __call__(self, texts: list[str]) -> PackedIds:
        if self._caches:
            with self._lock:
                self._cache.split(texts)
                new = self._cache.new_words()
                # In text with no spaces, nearly every "word" is new.
                if sum(map(len, new)) <= _MOST_NEW_TEXT * sum(map(len, texts)):
                    return self._cache.join(*self._tokenise_words(new))
                self._cache.clear()
        return self._tokenise(texts)

    def _tokenise_words(self, words: list[str]) -> PackedIds:
        groups = (words[first : first + _WORDS_IN_A_PASSAGE] for first in range(0, len(words), _WORDS_IN_A_PASSAGE))
        ids, _ = self._tokenise([self._separator.join([*group, ""]) for group in groups])
        ends = (ids == self._separator_id).nonzero()[0]
        return np.delete(ids, ends), np.append(0, ends - np.arange(len(ends)))

    def _tokenise(self, texts: list[str]) -> PackedIds:
        return ids_of(self._backend.encode_batch_fast(texts, add_special_tokens=False))


def ids_of(encodings: list[Encoding]) -> PackedIds:
    bounds = offsets_of(map(len, encodings))
    return np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.uint32, bounds[-1]), bounds


def offsets_of(lengths: Iterable[int]) -> NDArray[np.int64]:
    return np.fromiter(chain([0], lengths), np.int64).cumsum()

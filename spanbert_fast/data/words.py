"""Word boundaries and phrases that come from the text, and not from the vocabulary."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.config import Words
from spanbert_fast.documents.characters import HAN, HAN_RANGES, code_points

UNITS = {
    "tokenizer": "the tokenizer's words",
    "spaces": "what lies between spaces",
    "jieba": "jieba's words in Chinese, and the tokenizer's elsewhere",
}
_KANA = re.compile("[\u3041-\u30fa]")

Flags = NDArray[np.bool_]
# From a batch's texts, its tokens' [start, end) positions in them, and the vocabulary's word starts, to ours.
Segmenter = Callable[[Sequence[str], NDArray[np.int64], Flags], Flags]


def segmenter_for(words: Words, texts: Sequence[str]) -> Segmenter | None:
    """None where the vocabulary's word starts stand."""
    if words == "auto":
        are_chinese = list(map(_is_chinese, texts))
        return partial(_by_jieba, are_chinese=are_chinese) if any(are_chinese) else None
    if words == "jieba":
        return partial(_by_jieba, are_chinese=[True] * len(texts))
    return _by_spaces if words == "spaces" else None


def _is_chinese(text: str) -> bool:
    """Japanese has Chinese characters too, but at least a fifth as many kana."""
    return not text.isascii() and len(HAN.findall(text)) > 5 * len(_KANA.findall(text))


def _by_jieba(texts: Sequence[str], offsets: NDArray[np.int64], starts: Flags, are_chinese: Sequence[bool]) -> Flags:
    import rjieba  # It loads its dictionary, which other languages need not wait for.

    # jieba falls back on single characters in other scripts, so it decides only next to Chinese.
    points = code_points("".join(texts) + " ")
    is_han = np.logical_or.reduce([(points >= first) & (points <= last) for first, last in HAN_RANGES])
    is_han &= np.repeat([*are_chinese, False], [*map(len, texts), 1])
    words = (rjieba.cut(text) if is_chinese else [text] for text, is_chinese in zip(texts, are_chinese, strict=True))
    lengths = list(map(len, chain.from_iterable(words)))
    word_of = np.repeat(np.arange(len(lengths) + 1), [*lengths, 1])
    first, before = offsets[:, 0], _last_before(offsets)
    return np.where(is_han[first] | is_han[before], word_of[first] > word_of[before], starts)


def _by_spaces(texts: Sequence[str], offsets: NDArray[np.int64], _: Flags) -> Flags:
    is_space = np.isin(code_points("".join(texts) + " "), _white_space())
    word_of = np.cumsum(is_space & ~np.roll(is_space, 1))  # Spaces belong to the word after them.
    return word_of[offsets[:, 0]] > word_of[_last_before(offsets)]


def phrase_tokens(phrases: NDArray[np.int64], offsets: NDArray[np.int64], starts: Flags) -> NDArray[np.int64]:
    """From character spans to distinct, sorted token spans, each widened to whole words."""
    token_starts, token_ends = np.maximum.accumulate(offsets).T
    first, end = np.searchsorted(token_ends, phrases[:, 0], "right"), np.searchsorted(token_starts, phrases[:, 1])
    first, end = first[first < end], end[first < end]
    words = np.append(starts.nonzero()[0], len(starts))
    widened = [words[np.searchsorted(words, first, "right") - 1], words[np.searchsorted(words, end)]]
    return np.unique(np.stack(widened, axis=1), axis=0)


def _last_before(offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each token, the last character of the one before it. Tokens of one character share its position."""
    return np.roll(np.maximum(offsets[:, 0], offsets[:, 1] - 1), 1)


@cache
def _white_space() -> list[int]:
    return [point for point in range(ord("\u3000") + 1) if chr(point).isspace()]

"""From the texts of a task to pieces."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.data.tokenizer import plain_encoder
from spanbert_fast.text_files import without_surrogates

_TEXTS_AT_ONCE = 1024


class TextEncoder:
    """Adds no special token, and reads none out of a text."""

    def __init__(self, tokenizer: HfTokenizer) -> None:
        self._encoder, self.cls, self.sep = plain_encoder(tokenizer), tokenizer.cls_token_id, tokenizer.sep_token_id
        self.unknown = np.array([tokenizer.unk_token_id or 0], np.int32)

    def ids(self, texts: Sequence[str]) -> list[NDArray[np.int32]]:
        return [np.array(own.ids, np.int32) for own in self._encodings(self._encoder.encode_batch_fast, texts)]

    def ids_and_offsets(self, texts: Sequence[str]) -> list[tuple[NDArray[np.int32], NDArray[np.int32]]]:
        encodings = self._encodings(self._encoder.encode_batch, texts)
        return [(np.array(own.ids, np.int32), np.array(own.offsets, np.int32)) for own in encodings]

    def _encodings(self, encode: Any, texts: Sequence[str]) -> Iterator[Any]:
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            part = [without_surrogates(text) for text in texts[first : first + _TEXTS_AT_ONCE]]
            yield from encode(part, add_special_tokens=False)

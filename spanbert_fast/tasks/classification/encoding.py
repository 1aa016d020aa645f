"""One or two texts as a sequence: `[CLS] a [SEP]` or `[CLS] a [SEP] b [SEP]`."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.data.tokens import HfTokenizer
from spanbert_fast.model.sequence import EncodedText
from spanbert_fast.tasks.classification.reading import Texts
from spanbert_fast.tasks.labelling.encoding import ExampleEncoder


class TextsEncoder(ExampleEncoder[Texts]):
    def __init__(self, tokenizer: HfTokenizer, seq_len: int) -> None:
        self._encoder, self._seq_len = TextEncoder(tokenizer), seq_len

    def sequences(self, examples: Sequence[Texts]) -> list[EncodedText]:
        ids = iter(self._encoder.ids([text for example in examples for text in example.texts], self._seq_len))
        return [self._sequence(*islice(ids, len(example.texts))) for example in examples]

    def _sequence(self, first: NDArray[np.int32], second: NDArray[np.int32] | None = None) -> EncodedText:
        cls, sep = [self._encoder.cls], [self._encoder.sep]
        if second is None:
            ids = np.concatenate([cls, first[: self._seq_len - 2], sep], dtype=np.int32)
            return EncodedText(ids, len(ids), is_cut=len(first) + 2 > len(ids))
        room = self._seq_len - 3
        is_cut = len(first) + len(second) > room
        # The longer text loses its end. Transformers gives it an odd place that is left.
        half = (room + 1) // 2 if len(first) > len(second) else room // 2
        first = first[: max(room - len(second), half)]
        ids = np.concatenate([cls, first, sep, second[: room - len(first)], sep], dtype=np.int32)
        return EncodedText(ids, len(first) + 2, is_cut=is_cut)

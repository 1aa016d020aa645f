"""One or two texts as a row: `[CLS] a [SEP]` or `[CLS] a [SEP] b [SEP]`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.pieces import HfTokenizer
from spanbert_fast.tasks.classification.labels import Classification
from spanbert_fast.tasks.classification.network import Row
from spanbert_fast.tasks.classification.task import Coder
from spanbert_fast.tasks.glue.reading import Texts
from spanbert_fast.tasks.text_encoder import TextEncoder


class TextCoder(Coder[Texts]):
    def __init__(
        self, tokenizer: HfTokenizer, seq_len: int, labels: Sequence[str] | None, scaling: Sequence[float] = (0.0, 1.0)
    ) -> None:
        """A predicted number is `scaling`'s first plus its second times the logit."""
        self._encoder, self._seq_len, self.labels, self.scaling = TextEncoder(tokenizer), seq_len, labels, scaling

    def rows(self, examples: Sequence[Texts]) -> list[Row]:
        pieces = iter(self._encoder.ids([text for example in examples for text in example.texts], self._seq_len))
        return [self._row(*(next(pieces) for _ in example.texts)) for example in examples]

    def _row(self, first: NDArray[np.int32], second: NDArray[np.int32] | None = None) -> Row:
        cls, sep = [self._encoder.cls], [self._encoder.sep]
        if second is None:
            ids = np.concatenate([cls, first[: self._seq_len - 2], sep], dtype=np.int32)
            return Row(ids, len(ids), is_cut=len(first) + 2 > len(ids))
        room = self._seq_len - 3  # The longer text loses its end. Transformers gives it an odd place that is left.
        is_cut = len(first) + len(second) > room
        first = first[: max(room - len(second), (room + (len(first) > len(second))) // 2)]
        ids = np.concatenate([cls, first, sep, second[: room - len(first)], sep], dtype=np.int32)
        return Row(ids, len(first) + 2, is_cut=is_cut)

    def targets(self, examples: Sequence[Any]) -> Sequence[float]:
        shift, scale = self.scaling
        return super().targets(examples) if self.labels else [(own.label - shift) / scale for own in examples]

    def result(self, logits: NDArray[np.float32]) -> Classification:
        shift, scale = self.scaling
        return super().result(logits) if self.labels else Classification(shift + scale * float(logits[0]), {})

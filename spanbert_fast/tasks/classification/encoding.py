"""One or two texts as a sequence, such as `[CLS] a [SEP]` or `[CLS] a [SEP] b [SEP]`."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.formats.labelled_texts import Texts
from spanbert_fast.model.sequence import EncodedText
from spanbert_fast.tasks.label_prediction import ExampleEncoder


class TextsEncoder(ExampleEncoder[Texts]):
    def __init__(self, encoder: TextEncoder, seq_len: int, has_windows: bool = False) -> None:
        """Unless it `has_windows`, a long text is cut."""
        self.text_encoder, self._seq_len, self._has_windows = encoder, seq_len, has_windows

    def windows(self, examples: Sequence[Texts]) -> list[list[EncodedText]]:
        if not self._has_windows:
            return super().windows(examples)
        ids = iter(self.text_encoder.ids([text for example in examples for text in example.texts]))
        return [self._windows_of(list(islice(ids, len(example.texts)))) for example in examples]

    def _windows_of(self, texts: list[NDArray[np.int32]]) -> list[EncodedText]:
        """They overlap by at least an eighth. Of a pair, the shorter text stands in each, in at most half of it."""
        room = self.text_encoder.template.room(self._seq_len, len(texts))
        longer = max(texts, key=len)
        width = room - min(room // 2, sum(map(len, texts)) - len(longer))
        count = 1 + max(0, math.ceil((len(longer) - width) / (width - width // 8)))
        starts = np.linspace(0, max(0, len(longer) - width), count).round().astype(int)
        return [self._sequence(*(ids[at : at + width] if ids is longer else ids for ids in texts)) for at in starts]

    def sequences(self, examples: Sequence[Texts]) -> list[EncodedText]:
        ids = iter(self.text_encoder.ids([text for example in examples for text in example.texts], self._seq_len))
        return [self._sequence(*islice(ids, len(example.texts))) for example in examples]

    def _sequence(self, first: NDArray[np.int32], second: NDArray[np.int32] | None = None) -> EncodedText:
        template = self.text_encoder.template
        if second is None:
            room = template.room(self._seq_len, 1)
            ids = np.concatenate([template.before, first[:room], template.after], dtype=np.int32)
            return EncodedText(ids, len(ids), is_cut=len(first) > room)
        room = template.room(self._seq_len, 2)
        is_cut = len(first) + len(second) > room
        # The longer text loses its end. Transformers gives it an odd place that is left.
        half = (room + 1) // 2 if len(first) > len(second) else room // 2
        first = first[: max(room - len(second), half)]
        parts: list[Any] = [template.before, first, template.between, second[: room - len(first)], template.after]
        ids = np.concatenate([part for part in parts if len(part)], dtype=np.int32)
        return EncodedText(ids, template.second_start(len(first)), is_cut=is_cut)

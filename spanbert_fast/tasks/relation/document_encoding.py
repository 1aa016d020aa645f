"""A document as windows of tokens, each with its pairs of entities. E counts entities, and P pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.data.text_encoder import Template
from spanbert_fast.data.tokenised import Tokenised
from spanbert_fast.io.errors import InputError
from spanbert_fast.model.sequence import SpannedText

_SHARE_REACHED, _LEAST_DISTANCE = 0.99, 16
_GAPS = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 24, 32, 48, 64])  # Where each kind starts. Overlap is one too.
_FEATURE_SIZE = 2 * (len(_GAPS) + 1)
_COUNTED_FEATURES = 5


@dataclass(frozen=True, kw_only=True)
class PairRules:
    """Which pairs are candidates. They follow from the training data, and are stored with the model."""

    types: list[str]
    """Of entities."""
    pairs: list[list[str]]
    """The subject's and the object's type."""
    max_distance: int
    """The most tokens between the two."""
    max_sentences: int
    """How many sentences further on the second may be."""

    @classmethod
    def of(cls, texts: Sequence[Tokenised], max_distance: int | None, room: int) -> Self:
        """A distance that is asked for holds across any number of sentences, if relations cross sentences at all."""
        if max_distance is not None and max_distance > room // 2:
            raise InputError(
                f"--max-distance {max_distance} is more than half of a window's {room} tokens. Lower it, or raise "
                "--seq-len."
            )
        types, pairs, distances = set(), set(), []
        for text in texts:
            entities = text.document.entities or ()
            types |= {entity.label for entity in entities}
            firsts, lasts = text.covering([(entity.start, entity.end) for entity in entities]).T
            for relation in text.document.relations or ():
                ends = [relation.subject, relation.object]
                pairs.add(tuple(entities[end].label for end in ends))
                if (firsts[ends] <= lasts[ends]).all():
                    left, right = lasts[ends].min(), firsts[ends].max()
                    distances.append((right - left - 1, max(0, text.sentences[right] - text.sentences[left])))
        tokens, sentences = np.quantile(distances or [(0, 0)], _SHARE_REACHED, 0, method="higher").tolist()
        return cls(
            types=sorted(types),
            pairs=sorted(map(list, pairs)),
            max_distance=min(max(tokens, _LEAST_DISTANCE), room // 2) if max_distance is None else max_distance,
            max_sentences=max_distance if max_distance and any(apart for _, apart in distances) else sentences,
        )

    def with_pairs_of(self, other: Self, farthest: int) -> Self:
        """Those of the other are candidates too, up to the `farthest` distance."""
        pairs = sorted(map(list, {(*pair,) for pair in (*self.pairs, *other.pairs)}))
        return replace(
            self,
            types=sorted({*self.types, *other.types}),
            pairs=pairs,
            max_distance=min(farthest, max(self.max_distance, other.max_distance)),
            max_sentences=max(self.max_sentences, other.max_sentences),
        )

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.types)}

    @cached_property
    def pair_numbers(self) -> NDArray[np.intp]:
        """By the subject's and the object's type, and -1 for those that were never related."""
        table = np.full((len(self.types), len(self.types)), -1)
        for number, (subject, other) in enumerate(self.pairs):
            table[self.numbers[subject], self.numbers[other]] = number
        return table

    @property
    def feature_names(self) -> list[tuple[object, ...]]:
        """What each entry of the head's table is for."""
        return [
            *((role, name) for role in ("subject", "object") for name in self.types),
            *((*pair, order) for pair in self.pairs for order in range(2)),
            *((number,) for number in range(_FEATURE_SIZE * _COUNTED_FEATURES)),
        ]

    @property
    def feature_sizes(self) -> list[int]:
        return [len(self.types), len(self.types), 2 * len(self.pairs), *[_FEATURE_SIZE] * _COUNTED_FEATURES]


def windows_with_pairs(
    text: Tokenised, rules: PairRules, template: Template, seq_len: int
) -> Iterator[tuple[SpannedText, NDArray[np.intp]]]:
    """Each sequence comes with its pairs' subjects and objects, as positions in the document's entities.

    A pair belongs to the window in whose core its first entity ends.
    """
    entities = text.document.entities or ()
    spans_E2 = text.covering([(entity.start, entity.end) for entity in entities])
    types_E = np.array([rules.numbers.get(entity.label, -1) for entity in entities], np.intp)
    order_E = np.lexsort(spans_E2.T)
    order_E = order_E[(types_E[order_E] >= 0) & (spans_E2[order_E, 0] <= spans_E2[order_E, 1])]
    spans_E2, types_E, room = spans_E2[order_E], types_E[order_E], template.room(seq_len, 1)
    firsts, lasts = spans_E2.T
    for window in text.windows(room, room // 16, rules.max_distance + room // 32 + 1):
        low, high = lasts.searchsorted([window.core.start, window.core.stop])
        one = np.arange(low, high)[:, None]
        other = low + np.flatnonzero(firsts[low:] < window.end)
        is_near = (one < other) & (firsts[other] - lasts[one] - 1 <= rules.max_distance)
        rows, columns = np.nonzero(
            is_near & (text.sentences[firsts[other]] - text.sentences[lasts[one]] <= rules.max_sentences)
        )
        pairs_P2 = np.stack([low + rows, other[columns]], 1)
        pairs_P2 = np.concatenate([pairs_P2, pairs_P2[:, ::-1]])  # Either may be the subject.
        pairs_P2 = pairs_P2[rules.pair_numbers[*types_E[pairs_P2].T] >= 0]
        if len(pairs_P2):
            positions = spans_E2[pairs_P2].clip(window.start, window.end - 1) + (len(template.before) - window.start)
            features = _features(pairs_P2, spans_E2, types_E, text.sentences, rules)
            sequence = SpannedText(text.sequence(window, template), positions.reshape(-1, 4).astype(np.int32), features)
            yield sequence, order_E[pairs_P2]


def _features(
    pairs_P2: NDArray[np.intp],
    spans_E2: NDArray[np.intp],
    types_E: NDArray[np.intp],
    sentences: NDArray[np.intp],
    rules: PairRules,
) -> NDArray[np.int32]:
    """What the encoder cannot see: the types, how far apart the two are, and which rivals lie between them."""
    subjects, objects = pairs_P2.T
    left, right, is_backward = pairs_P2.min(1), pairs_P2.max(1), subjects > objects
    low, left_end, right_start = left.min(), spans_E2[left, 1], spans_E2[right, 0]
    so_far = np.cumsum(types_E[low : right.max() + 1, None] == np.arange(len(rules.types)), 0)
    counts = [  # Between the two: tokens, entities, sentence ends, and entities of the type of each.
        _GAPS.searchsorted(right_start - left_end - 1, "right"),
        right - left - 1,
        np.maximum(0, sentences[right_start] - sentences[left_end]),
        *(so_far[right - 1 - low, types_E[end]] - so_far[left - low, types_E[end]] for end in (subjects, objects)),
    ]
    directed = [rules.pair_numbers[types_E[subjects], types_E[objects]], *(c.clip(max=len(_GAPS)) for c in counts)]
    columns = [types_E[subjects], types_E[objects], *(2 * column + is_backward for column in directed)]
    return (np.stack(columns, 1) + np.cumsum([0, *rules.feature_sizes[:-1]])).astype(np.int32)

"""Linking a document's mentions to its entities, one after another, with a bounded memory of those that came before.

K counts a window's mentions, and J those and the remembered ones.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.tasks.coref.features import VALUES, Wording, share_a_name

# A mention's vector is these slices, end to end. As in attention, its queries meet the keys of earlier mentions. The
# weights are those of the pair features, and the last two are its scores for beginning an entity and for a large one.
_SIZES = (128, 128, 64, 64, VALUES, VALUES, VALUES, 1, 1)
LINK_QUERY, LINK_KEY, FIT_QUERY, FIT_KEY, LINK_WEIGHTS, ANTECEDENT_WEIGHTS, FIT_WEIGHTS, NEW, SIZE = (
    slice(*ends) for ends in pairwise(accumulate(_SIZES, initial=0))
)
VECTOR = sum(_SIZES)
LARGE_ENTITY = 32
"""More mentions than this say no more. Training never sees an entity of a novel's size."""

_LATEST, _WORDINGS_OF_AN_ENTITY, _MOST_REMEMBERED = 32, 16, 1024
_NAME_WEIGHT, _NAME_SMOOTHING = 2.0, 2.0
_MENTIONS_AT_ONCE = 128


def pair_scores(vectors_JV: Any, features_FKJ: Any, take_along: Callable[..., Any]) -> tuple[Any, Any]:
    """[K, J] twice, for arrays or tensors: that a mention points back at another, and that it fits that one's entity.

    Each is a bilinear product, and the features' weights. Every mention sets those itself, so that distance can
    count for a pronoun, and wording for a name.
    """
    mentions_KV = vectors_JV[len(vectors_JV) - features_FKJ.shape[1] :]
    links = take_along(mentions_KV[None, :, LINK_WEIGHTS], features_FKJ, 2).sum(0)
    links = links + take_along(vectors_JV[:, ANTECEDENT_WEIGHTS].T[None], features_FKJ, 1).sum(0)
    fits = take_along(mentions_KV[None, :, FIT_WEIGHTS], features_FKJ, 2).sum(0)
    return (
        links + mentions_KV[:, LINK_QUERY] @ vectors_JV[:, LINK_KEY].T,
        fits + mentions_KV[:, FIT_QUERY] @ vectors_JV[:, FIT_KEY].T,
    )


class EntityMemory:
    """One document's. It has a row for each remembered mention, in the text's order."""

    def __init__(self, wording: Wording, with_speakers: bool) -> None:
        self._wording, self._with_speakers, self._seen = wording, with_speakers, 0
        self._vectors = np.zeros((0, VECTOR), np.float32)
        self._spans = np.zeros((0, 2), np.intp)
        self._numbers = np.zeros(0, np.int64)
        """Each one's position among the document's mentions."""
        self._entities = np.zeros(0, np.int64)
        """An entity's number is that of its first mention."""
        self._weights = np.zeros(0)
        """How many mentions each stands for."""

    def __len__(self) -> int:
        return len(self._numbers)

    def link(self, spans_K2: NDArray[np.intp], vectors_KV: NDArray[np.float32]) -> list[int]:
        """The entity of each of the next window's mentions."""
        self._forget()
        known, numbers_K = len(self), self._seen + np.arange(len(spans_K2))
        self._vectors, self._spans = np.vstack([self._vectors, vectors_KV]), np.vstack([self._spans, spans_K2])
        self._numbers, self._entities = np.append(self._numbers, numbers_K), np.append(self._entities, numbers_K)
        self._weights, self._seen = np.append(self._weights, np.ones(len(spans_K2))), self._seen + len(spans_K2)
        for first in range(known, len(self), _MENTIONS_AT_ONCE):
            self._choose(first, min(first + _MENTIONS_AT_ONCE, len(self)))
        return self._entities[known:].tolist()

    def _choose(self, first: int, end: int) -> None:
        """An entity's score is its mentions' links summed as probabilities, their mean fit, and a term for its size.

        A name also loses by the share of the entity's names that are other ones. Otherwise, in a book, one wrong link
        would draw every later mention of that name after it.
        """
        vectors, weights, spans = self._vectors[:end], self._weights[:end], self._spans[:end]
        features = self._wording.pair_features(spans, self._numbers[:end], end - first, self._with_speakers)
        links_KJ, fits_KJ = pair_scores(vectors, features.astype(np.intp), np.take_along_axis)
        # The odds of linking to each earlier mention, against those of beginning an entity.
        odds_KJ = np.exp((links_KJ - vectors[first:, NEW]).clip(-700, 600), dtype=np.float64)
        weighted_fits_KJ, shares_a_name_KJ = fits_KJ * weights, share_a_name(features)
        name_weights = weights * self._wording.are_names(spans)

        # Here entities are numbered from 0 with no gaps, so that `bincount` can sum over each one's mentions.
        known_ids, cluster_of = np.unique(self._entities[:first], return_inverse=True)
        entity_ids, cluster_of = known_ids.tolist(), np.append(cluster_of, np.zeros(end - first, np.intp))
        for mention, row in enumerate(range(first, end)):
            earlier = cluster_of[:row]
            sizes = np.bincount(earlier, weights[:row])
            link_odds = np.bincount(earlier, odds_KJ[mention, :row])
            mean_fits = np.bincount(earlier, weighted_fits_KJ[mention, :row]) / sizes
            scores = np.log(link_odds) + mean_fits + vectors[row, SIZE] * np.log(np.minimum(sizes, LARGE_ENTITY))
            if name_weights[row]:
                names = np.bincount(earlier, name_weights[:row])
                matching_names = np.bincount(earlier, (name_weights * shares_a_name_KJ[mention])[:row])
                scores += _NAME_WEIGHT * np.log((matching_names + _NAME_SMOOTHING) / (names + _NAME_SMOOTHING))
            if row > 0 and scores.max() > 0:
                cluster_of[row] = scores.argmax()
            else:
                cluster_of[row] = len(entity_ids)
                entity_ids.append(self._numbers[row])
        self._entities[:end] = np.take(entity_ids, cluster_of)

    def _forget(self) -> None:
        """The latest mentions stay, and of the older ones those that are likeliest to be referred to again."""
        old = len(self) - _LATEST
        if old <= 0:
            return
        cluster_of = np.unique(self._entities, return_inverse=True)[1]
        cluster_sizes = np.bincount(cluster_of, self._weights)
        rows = self._merge_repeats(cluster_of[:old])
        # A row is worth its entity's size, times the mentions that it stands for, over its age.
        worth = cluster_sizes[cluster_of[rows]] * self._weights[rows] / (self._seen - self._numbers[rows])
        by_cluster = np.lexsort((-worth, cluster_of[rows]))
        clusters = cluster_of[rows[by_cluster]]
        rank_in_cluster = np.arange(len(clusters)) - clusters.searchsorted(clusters)
        candidates = by_cluster[rank_in_cluster < _WORDINGS_OF_AN_ENTITY]
        best = candidates[np.argsort(-worth[candidates], kind="stable")[: _MOST_REMEMBERED - _LATEST]]
        kept = np.append(np.sort(rows[best]), np.arange(old, len(self)))
        self._vectors, self._spans, self._numbers = self._vectors[kept], self._spans[kept], self._numbers[kept]
        self._entities, self._weights = self._entities[kept], self._weights[kept]

    def _merge_repeats(self, cluster_of: NDArray[np.intp]) -> NDArray[np.intp]:
        """Of the first rows, the last with each entity's each wording takes the weight of all those. Returns these."""
        count = len(cluster_of)
        keys = cluster_of * count + self._wording.wordings(self._spans[:count])
        _, from_the_end, group_of = np.unique(keys[::-1], return_index=True, return_inverse=True)
        rows = count - 1 - from_the_end
        self._weights[rows] = np.bincount(group_of, self._weights[:count][::-1])
        return rows

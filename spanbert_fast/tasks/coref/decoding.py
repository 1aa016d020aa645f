"""From scored spans to a window's mentions, and from each window's mentions to a document's clusters."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.documents.clusters import Cluster, resolved
from spanbert_fast.documents.document import Mention, WordClusters, WordSpan
from spanbert_fast.tasks.coref.shape import SearchLimits

FEWEST_SPANS = 8  # The paper's share of a very short text would be less than its mentions.


class Linked(NamedTuple):
    """For each span that was kept in a window."""

    spans: NDArray[np.intp]
    """Its first and last word."""
    entities: list[int]
    """The number of its entity's first span, counted through the document."""
    are_mentions: list[bool]


class Clusters(list[Cluster[Mention]]):
    """A document's clusters: a list in which each is a list of mentions, in the text's order."""

    def __init__(self, _clusters: Iterable[Iterable[Mention]] = (), _text: str = "") -> None:
        super().__init__(map(Cluster, _clusters))
        self._text = _text

    def resolved(self) -> str:
        """The text, with each English pronoun of the third person replaced by its cluster's representative."""
        return resolved(self._text, self)

    def to_dict(self) -> dict[str, Any]:
        return {"clusters": [[mention.to_dict() for mention in cluster] for cluster in self]}


def most_spans(tokens: int, limits: SearchLimits) -> int:
    """How many a window may keep."""
    return min(limits.max_spans, max(FEWEST_SPANS, int(limits.spans_per_piece * tokens)))


def best_uncrossed(
    firsts: NDArray[np.int64], lasts: NDArray[np.int64], scores: NDArray[np.float32], most: int
) -> NDArray[np.int64]:
    """The positions of the best spans that cross no better one, the best first.

    This is for the few that are likely. The paper's head ranks every span, and needs the C++ pruner for that.
    """
    order, end = np.argsort(-scores, kind="stable"), int(lasts.max(initial=0)) + 1
    # For each token, the latest end of a kept span that starts there, and the earliest start of one that ends there.
    reach_on, reach_back = [-1] * end, [end] * end
    kept: list[int] = []
    for span, first, last in zip(order.tolist(), firsts[order].tolist(), lasts[order].tolist(), strict=True):
        if len(kept) == most:
            break
        if first < last:
            if max(reach_on[first + 1 : last + 1]) > last or min(reach_back[first:last]) < first:
                continue
            reach_on[first], reach_back[last] = max(reach_on[first], last), min(reach_back[last], first)
        kept.append(span)
    return np.array(kept, np.int64)


def decode(windows: Iterable[Linked], singletons: bool) -> WordClusters:
    """With `singletons`, a mention that is linked to no other is a cluster too."""
    clusters: dict[int, list[WordSpan]] = defaultdict(list)
    mentions: set[int] = set()
    for window in windows:
        for (first, last), entity, is_mention in zip(window.spans.tolist(), *window[1:], strict=True):
            clusters[entity].append((first, last))
            if is_mention:
                mentions.add(entity)
    return [spans for entity, spans in clusters.items() if len(spans) > 1 or (singletons and entity in mentions)]

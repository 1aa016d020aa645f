"""Judging a coreference model one mention at a time."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from spanbert_fast.documents.clusters import Cluster, kind_of_mention
from spanbert_fast.documents.comparison import Annotated
from spanbert_fast.documents.document import Span

_Clusters = Sequence[Sequence[Span]]


class Mentions(NamedTuple):
    links: list[tuple[bool, Annotated, Annotated]]
    """For each that both sides have: whether its link is right, the gold link and the predicted one."""
    missed: list[Annotated]
    spurious: list[Annotated]


def mentions_compared(key: _Clusters, response: _Clusters) -> Mentions:
    """A mention's link is right if most of the earlier mentions in its cluster are of its own entity, or if it is the
    first both of its cluster and of its entity. So one wrong turn is one error, however long the cluster goes on.
    """
    entity_of = {span: number for number, cluster in enumerate(key) for span in cluster}
    found = dict.fromkeys(span for cluster in response for span in cluster)
    firsts = [min((span for span in cluster if span in found), key=_offsets, default=None) for cluster in key]
    names = [Cluster(cluster).representative.text if cluster else "" for cluster in key]
    links = []
    for cluster in response:
        earlier: Counter[int] = Counter()
        for span in sorted(entity_of.keys() & cluster, key=_offsets):
            entity, joined = entity_of[span], max(earlier, key=earlier.__getitem__, default=None)
            is_first = span == firsts[entity]
            is_right = is_first if joined is None else earlier[entity] == earlier[joined]
            gold, predicted = (None if is_first else names[entity]), (None if joined is None else names[joined])
            links.append((is_right, _mention(span, gold), _mention(span, predicted)))
            earlier[entity] += 1
    missed = [_mention(span) for span in entity_of if span not in found]
    return Mentions(links, missed, [_mention(span) for span in found if span not in entity_of])


def _mention(span: Span, linked_to: str | None = None) -> Annotated:
    text = span.text if linked_to is None else f"{span.text} → {linked_to}"
    return Annotated(kind_of_mention(span.text), text, (_offsets(span),))


def _offsets(span: Span) -> tuple[int, int]:
    return span.start, span.end

"""From logits to entities: those of spans, and those of a token classifier's tags. S counts spans, and L labels."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean

import numpy as np
import regex
from numpy.typing import NDArray

from spanbert_fast.data.tokenised import Tokenised
from spanbert_fast.documents.document import Entity
from spanbert_fast.documents.splitting import LETTERS
from spanbert_fast.formats.tags import chunks
from spanbert_fast.tasks.label_prediction import softmax

_WORD = regex.compile(rf"{LETTERS}+(?:[\p{{P}}\p{{S}}]+{LETTERS}+)*", regex.VERSION1)


def from_spans(
    text: Tokenised,
    results: Iterable[tuple[NDArray[np.intp], NDArray[np.float32]]],
    labels: Sequence[str],
    threshold: float,
    nests: bool,
) -> list[Entity]:
    """The likeliest spans first, each unless it crosses one that is taken or, if entities are flat, touches one."""
    candidates: list[tuple[float, int, int, int]] = []
    for spans_S2, logits_SL in results:
        probabilities_SL = softmax(logits_SL)[:, 1:]  # The first is that of being no entity.
        rows = np.flatnonzero(probabilities_SL.max(1) >= threshold)
        likely = probabilities_SL[rows]
        candidates += zip(likely.max(1).tolist(), *spans_S2[rows].T.tolist(), likely.argmax(1).tolist(), strict=True)
    # For each token, the latest end of a taken span that starts there, and the earliest start of one that ends there.
    reach_on, reach_back, is_taken = [-1] * len(text), [len(text)] * len(text), [False] * len(text)
    entities = []
    for score, first, last, label in sorted(candidates, key=lambda candidate: -candidate[0]):
        if nests:
            if (
                max(reach_on[first + 1 : last + 1], default=0) > last
                or min(reach_back[first:last], default=first) < first
            ):
                continue
            reach_on[first], reach_back[last] = max(reach_on[first], last), min(reach_back[last], first)
        elif any(is_taken[first : last + 1]):
            continue
        is_taken[first : last + 1] = [True] * (last - first + 1)
        entities.append(_entity(text, first, last, labels[label], score))
    return sorted(entities, key=lambda entity: (entity.start, -entity.end))


def from_tags(
    text: Tokenised,
    results: Iterable[tuple[slice, NDArray[np.float32]]],
    tags: Sequence[str],
    threshold: float,
    goes_on: NDArray[np.bool_],
) -> list[Entity]:
    """A word has its first token's tag, and an entity the mean of its words' probabilities.

    `goes_on` says of each token whether the vocabulary marks it as the rest of a word.
    """
    numbers, scores = [], []
    for core, logits in results:
        probabilities = softmax(logits[core])
        numbers += probabilities.argmax(1).tolist()
        scores += probabilities.max(1).tolist()
    if text.document.words is None:
        firsts = np.flatnonzero(text.is_word_edge[:-1] & ~goes_on)
    else:
        firsts = np.setdiff1d(text.covering(text.document.words)[:, 0], [len(text)])
    edges, entities = [*firsts.tolist(), len(text)], []
    line_starts = (np.flatnonzero(np.diff(text.lines[firsts])) + 1).tolist()  # In words. No entity crosses one.
    for low, high in pairwise([0, *line_starts, len(firsts)]):
        for start, end, label in chunks([tags[numbers[first]] for first in edges[low:high]]):
            score = fmean(scores[first] for first in edges[low + start : low + end])
            if score >= threshold:
                entities.append(_entity(text, edges[low + start], edges[low + end] - 1, label, score))
    return entities


def between_spaces(text: Tokenised) -> NDArray[np.bool_]:
    """Whether each token goes on with a word such as 4.812,50. Punctuation before a word or after it is none of it."""
    starts, ends = np.array([(-1, -1), *(word.span() for word in _WORD.finditer(text.document.text))]).T
    word = starts.searchsorted(text.starts, "left") - 1
    return text.starts < ends[word]


def _entity(text: Tokenised, first: int, last: int, label: str, score: float) -> Entity:
    start, end = int(text.starts[first]), int(text.ends[last])
    return Entity(start, end, text.document.text[start:end], label, round(score, 4))

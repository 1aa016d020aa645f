"""Prediction with the light head, whatever runs its layers. T counts tokens, S candidate spans and K kept ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from spanbert_fast.inference.runtime import Logits, Runtime, require_finite
from spanbert_fast.model.sequence import SpannedText
from spanbert_fast.tasks.coref.decoding import Linked, best_uncrossed, most_spans
from spanbert_fast.tasks.coref.encoding import Window
from spanbert_fast.tasks.coref.memory import EntityMemory
from spanbert_fast.tasks.coref.shape import HeadShape, SearchLimits

Linker = Callable[[Any, Sequence[Window]], list[Linked]]
"""From some windows, and their tokens' states, to their mentions. It takes each document's windows in order."""
Spans = NDArray[np.int64]
"""[2, spans]: first and last tokens, counted through all the windows."""

# The least log odds of a span that is kept. Without singletons they are the odds of being linked, which a span's own
# words say little about, so there the links decide.
_LEAST_SCORE = {True: -0.5, False: -3.0}
SCORES, VECTORS = "mention-scores.onnx", "mention-vectors.onnx"
"""An export's graphs of the two steps."""


class Steps(Protocol):
    """The light head's layers. The states stay wherever the encoder left them."""

    @property
    def shape(self) -> HeadShape: ...

    def mention_scores(self, states_TD: Any, spans_2S: Spans) -> Logits:
        """[S]: the log odds of being a mention."""

    def mention_vectors(self, states_TD: Any, spans_2K: Spans, scores_K: Logits, genres_K: NDArray[np.int64]) -> Logits:
        """[K, V]: what `EntityMemory` links them by."""


def candidates_in(windows: Sequence[Window]) -> Spans:
    firsts, widths = np.concatenate([window.candidates for window in windows]).nonzero()
    return np.stack([firsts, firsts + widths])


def kept_among(
    spans_2S: Spans, scores_S: Logits, windows: Sequence[Window], limits: SearchLimits, singletons: bool
) -> list[NDArray[np.int64]]:
    """For each window, indices among the spans. Of those that start together, the outer comes first."""
    (firsts, lasts), kept = spans_2S, []
    likely = np.flatnonzero(scores_S > _LEAST_SCORE[singletons])
    ends = np.cumsum([len(window.words) for window in windows])
    for window, spans in zip(windows, np.split(likely, firsts[likely].searchsorted(ends[:-1])), strict=True):
        best = spans[
            best_uncrossed(firsts[spans], lasts[spans], scores_S[spans], most_spans(len(window.words), limits))
        ]
        kept.append(best[np.lexsort((-lasts[best], firsts[best]))])
    return kept


class LightLinker:
    def __init__(self, steps: Steps, limits: SearchLimits, singletons: bool) -> None:
        self._steps, self._limits, self._singletons = steps, limits, singletons
        self._memory: EntityMemory

    def __call__(self, states_TD: Any, windows: Sequence[Window]) -> list[Linked]:
        """Each step runs once for all the windows."""
        spans_2S = candidates_in(windows)
        scores_S = self._steps.mention_scores(states_TD, spans_2S)
        all_kept = kept_among(spans_2S, scores_S, windows, self._limits, self._singletons)
        counts, kept_K = list(map(len, all_kept)), np.concatenate(all_kept)
        genres_K = np.repeat([window.genre for window in windows], counts)
        vectors_KV = self._steps.mention_vectors(states_TD, spans_2S.take(kept_K, 1), scores_S[kept_K], genres_K)
        words, linked = np.concatenate([window.words for window in windows]), []
        for window, kept, vectors in zip(windows, all_kept, np.split(vectors_KV, np.cumsum(counts[:-1])), strict=True):
            if window.is_first:
                self._memory = EntityMemory(window.wording, self._steps.shape.speakers)
            spans_K2 = words[spans_2S[:, kept].T]
            linked.append(Linked(spans_K2, self._memory.link(spans_K2, vectors), (scores_S[kept] > 0).tolist()))
        return linked


class ExportedSteps(NamedTuple):
    shape: HeadShape
    scores: Callable[..., Logits]
    vectors: Callable[..., Logits]

    def mention_scores(self, states_TD: Logits, spans_2S: Spans) -> Logits:
        return _finite(self.scores(states=states_TD, spans=spans_2S))

    def mention_vectors(
        self, states_TD: Logits, spans_2K: Spans, scores_K: Logits, genres_K: NDArray[np.int64]
    ) -> Logits:
        return _finite(self.vectors(states=states_TD, spans=spans_2K, scores=scores_K, genres=genres_K))


def _finite(values: Logits) -> Logits:
    return require_finite(values, ". Export the model again.")


class Linking(Protocol):
    """A model's way from windows to their mentions."""

    @property
    def shape(self) -> HeadShape: ...

    @property
    def limits(self) -> SearchLimits: ...

    @property
    def singletons(self) -> bool: ...

    def linker(self, runtime: Any) -> Callable[[Sequence[Window]], list[Linked]]:
        """A new one, which remembers nothing. It takes each document's windows in order."""


@dataclass(frozen=True)
class LinkingOnLogits:
    """For any runtime whose logits are the tokens' states."""

    steps: Steps
    limits: SearchLimits
    singletons: bool

    @property
    def shape(self) -> HeadShape:
        return self.steps.shape

    def linker(self, runtime: Runtime) -> Callable[[Sequence[Window]], list[Linked]]:
        link = LightLinker(self.steps, self.limits, self.singletons)

        def linked(windows: Sequence[Window]) -> list[Linked]:
            states = runtime.logits([SpannedText(ids) for window in windows for ids in window.sequences])
            return link(np.concatenate([own[1:-1] for own in states]), windows)

        return linked

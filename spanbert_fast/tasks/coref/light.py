"""The light head: mentions from their boundaries, and links from bilinear products (after Kirstain et al. 2021).

A mention chooses among whole entities, as in Toshniwal et al. 2020. T counts tokens, S candidate spans, K kept ones
and C their entities. D is the hidden size, and V that of a mention's vector.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from spanbert_fast.documents.words import GENRES
from spanbert_fast.inference.torch_runtime import finite
from spanbert_fast.model.batch import to_device
from spanbert_fast.model.spans import SpanScorer, span_sums
from spanbert_fast.tasks.coref import memory
from spanbert_fast.tasks.coref.decoding import Linked, best_uncrossed
from spanbert_fast.tasks.coref.encoding import Window
from spanbert_fast.tasks.coref.shape import HeadShape, SearchLimits

_SCORER_WIDTH, _SCORER_DROPOUT = 256, 0.1
# The least log odds of a span that is kept. Without singletons they are the odds of being linked, which a span's own
# words say little about, so there the links decide.
_LEAST_SCORE = {True: -0.5, False: -3.0}
_VECTOR_SCALE = 0.3
_PAIR_WEIGHT, _RARITY = 10.0, 2.0


class Candidates(NamedTuple):
    """Those of some windows, one window after another."""

    firsts: NDArray[np.int64]
    lasts: NDArray[np.int64]
    """Tokens, counted through all the windows."""
    scores: Tensor
    kept: list[NDArray[np.int64]]
    """For each window, indices among these."""


class LightHead(nn.Module):
    def __init__(self, hidden_size: int, shape: HeadShape, dropout: float) -> None:
        super().__init__()
        self.shape, self.dropout = shape, nn.Dropout(dropout)
        self.mentions = SpanScorer(hidden_size, _SCORER_WIDTH, 1, _SCORER_DROPOUT if dropout else 0.0)
        self.salience = nn.Linear(hidden_size, 1)
        self.hidden = nn.Linear(3 * hidden_size, shape.width)
        self.genres = nn.Embedding(len(GENRES), shape.width) if shape.genres else None
        self.norm = nn.LayerNorm(shape.width)
        self.vectors = nn.Linear(shape.width, memory.VECTOR)

    def loss(self, states_TD: Tensor, window: Window, limits: SearchLimits, singletons: bool) -> Tensor:
        """Every candidate is a mention or not. Each gold one, and each wrong one that is kept, chooses its entity."""
        with torch.autocast(states_TD.device.type, enabled=False):
            states_TD, gold_S = states_TD.float(), window.gold[window.candidates]
            found = self.candidates(states_TD, [window], limits, singletons)
            targets_S = to_device(torch.from_numpy(gold_S > 0), states_TD.device).float()
            loss = F.binary_cross_entropy_with_logits(found.scores, targets_S, reduction="sum")
            kept = np.union1d(found.kept[0], gold_S.nonzero()[0])
            kept = kept[np.lexsort((-found.lasts[kept], found.firsts[kept]))]
            vectors_KV = self.represent(states_TD, found, kept, np.full(len(kept), window.genre))
            if not len(kept):
                return loss + vectors_KV.sum()  # DDP needs every weight used.
            spans_K2 = window.words[np.stack([found.firsts[kept], found.lasts[kept]], 1)]
            features = window.wording.pair_features(spans_K2, np.arange(len(kept)), len(kept), self.shape.speakers)
            return loss + linking_loss(vectors_KV, features, np.where(gold_S[kept], gold_S[kept], -1 - kept))

    def linker(self, limits: SearchLimits, singletons: bool) -> "LightLinker":
        return LightLinker(self, limits, singletons)

    def candidates(
        self, states_TD: Tensor, windows: Sequence[Window], limits: SearchLimits, singletons: bool
    ) -> Candidates:
        """Here the host waits for the device. Of spans that start together, the outer is kept first."""
        firsts, widths = np.concatenate([window.candidates for window in windows]).nonzero()
        lasts = firsts + widths
        scores_S = self.mentions(states_TD, *to_device(torch.from_numpy(np.stack([firsts, lasts])), states_TD.device))
        scores, kept = scores_S[:, 0].detach().cpu().numpy(), []
        likely = np.flatnonzero(scores > _LEAST_SCORE[singletons])
        ends = np.cumsum([len(window.words) for window in windows])
        by_window = np.split(likely, firsts[likely].searchsorted(ends[:-1]))
        for window, spans in zip(windows, by_window, strict=True):
            best = spans[best_uncrossed(firsts[spans], lasts[spans], scores[spans], len(window.words), limits)]
            kept.append(best[np.lexsort((-lasts[best], firsts[best]))])
        return Candidates(firsts, lasts, scores_S[:, 0], kept)

    def represent(
        self, states_TD: Tensor, found: Candidates, kept: NDArray[np.int64], genres: NDArray[np.int64]
    ) -> Tensor:
        """[K, V], from each one's first and last states, and from a weighted mean that can find its head word."""
        positions = np.stack([kept, found.firsts[kept], found.lasts[kept], genres])
        kept_K, firsts_K, lasts_K, genres_K = to_device(torch.from_numpy(positions), states_TD.device)
        weights_T1 = self.salience(states_TD).sigmoid() + 1e-3
        means_KD = span_sums(weights_T1 * states_TD, firsts_K, lasts_K) / span_sums(weights_T1, firsts_K, lasts_K)
        ends = [states_TD.index_select(0, positions_K) for positions_K in (firsts_K, lasts_K)]
        hidden = self.hidden(torch.cat([*ends, means_KD], 1))
        if self.genres is not None:
            hidden = hidden + self.genres(genres_K)
        vectors_KV = _VECTOR_SCALE * self.vectors(self.dropout(self.norm(F.gelu(hidden))))
        # A doubtful mention is the less ready to join an entity.
        doubts_K1 = -F.logsigmoid(found.scores.detach().index_select(0, kept_K))[:, None]
        return vectors_KV + F.pad(doubts_K1, (memory.NEW.start, memory.VECTOR - memory.NEW.stop))


def linking_loss(vectors_KV: Tensor, features_FKK: NDArray[np.uint8], clusters_K: NDArray[np.int64]) -> Tensor:
    """Each mention scores the entities as `EntityMemory` does, had all the mentions before it chosen rightly.

    One choice for each mention teaches slowly, so every pair's fit must also say whether the two corefer.
    """
    device = vectors_KV.device
    features = to_device(torch.from_numpy(features_FKK), device).long()
    distinct, entities = np.unique(clusters_K, return_inverse=True)
    entities_K = to_device(torch.from_numpy(entities), device)
    members_KC = F.one_hot(entities_K, len(distinct)).to(vectors_KV.dtype)
    links_KK, fits_KK = memory.pair_scores(vectors_KV, features, torch.take_along_dim)
    is_earlier_KK = torch.ones_like(links_KK, dtype=torch.bool).tril(-1)
    # One softmax over beginning an entity and linking to each earlier mention. An entity has its mentions' shares.
    choices = torch.cat([vectors_KV[:, memory.NEW], links_KK.where(is_earlier_KK, -torch.inf)], 1).softmax(1)
    sizes_KC = members_KC.cumsum(0) - members_KC  # Before each mention.
    linked_KC = (choices[:, 1:] @ members_KC + 1e-30).log()
    new_K1 = (choices[:, :1] + 1e-30).log()
    fitting_KC = (fits_KK * is_earlier_KK) @ members_KC / sizes_KC.clamp(min=1)
    sized_KC = vectors_KV[:, memory.SIZE] * sizes_KC.clamp(1, memory.LARGE_ENTITY).log()
    scores = torch.cat([new_K1, (linked_KC + fitting_KC + sized_KC).where(sizes_KC > 0, -torch.inf)], 1)
    has_antecedent_K = sizes_KC.gather(1, entities_K[:, None])[:, 0] > 0
    choice_loss = F.cross_entropy(scores, torch.where(has_antecedent_K, entities_K + 1, 0), reduction="sum")

    corefer_KK = members_KC @ members_KC.T
    pair_losses_KK = F.binary_cross_entropy_with_logits(fits_KK - _RARITY, corefer_KK, reduction="none")
    return choice_loss + _PAIR_WEIGHT * (pair_losses_KK * is_earlier_KK).mean(1).sum()


class LightLinker:
    def __init__(self, head: LightHead, limits: SearchLimits, singletons: bool) -> None:
        self._head, self._limits, self._singletons = head, limits, singletons
        self._memory: memory.EntityMemory

    def __call__(self, states_TD: Tensor, windows: Sequence[Window]) -> list[Linked]:
        """The network runs once for all the windows."""
        with torch.autocast(states_TD.device.type, enabled=False):
            states_TD = states_TD.float()
            found = self._head.candidates(states_TD, windows, self._limits, self._singletons)
            counts = list(map(len, found.kept))
            genres = np.repeat([window.genre for window in windows], counts)
            vectors_KV = finite(self._head.represent(states_TD, found, np.concatenate(found.kept), genres))
        words, scores, linked = np.concatenate([window.words for window in windows]), finite(found.scores), []
        for window, kept, vectors in zip(
            windows, found.kept, np.split(vectors_KV, np.cumsum(counts[:-1])), strict=True
        ):
            if window.is_first:
                self._memory = memory.EntityMemory(window.wording, self._head.shape.speakers)
            spans_K2 = words[np.stack([found.firsts[kept], found.lasts[kept]], 1)]
            linked.append(Linked(spans_K2, self._memory.link(spans_K2, vectors), (scores[kept] > 0).tolist()))
        return linked

"""The light head: mentions from their boundaries, and links from bilinear products (after Kirstain et al. 2021).

A mention chooses among whole entities, as in Toshniwal et al. 2020. T counts tokens, S candidate spans, K kept ones
and C their entities. D is the hidden size, and V that of a mention's vector.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from spanbert_fast.documents.words import GENRES
from spanbert_fast.inference.runtime import Logits
from spanbert_fast.inference.torch_runtime import finite
from spanbert_fast.model.batch import to_device
from spanbert_fast.model.spans import SpanScorer, span_sums
from spanbert_fast.tasks.coref import memory
from spanbert_fast.tasks.coref.encoding import Window
from spanbert_fast.tasks.coref.linking import LightLinker, Spans, candidates_in, kept_among
from spanbert_fast.tasks.coref.shape import HeadShape, SearchLimits

_SCORER_WIDTH, _SCORER_DROPOUT = 256, 0.1
_VECTOR_SCALE = 0.3
_PAIR_WEIGHT, _RARITY = 10.0, 2.0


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
            spans_2S = candidates_in([window])
            scores_S = self.scored(states_TD, _beside(states_TD, spans_2S))
            targets_S = _beside(states_TD, gold_S > 0).float()
            loss = F.binary_cross_entropy_with_logits(scores_S, targets_S, reduction="sum")
            # Here the host waits for the device.
            [kept] = kept_among(spans_2S, scores_S.detach().cpu().numpy(), [window], limits, singletons)
            kept = np.union1d(kept, gold_S.nonzero()[0])
            kept = kept[np.lexsort((-spans_2S[1, kept], spans_2S[0, kept]))]
            moved = _beside(states_TD, np.stack([*spans_2S[:, kept], kept, np.full(len(kept), window.genre)]))
            vectors_KV = self.represent(states_TD, moved[:2], scores_S.detach().index_select(0, moved[2]), moved[3])
            if not len(kept):
                return loss + vectors_KV.sum()  # DDP needs every weight used.
            spans_K2 = window.words[spans_2S[:, kept].T]
            features = window.wording.pair_features(spans_K2, np.arange(len(kept)), len(kept), self.shape.speakers)
            return loss + linking_loss(vectors_KV, features, np.where(gold_S[kept], gold_S[kept], -1 - kept))

    def linker(self, limits: SearchLimits, singletons: bool) -> LightLinker:
        return LightLinker(self, limits, singletons)

    def mention_scores(self, states_TD: Tensor | Logits, spans_2S: Spans) -> Logits:
        return _on_arrays(self.scored, states_TD, spans_2S)

    def mention_vectors(
        self, states_TD: Tensor | Logits, spans_2K: Spans, scores_K: Logits, genres_K: NDArray[np.int64]
    ) -> Logits:
        return _on_arrays(self.represent, states_TD, spans_2K, scores_K, genres_K)

    def scored(self, states_TD: Tensor, spans_2S: Tensor) -> Tensor:
        """[S]"""
        return self.mentions(states_TD, spans_2S[0], spans_2S[1])[:, 0]

    def represent(self, states_TD: Tensor, spans_2K: Tensor, scores_K: Tensor, genres_K: Tensor) -> Tensor:
        """[K, V], from each one's first and last states, and from a weighted mean that can find its head word."""
        firsts_K, lasts_K = spans_2K[0], spans_2K[1]
        weights_T1 = self.salience(states_TD).sigmoid() + 1e-3
        means_KD = span_sums(weights_T1 * states_TD, firsts_K, lasts_K) / span_sums(weights_T1, firsts_K, lasts_K)
        ends = [states_TD.index_select(0, positions_K) for positions_K in (firsts_K, lasts_K)]
        hidden = self.hidden(torch.cat([*ends, means_KD], 1))
        if self.genres is not None:
            hidden = hidden + self.genres(genres_K)
        vectors_KV = _VECTOR_SCALE * self.vectors(self.dropout(self.norm(F.gelu(hidden))))
        # A doubtful mention is the less ready to join an entity.
        doubts_K1 = F.softplus(-scores_K)[:, None]
        return vectors_KV + F.pad(doubts_K1, (memory.NEW.start, memory.VECTOR - memory.NEW.stop))


def _beside(states_TD: Tensor, values: NDArray[Any]) -> Tensor:
    return to_device(torch.from_numpy(values), states_TD.device)


def _on_arrays(step: Callable[..., Tensor], states_TD: Tensor | Logits, *arrays: NDArray[Any]) -> Logits:
    """In fp32, on the states' device."""
    states = torch.as_tensor(states_TD).float()
    with torch.autocast(states.device.type, enabled=False):
        return finite(step(states, *(_beside(states, values) for values in arrays)))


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

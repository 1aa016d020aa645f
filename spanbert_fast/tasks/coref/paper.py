"""The paper's head: span ranking with coarse-to-fine, higher-order inference (Lee et al. 2018; Joshi et al. 2019).

T counts tokens, K kept spans, J those and the window's before, and C a span's antecedents. W is the most tokens in a
span. D is the hidden size, G the size of a span's representation and H that of a scorer's hidden layer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from spanbert_fast.documents.words import GENRES
from spanbert_fast.inference.torch_runtime import finite
from spanbert_fast.model.batch import to_device
from spanbert_fast.tasks.coref.decoding import Linked, most_spans
from spanbert_fast.tasks.coref.encoding import Window
from spanbert_fast.tasks.coref.pair_scores import pair_scores
from spanbert_fast.tasks.coref.shape import HeadShape, SearchLimits

FEATURE_WIDTH = 20
_DISTANCE_BUCKETS = [0, 1, 2, 3, 4] + [5] * 3 + [6] * 8 + [7] * 16 + [8] * 32 + [9]
_DISTANCES, _SEGMENT_DISTANCES = 10, 3


class Spans(NamedTuple):
    starts: NDArray[np.int64]
    widths: NDArray[np.int64]
    """Less one."""


@dataclass(frozen=True)
class Kept:
    """What later spans need to know of these."""

    forms: list[Tensor]
    """[K, G], at first and after each refinement."""
    scores: Tensor
    segments: Tensor
    speakers: Tensor


class Links(NamedTuple):
    antecedents: Tensor
    """[K, C], counted through the earlier window's spans and then this one's."""
    scores: Tensor
    """[K, 1 + C]. The first is for having none. It is -inf where a span has too few before it."""
    kept: Kept


class Scorer(nn.Module):
    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.hidden, self.dropout, self.out = nn.Linear(inputs, width), nn.Dropout(dropout), nn.Linear(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.dropout(self.hidden(x).relu())).squeeze(-1).to(self.out.weight.dtype)


class PaperHead(nn.Module):
    def __init__(self, hidden_size: int, shape: HeadShape, dropout: float) -> None:
        super().__init__()
        self.shape, self.dropout, span_width = shape, nn.Dropout(dropout), 3 * hidden_size + FEATURE_WIDTH
        self.attention = nn.Linear(hidden_size, 1)
        self.widths = nn.Embedding(shape.max_span, FEATURE_WIDTH)
        self.mention = Scorer(span_width, shape.width, dropout)
        self.prior_widths = nn.Embedding(shape.max_span, FEATURE_WIDTH)
        self.width_prior = Scorer(FEATURE_WIDTH, shape.width, dropout)
        self.coarse = nn.Linear(span_width, span_width)
        self.prior_distances = nn.Embedding(_DISTANCES, FEATURE_WIDTH)
        self.distance_prior = nn.Linear(FEATURE_WIDTH, 1)
        sizes = {
            "speaker": 2 if shape.speakers else 0,
            "genre": len(GENRES) if shape.genres else 0,
            "distance": _DISTANCES,
            "segment": _SEGMENT_DISTANCES,
        }
        self.features = nn.ModuleDict({name: nn.Embedding(n, FEATURE_WIDTH) for name, n in sizes.items() if n})
        self.pair = Scorer(3 * span_width + len(self.features) * FEATURE_WIDTH, shape.width, dropout)
        self.gate = nn.Linear(2 * span_width, span_width) if shape.refinements else None

    def loss(self, states_TD: Tensor, window: Window, limits: SearchLimits, singletons: bool) -> Tensor:
        """With `singletons`, a binary loss on the kept spans and the gold ones makes a score above 0 mean a mention."""
        spans = scored = self.select(states_TD, window, limits)
        if singletons:
            missed_TW = window.gold > 0
            missed_TW[spans] = False
            scored = Spans(*np.concatenate([spans, missed_TW.nonzero()], axis=1))
        forms, scores = self.represent(states_TD, scored)
        count, clusters = len(spans.starts), to_device(torch.from_numpy(window.gold[scored]), scores.device)
        links = self.link(forms[:count], scores[:count], spans, window, limits)
        cluster_K1 = clusters[:count, None]
        right_KC = (clusters[links.antecedents] == cluster_K1) & (cluster_K1 > 0) & links.scores[:, 1:].isfinite()
        right = torch.cat([~right_KC.any(1, keepdim=True), right_KC], 1)
        loss = (links.scores.logsumexp(1) - links.scores.where(right, -torch.inf).logsumexp(1)).sum()
        if singletons:
            loss = loss + F.binary_cross_entropy_with_logits(scores, (clusters > 0).to(scores.dtype), reduction="sum")
        return loss

    def linker(self, limits: SearchLimits, singletons: bool) -> "PaperLinker":
        return PaperLinker(self, limits)

    def select(self, states_TD: Tensor, window: Window, limits: SearchLimits) -> Spans:
        """The best spans that do not cross, in the text's order. Here the host waits for the device."""
        from spanbert_fast.runtime.native import native  # The light head predicts without it.

        starts, widths = window.candidates.nonzero()
        if not len(starts):  # Every word is wider than a mention may be.
            return Spans(*np.zeros((2, 1), np.int64))
        scores = self.candidate_scores(states_TD, int(widths.max()) + 1).cpu().numpy()[starts, widths]
        kept = native.keep_uncrossed(starts, starts + widths, scores, most_spans(len(states_TD), limits))
        return Spans(starts[kept], widths[kept])

    @torch.no_grad()
    def candidate_scores(self, states_TD: Tensor, widest: int) -> Tensor:
        """[T, W]: every span's mention score, with no dropout, and with no span's representation built.

        The first layer is linear in a span's parts, so each token is projected once. A span's attention-weighted sum
        follows from that of the span that is one token shorter.
        """
        (tokens, size), layer, out = states_TD.shape, self.mention.hidden, self.mention.out
        to_first, to_last, to_width, to_mean = layer.weight.split([size, size, FEATURE_WIDTH, size], 1)
        first_TH, last_TH, inner_TH = (F.linear(states_TD, part) for part in (to_first, to_last, to_mean))
        width_WH, logit_T = F.linear(self.widths.weight, to_width, layer.bias), self._attention_logits(states_TD)
        inner_TH = inner_TH.to(logit_T.dtype)
        mean_TH, total_T = inner_TH.clone(), logit_T
        scores_TW = logit_T.new_zeros(tokens, widest)
        for extra in range(widest):
            if extra:
                total_T = torch.logaddexp(total_T[:-1], logit_T[extra:])
                mean_TH = mean_TH[:-1].lerp_(inner_TH[extra:], (logit_T[extra:] - total_T).exp()[:, None])
            hidden_TH = (mean_TH + first_TH[: tokens - extra]).add_(last_TH[extra:]).add_(width_WH[extra]).relu_()
            scores_TW[: tokens - extra, extra] = out(hidden_TH)[:, 0]
        return scores_TW + self.width_prior.out(self.width_prior.hidden(self.prior_widths.weight[:widest]).relu()).T

    def represent(self, states_TD: Tensor, spans: Spans) -> tuple[Tensor, Tensor]:
        """The spans' [K, G] representations, and their [K] mention scores."""
        start_K, width_K = to_device(torch.from_numpy(np.stack(spans)), states_TD.device)
        offset_KT = torch.arange(len(states_TD), device=states_TD.device) - start_K[:, None]
        inside_KT = (offset_KT >= 0) & (offset_KT <= width_K[:, None])
        mean_KD = self._attention_logits(states_TD).where(inside_KT, -torch.inf).softmax(1) @ states_TD
        first_KD, last_KD = states_TD.index_select(0, start_K), states_TD.index_select(0, start_K + width_K)
        forms_KG = torch.cat([first_KD, last_KD, self.widths(width_K).to(first_KD.dtype), mean_KD], 1)
        return forms_KG, self.mention(forms_KG) + self.width_prior(self.prior_widths.weight).index_select(0, width_K)

    def link(
        self, forms_KG: Tensor, scores_K: Tensor, spans: Spans, window: Window, limits: SearchLimits,
        earlier: Kept | None = None,
    ) -> Links:  # fmt: skip
        assert limits.antecedents
        device = forms_KG.device
        traits = torch.from_numpy(np.stack([window.segments[spans.starts], window.speakers[spans.starts]]))
        segment_K, speaker_K = to_device(traits, device)
        kept = Kept([forms_KG], scores_K, segment_K, speaker_K)
        earlier = earlier or Kept(
            [forms_KG[:0]] * (1 + (self.shape.refinements or 0)), scores_K[:0], *to_device(traits[:, :0], device)
        )
        number_J = torch.arange(len(earlier.scores) + len(scores_K), device=device)
        number_K1 = number_J[len(earlier.scores) :, None]
        buckets = to_device(torch.tensor(_DISTANCE_BUCKETS), device)

        def bucket(distance: Tensor) -> Tensor:
            return buckets[distance.clamp(0, len(buckets) - 1)]

        forms_JG = torch.cat([earlier.forms[0], forms_KG])
        prior = self.distance_prior(self.prior_distances.weight)[:, 0].to(scores_K.dtype)
        coarse_KJ = self.dropout(self.coarse(forms_KG)) @ self.dropout(forms_JG).T + scores_K[:, None]
        coarse_KJ = (coarse_KJ + torch.cat([earlier.scores, scores_K])).where(number_J < number_K1, -torch.inf)
        ranked_KJ = coarse_KJ.detach() + prior.detach()[bucket(number_K1 - number_J)]
        antecedent_KC = ranked_KJ.topk(min(limits.antecedents, len(number_J))).indices
        distance_KC = bucket(number_K1 - antecedent_KC)
        coarse_KC = coarse_KJ.gather(1, antecedent_KC) + F.embedding(distance_KC, prior[:, None])[..., 0]

        same_KC = torch.cat([earlier.speakers, speaker_K])[antecedent_KC] == speaker_K[:, None]
        apart_KC = segment_K[:, None] - torch.cat([earlier.segments, segment_K])[antecedent_KC]
        kind_KC = (same_KC * _DISTANCES + distance_KC) * _SEGMENT_DISTANCES + apart_KC.clamp(0, _SEGMENT_DISTANCES - 1)
        kinds = self._feature_table(window.genre)
        scores = F.pad(coarse_KC + self._fine_scores(forms_JG, antecedent_KC, kinds, kind_KC), (1, 0))
        for before_JG in earlier.forms[1:]:
            assert self.gate is not None
            weight_KJ = scores.new_zeros(coarse_KJ.shape).scatter_add(
                1, torch.cat([number_K1, antecedent_KC], 1), scores.softmax(1)
            )
            attended_KG = weight_KJ @ forms_JG
            forms_KG = forms_KG.lerp(attended_KG, self.gate(torch.cat([forms_KG, attended_KG], 1)).sigmoid())
            kept.forms.append(forms_KG)
            forms_JG = torch.cat([before_JG, forms_KG])
            scores = F.pad(coarse_KC + self._fine_scores(forms_JG, antecedent_KC, kinds, kind_KC), (1, 0))
        return Links(antecedent_KC, scores, kept)

    def _attention_logits(self, states_TD: Tensor) -> Tensor:
        return self.attention(states_TD)[:, 0].to(self.attention.weight.dtype)

    def _feature_table(self, genre: int) -> Tensor:
        """A row for each combination of same speaker, distance and segment distance."""
        positions = {"speaker": np.s_[:, None, None], "genre": genre, "distance": np.s_[:, None], "segment": np.s_[:]}
        shape = (2, _DISTANCES, _SEGMENT_DISTANCES, FEATURE_WIDTH)
        parts = [self.get_parameter(f"features.{name}.weight")[positions[name]].expand(shape) for name in self.features]  # type: ignore[index]
        return torch.cat(parts, -1).flatten(0, 2)

    def _fine_scores(self, forms_JG: Tensor, antecedent_KC: Tensor, kinds: Tensor, kind_KC: Tensor) -> Tensor:
        """The first layer is linear too. Only the product of the two spans is left to project for each pair."""
        (known, size), count, layer, out = forms_JG.shape, len(antecedent_KC), self.pair.hidden, self.pair.out
        to_span, to_other, to_product, to_kind = layer.weight.split([size, size, size, kinds.shape[1]], 1)
        span_KH, other_JH = F.linear(forms_JG[known - count :], to_span, layer.bias), F.linear(forms_JG, to_other)
        table = torch.cat([span_KH, other_JH, F.linear(kinds, to_kind)])
        span_KC = torch.arange(count, device=table.device)[:, None].expand_as(antecedent_KC)
        pairs = torch.stack([span_KC + known - count, antecedent_KC], 2).flatten(0, 1)
        terms = torch.stack([span_KC, antecedent_KC + count, kind_KC + count + known], 2).flatten(0, 1)
        scores = pair_scores(forms_JG, pairs, table, terms, to_product, out.weight[0], self.dropout.p * self.training)
        return scores.view_as(antecedent_KC) + out.bias


class PaperLinker:
    """A span may link to one in its own window, or in the one before."""

    def __init__(self, head: PaperHead, limits: SearchLimits) -> None:
        self._head, self._limits, self._seen = head, limits, 0
        self._earlier: Kept | None = None
        self._entities: list[int] = []

    def __call__(self, states_TD: Tensor, windows: Sequence[Window]) -> list[Linked]:
        return list(map(self._linked, states_TD.split([len(window.words) for window in windows]), windows))

    def _linked(self, states_TD: Tensor, window: Window) -> Linked:
        if window.is_first:
            self._earlier, self._entities, self._seen = None, [], 0
        spans = self._head.select(states_TD, window, self._limits)
        links = self._head.link(*self._head.represent(states_TD, spans), spans, window, self._limits, self._earlier)
        best = links.scores.argmax(1, keepdim=True)
        antecedents = links.antecedents.gather(1, (best - 1).clamp(min=0)).where(best > 0, -1)
        entities = list(self._entities)
        for number, antecedent in enumerate(antecedents.flatten().tolist(), start=self._seen):
            entities.append(number if antecedent < 0 else entities[antecedent])
        self._earlier, self._entities = links.kept, entities[len(self._entities) :]
        self._seen += len(self._entities)
        words_K2 = window.words[np.stack([spans.starts, spans.starts + spans.widths], 1)]
        return Linked(words_K2, self._entities, (finite(links.kept.scores) > 0).tolist())

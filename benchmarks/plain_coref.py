"""The coreference head as its specification reads, with no shortcut. It shares only the weights and the pruner.

N counts candidates, K kept spans and C a span's antecedents.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spanbert_fast.runtime.native import native
from spanbert_fast.tasks.coref.encoding import Window
from spanbert_fast.tasks.coref.shape import SearchLimits


class Plain(NamedTuple):
    candidate_scores: Tensor
    kept: Tensor
    antecedents: Tensor
    scores: Tensor
    loss: Tensor


def _bucket(distance: Tensor) -> Tensor:
    return torch.bucketize(distance, torch.tensor([1, 2, 3, 4, 5, 8, 16, 32, 64], device=distance.device), right=True)


def plain_head(head: Any, states: Tensor, window: Window, limits: SearchLimits, singletons: bool) -> Plain:
    def tensor(values: Any) -> Tensor:
        return torch.as_tensor(values, device=states.device)

    starts, widths = window.candidates.nonzero()
    start_N, width_N, token_T = tensor(starts), tensor(widths), tensor(range(len(states)))
    inside_NT = (token_T >= start_N[:, None]) & (token_T <= (start_N + width_N)[:, None])
    attended = head.attention(states).T.where(inside_NT, -torch.inf).softmax(1) @ states
    every = torch.cat([states[start_N], states[start_N + width_N], head.widths(width_N).to(states), attended], 1)
    m_N = head.mention(every) + head.width_prior(head.prior_widths.weight)[width_N]
    most = min(limits.max_spans, max(8, int(limits.spans_per_piece * len(states))))
    kept = tensor(native.keep_uncrossed(starts, starts + widths, m_N.detach().float().cpu().numpy(), most))
    g, m, i = every[kept], m_N[kept], tensor(range(len(kept)))

    distance = i[:, None] - i
    coarse = m[:, None] + m + head.dropout(head.coarse(g)) @ head.dropout(g).T
    coarse = coarse + head.distance_prior(head.prior_distances.weight)[_bucket(distance), 0]
    coarse_KC, j = coarse.where(distance > 0, -torch.inf).topk(min(limits.antecedents or 0, len(kept)))

    speaker, segment = tensor(window.speakers)[start_N[kept]], tensor(window.segments)[start_N[kept]]
    values = {
        "speaker": (speaker[:, None] == speaker[j]).long(),
        "genre": torch.full_like(j, window.genre),
        "distance": _bucket(i[:, None] - j),
        "segment": (segment[:, None] - segment[j]).clamp(0, 2),
    }
    features = [table(values[name]).to(g) for name, table in head.features.items()]
    for rounds_left in range(head.shape.refinements, -1, -1):
        mention, antecedent = g[:, None].expand(-1, j.shape[1], -1), g[j]
        pairs = torch.cat([mention, antecedent, mention * antecedent, *features], 2)
        scores = F.pad(coarse_KC + head.pair(pairs), (1, 0))
        if rounds_left:
            a = (scores.softmax(1)[:, None] @ torch.cat([g[:, None], antecedent], 1))[:, 0]
            f = head.gate(torch.cat([g, a], 1)).sigmoid()
            g = f * a + (1 - f) * g

    cluster_N = tensor(window.gold[starts, widths])
    cluster = cluster_N[kept]
    is_gold = (cluster[j] == cluster[:, None]) & (cluster[:, None] > 0) & (j < i[:, None])
    is_gold = torch.cat([~is_gold.any(1, keepdim=True), is_gold], 1)
    loss = -scores.log_softmax(1).where(is_gold, -torch.inf).logsumexp(1).sum()
    if singletons:
        judged = (cluster_N > 0).index_fill(0, kept, True)
        loss = (
            loss + (F.binary_cross_entropy_with_logits(m_N, (cluster_N > 0).to(m_N), reduction="none") * judged).sum()
        )
    return Plain(m_N, kept, j, scores, loss)

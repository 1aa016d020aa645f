"""Scoring spans from their boundaries. T counts tokens, S spans, D the hidden size, and L labels."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spanbert_fast.model.task_heads import pointing_logits
from spanbert_fast.ops.cross_entropy import NO_LABEL

_WIDTHS = 32  # Wider spans share the last entry.
_RANK = 32
_RARITY = 4.0  # Few spans have a label. A head that had to learn that would make the encoder say it.


class SpanScorer(nn.Module):
    """A span's logit is a sum: of what its first token says, its last, each one in it, its width, and how its ends fit.

    The layers run once for each token, so a span costs only a few additions.
    """

    def __init__(self, hidden_size: int, width: int, labels: int, dropout: float) -> None:
        super().__init__()
        self.hidden = nn.Linear(hidden_size, width)
        self.tokens = nn.Linear(hidden_size + width, 3 * labels + 2 * _RANK)
        self.widths = nn.Embedding(_WIDTHS, labels)
        self.dropout = dropout

    def forward(self, states_TD: Tensor, firsts_S: Tensor, lasts_S: Tensor) -> Tensor:
        """[S, L]: the log odds of each label, against having none."""
        states_TD, labels = F.dropout(states_TD, self.dropout, self.training), self.widths.embedding_dim
        said = pointing_logits(self.tokens, torch.cat([states_TD, F.gelu(self.hidden(states_TD))], 1))
        at_first, at_last, inside_TL = said.split([labels + _RANK, labels + _RANK, labels], 1)
        first_SL, queries = at_first.index_select(0, firsts_S).split([labels, _RANK], 1)
        last_SL, keys = at_last.index_select(0, lasts_S).split([labels, _RANK], 1)
        fit_S1 = (queries * keys).sum(1, keepdim=True) / _RANK**0.5 - _RARITY
        width_SL = self.widths.weight.index_select(0, (lasts_S - firsts_S).clamp(max=_WIDTHS - 1))
        return first_SL + last_SL + span_sums(inside_TL, firsts_S, lasts_S) + width_SL + fit_S1


def span_sums(values_TL: Tensor, firsts_S: Tensor, lasts_S: Tensor) -> Tensor:
    """In fp32. The running sums are in fp64, or a span's result would depend on how much of the batch is before it."""
    sums = F.pad(values_TL.cumsum(0, dtype=torch.float64), (0, 0, 1, 0))
    return (sums.index_select(0, lasts_S + 1) - sums.index_select(0, firsts_S)).float()


def outputs_for(labels: Sequence[str]) -> list[tuple[str, object]]:
    """What each output of a `SpanScorer`'s `tokens` is for."""
    parts: dict[str, Sequence[object]] = {
        "first": labels, "query": range(_RANK), "last": labels, "key": range(_RANK), "inside": labels
    }  # fmt: skip
    return [(part, item) for part, items in parts.items() for item in items]


def span_loss(logits_SL: Tensor, targets_S: Tensor, allowed_KL: Tensor | None) -> Tensor:
    """[1]. A target is a row of `allowed_KL`, which has the labels that the span may have; or, without it, a label."""
    if allowed_KL is None:
        return F.cross_entropy(logits_SL, targets_S, ignore_index=NO_LABEL, reduction="sum")[None]
    is_wrong_SL = ~allowed_KL[targets_S] & (targets_S != NO_LABEL)[:, None]
    return (logits_SL.logsumexp(1) - logits_SL.masked_fill(is_wrong_SL, -torch.inf).logsumexp(1)).sum()[None]

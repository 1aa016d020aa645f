"""The heads' work between their matrix products. R counts reads, S spans, M targets and D the width."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class Spans:
    """All int32. Filler spans hold no target, and filler targets must get no gradient."""

    left_reads: Tensor
    """[S]: the read just before each span."""
    right_reads: Tensor
    """[S]: the read just after it."""
    offsets: Tensor
    """[S + 1]: span s holds targets offsets[s] to offsets[s + 1]."""
    target_spans: Tensor
    """[M]: each target's span."""
    target_positions: Tensor
    """[M]: its place in that span, from 0."""


def gather_boundaries(states_RD: Tensor, spans: Spans) -> Tensor:
    """Return [S, 2 D]: each span's left and right boundary states, side by side."""
    return torch.cat([states_RD.index_select(0, side) for side in (spans.left_reads, spans.right_reads)], dim=1)


def gelu_norm(x_MD: Tensor, bias_D: Tensor, norm: nn.LayerNorm) -> Tensor:
    """LayerNorm(GeLU(x + bias))."""
    return norm(F.gelu(x_MD + bias_D)).to(x_MD.dtype)


def span_gelu_norm(span_SD: Tensor, table_PD: Tensor, spans: Spans, bias_D: Tensor, norm: nn.LayerNorm) -> Tensor:
    """`gelu_norm` of each target's span row plus its position's row. Late positions share the last row."""
    position_M = spans.target_positions.clamp(max=table_PD.shape[0] - 1)
    x_MD = span_SD.index_select(0, spans.target_spans) + table_PD.index_select(0, position_M)
    return gelu_norm(x_MD, bias_D, norm)

"""The two pre-training heads, up to the vocabulary projection that they share with the embedding.

R counts queries, S spans and M targets; D is the hidden size.
"""

import torch
from torch import Tensor, nn

from spanbert_fast.model.configs import family_of
from spanbert_fast.model.encoder import fix_at_zero, layer_norm
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.backend import Backends
from spanbert_fast.ops.linear import linear
from spanbert_fast.ops.sbo_head import Spans, gather_boundaries, gelu_norm, span_gelu_norm

SPAN_POSITIONS = 32
SPAN_POSITION_SIZE = 200


class MlmHead(nn.Module):
    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        self.dense = nn.Linear(spec.hidden_size, spec.embedding_size)
        self.norm = layer_norm(spec, spec.embedding_size)
        self.bias = nn.Parameter(torch.zeros(spec.vocab_size))
        if family_of(spec).has_modern_heads:
            fix_at_zero(self.dense, "bias")
            fix_at_zero(self.norm, "bias")

    def forward(self, states_MD: Tensor, backends: Backends) -> Tensor:
        hidden_MD = linear(states_MD, self.dense.weight, None, backends.linear)
        return gelu_norm(hidden_MD, self.dense.bias, self.norm, backends.sbo_head)


class SboHead(nn.Module):
    """Predicts each masked token from the two tokens around its span and its place in it (section 3.2)."""

    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        hidden_size = spec.hidden_size
        self.positions = nn.Embedding(SPAN_POSITIONS, SPAN_POSITION_SIZE)
        self.first = nn.Linear(2 * hidden_size + SPAN_POSITION_SIZE, hidden_size)
        self.first_norm = layer_norm(spec)
        self.second = nn.Linear(hidden_size, spec.embedding_size)
        self.second_norm = layer_norm(spec, spec.embedding_size)
        self.bias = nn.Parameter(torch.zeros(spec.vocab_size))

    def forward(self, states_RD: Tensor, spans: Spans, backends: Backends) -> Tensor:
        # The first layer is linear in [left; right; position], so it runs once for each span and once
        # for each entry of the position table, not once for each target.
        boundary_weight, position_weight = self.first.weight.split([2 * states_RD.shape[1], SPAN_POSITION_SIZE], 1)
        span_SD = linear(gather_boundaries(states_RD, spans, backends.sbo_head), boundary_weight, None, backends.linear)
        table_PD = linear(self.positions.weight.to(states_RD.dtype), position_weight, None, backends.linear)
        hidden_MD = span_gelu_norm(span_SD, table_PD, spans, self.first.bias, self.first_norm, backends.sbo_head)
        hidden_MD = linear(hidden_MD, self.second.weight, None, backends.linear)
        return gelu_norm(hidden_MD, self.second.bias, self.second_norm, backends.sbo_head)

"""ModernBERT's pre-norm encoder over packed tokens. T counts tokens, and D is the hidden size."""

from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from spanbert_fast.model.batch import Queries, Tokens
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.backend import Backends
from spanbert_fast.ops.precision import compute_dtype


def _norm(spec: EncoderSpec) -> nn.LayerNorm:
    return nn.LayerNorm(spec.hidden_size, spec.norm_eps, bias=False)


class Embeddings(nn.Module):
    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        self.pieces = nn.Embedding(spec.vocab_size, spec.hidden_size)
        self.norm = _norm(spec)


class Layer(nn.Module):
    def __init__(self, spec: EncoderSpec, number: int) -> None:
        super().__init__()
        size = spec.hidden_size
        self.attention_norm = _norm(spec) if number else nn.Identity()
        self.qkv = nn.Linear(size, 3 * size, bias=False)
        self.attention_out = nn.Linear(size, size, bias=False)
        self.output_norm = _norm(spec)
        self.expand = nn.Linear(size, 2 * spec.intermediate_size, bias=False)
        self.contract = nn.Linear(spec.intermediate_size, size, bias=False)
        self.head_shape = (spec.heads, size // spec.heads)
        self.window, self.base = spec.windows[number] if spec.windows else None, spec.rotary_bases[number]

    def forward(self, x_TD: Tensor, tokens: Tokens, dropout: float, attention_dropout: float) -> Tensor:
        sequences, size = tokens.sequences, self.head_shape[1]
        projected = self.qkv(self.attention_norm(x_TD)).unflatten(1, (3, *self.head_shape))
        frequencies = 1 / self.base ** (torch.arange(0, size, 2, device=x_TD.device).float() / size)
        angles = tokens.positions[:, None, None, None] * frequencies
        cos, sin, (first, second) = angles.cos(), angles.sin(), projected[:, :2].chunk(2, -1)
        turned = torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(projected.dtype)
        query, key, value = sequences.pad(torch.cat([turned, projected[:, 2:]], 1)).permute(2, 0, 3, 1, 4)
        mask = sequences.visible[:, None, None, :]
        if self.window is not None:
            place = torch.arange(sequences.longest, device=x_TD.device)
            mask = mask & ((place[:, None] - place).abs() <= self.window) | (place[:, None] == place)
        context = F.scaled_dot_product_attention(query, key, value, mask, dropout_p=attention_dropout)
        context = sequences.unpad(context.transpose(1, 2)).flatten(1)
        x_TD = x_TD + F.dropout(self.attention_out(context), attention_dropout)
        inner, gate = self.expand(self.output_norm(x_TD)).chunk(2, 1)
        return x_TD + self.contract(F.dropout(F.gelu(inner) * gate, dropout))


class ModernBertEncoder(nn.Module):
    OPS: ClassVar[tuple[str, ...]] = ("linear",)

    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        self.embeddings = Embeddings(spec)
        self.layers: Sequence[Layer] = nn.ModuleList(Layer(spec, number) for number in range(spec.layers))  # type: ignore[assignment]
        self.final_norm = _norm(spec)
        self.dropout, self.attention_dropout = spec.dropout, spec.attention_dropout
        self.recomputes = False

    @property
    def token_embedding(self) -> nn.Embedding:
        return self.embeddings.pieces

    def forward(self, tokens: Tokens, queries: Queries | None, backends: Backends) -> Tensor:
        dropouts = (self.dropout, self.attention_dropout) if self.training else (0.0, 0.0)
        x_TD = F.dropout(self.embeddings.norm(self.embeddings.pieces(tokens.ids)), dropouts[0])
        for layer in self.layers:
            arguments = (x_TD, tokens, *dropouts)
            x_TD = checkpoint(layer, *arguments, use_reentrant=False) if self.recomputes else layer(*arguments)
        x_TD = x_TD if queries is None else x_TD.index_select(0, queries.index)
        return self.final_norm(x_TD).to(compute_dtype(self.final_norm.weight))

    def multiplied_weights(self) -> list[Tensor]:
        return [module.weight for module in self.modules() if isinstance(module, nn.Linear)]

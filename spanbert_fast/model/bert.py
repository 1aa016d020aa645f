"""The post-norm encoder of BERT and its relatives, over packed tokens. T counts tokens, and D is the hidden size."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from spanbert_fast.model.batch import Queries, Tokens
from spanbert_fast.model.encoder import fix_at_zero, layer_norm
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.attention import attention
from spanbert_fast.ops.backend import Backend, Backends, launchers
from spanbert_fast.ops.dropout import Dropout, dropouts_for
from spanbert_fast.ops.gelu import gelu_linear
from spanbert_fast.ops.linear import linear, linear_and_residual
from spanbert_fast.ops.norm import embedding_norm, residual_norm
from spanbert_fast.ops.precision import compute_dtype
from spanbert_fast.ops.sequences import Sequences
from spanbert_fast.ops.sums import sum_later


class Embeddings(nn.Module):
    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        size, self.position_offset = spec.embedding_size, spec.position_offset
        self.pieces = nn.Embedding(spec.vocab_size, size)  # The tokens'. Checkpoints store this name.
        self.positions = nn.Embedding(spec.position_offset + spec.max_length, size)
        self.types = nn.Embedding(max(1, spec.token_types), size)
        if not spec.token_types:
            fix_at_zero(self.types, "weight")
        self.norm = layer_norm(spec, size)
        self.projection = None if size == spec.hidden_size else nn.Linear(size, spec.hidden_size)

    def forward(self, tokens: Tokens, dropout: float | Dropout, backends: Backends) -> Tensor:
        tables = (self.pieces.weight, self.positions.weight, self.types.weight)
        positions = tokens.positions + self.position_offset if self.position_offset else tokens.positions
        ids = (tokens.ids, positions, tokens.types)
        dtype = compute_dtype(tables[0])
        x = embedding_norm(tables, ids, self.norm, dropout, dtype, backends.embedding_norm, self.pieces.sparse)
        return linear(x, self.projection.weight, self.projection.bias, backends.linear) if self.projection else x


class Prepared(NamedTuple):
    """A layer's part of what the encoder prepares for all layers at once, which spares a GPU many small launches."""

    attention_dropout: float | Dropout
    attention_out_dropout: float | Dropout
    output_dropout: float | Dropout
    attention_norm_sums: Tensor | None
    output_norm_sums: Tensor | None
    gelu_sums: Tensor | None


class Layer(nn.Module):
    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        hidden_size = spec.hidden_size
        self.qkv = nn.Linear(hidden_size, 3 * hidden_size)
        self.attention_out = nn.Linear(hidden_size, hidden_size)
        self.attention_norm = layer_norm(spec)
        self.expand = nn.Linear(hidden_size, spec.intermediate_size)
        self.contract = nn.Linear(spec.intermediate_size, hidden_size)
        self.output_norm = layer_norm(spec)
        self.head_shape = (spec.heads, hidden_size // spec.heads)

    def forward(
        self, x_TD: Tensor, sequences: Sequences, queries: Queries | None, backends: Backends, prepared: Prepared
    ) -> Tensor:
        """With `queries`, every token is a key, but only those attend and get a new state."""
        weight, bias, projected_queries = self.qkv.weight, self.qkv.bias, None
        if queries is None:
            projected, x_TD = linear_and_residual(x_TD, weight, bias, backends.linear)
        else:
            parts = [x_TD.shape[1], 2 * x_TD.shape[1]]
            (query_weight, kv_weight), (query_bias, kv_bias) = weight.split(parts), bias.split(parts)
            projected, x_TD = linear_and_residual(x_TD, kv_weight, kv_bias, backends.linear)
            x_TD = x_TD.index_select(0, queries.index)
            query_TD, x_TD = linear_and_residual(x_TD, query_weight, query_bias, backends.linear)
            projected_queries = (query_TD.unflatten(1, self.head_shape), queries.sequences)
        projected = projected.unflatten(1, (3 if queries is None else 2, *self.head_shape))
        context = attention(projected, sequences, prepared.attention_dropout, backends.attention, projected_queries)
        # The biases of these three products are added by the ops that follow them.
        update_TD = linear(context.flatten(1), self.attention_out.weight, None, backends.linear)
        x_TD = residual_norm(
            update_TD, self.attention_out.bias, x_TD, self.attention_norm, prepared.attention_out_dropout,
            backends.residual_norm, prepared.attention_norm_sums,
        )  # fmt: skip
        inner_TF, x_TD = linear_and_residual(x_TD, self.expand.weight, None, backends.linear)
        update_TD = gelu_linear(
            inner_TF, self.expand.bias, self.contract.weight, backends.bias_gelu, prepared.gelu_sums
        )
        return residual_norm(
            update_TD, self.contract.bias, x_TD, self.output_norm, prepared.output_dropout,
            backends.residual_norm, prepared.output_norm_sums,
        )  # fmt: skip


class BertEncoder(nn.Module):
    OPS: ClassVar[tuple[str, ...]] = ("linear", "embedding_norm", "attention", "residual_norm", "bias_gelu")

    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        self.embeddings = Embeddings(spec)
        self.layers: Sequence[Layer] = nn.ModuleList(Layer(spec) for _ in range(spec.layers))  # type: ignore[assignment]
        self.hidden_size, self.heads = spec.hidden_size, spec.heads
        self.dropout, self.attention_dropout = spec.dropout, spec.attention_dropout
        self.recomputes = False

    @property
    def token_embedding(self) -> nn.Embedding:
        return self.embeddings.pieces

    def forward(self, tokens: Tokens, queries: Queries | None, backends: Backends) -> Tensor:
        embedding_dropout, *dropouts = self._dropouts(tokens, queries, backends)
        x_TD = self.embeddings(tokens, embedding_dropout, backends)
        norm_vectors = [
            (product.bias, norm.weight, norm.bias)
            for layer in self.layers
            for product, norm in ((layer.attention_out, layer.attention_norm), (layer.contract, layer.output_norm))
        ]
        x_TD, norm_sums = _positions(x_TD, norm_vectors, "norm", backends.residual_norm)
        x_TD, gelu_sums = _positions(x_TD, [(layer.expand.bias,) for layer in self.layers], "gelu", backends.bias_gelu)
        prepared = map(
            Prepared, dropouts[::3], dropouts[1::3], dropouts[2::3], norm_sums[::2], norm_sums[1::2], gelu_sums
        )
        for layer, layer_prepared in zip(self.layers, prepared, strict=True):
            is_last = layer is self.layers[-1]  # Only the last layer can skip the tokens that no head reads.
            arguments = (x_TD, tokens.sequences, queries if is_last else None, backends, layer_prepared)
            x_TD = checkpoint(layer, *arguments, use_reentrant=False) if self.recomputes else layer(*arguments)
        return x_TD

    def multiplied_weights(self) -> list[Tensor]:
        return [
            weight
            for layer in self.layers
            for weight in (
                *layer.qkv.parameters(),
                layer.attention_out.weight,
                layer.expand.weight,
                layer.contract.weight,
            )
        ]

    def _dropouts(self, tokens: Tokens, queries: Queries | None, backends: Backends) -> list[float | Dropout]:
        """The embeddings', then three for each layer: a kernel's mask, or a probability for PyTorch."""
        hidden, in_attention = (self.dropout, self.attention_dropout) if self.training else (0.0, 0.0)
        keys = tokens.sequences.tokens
        matrices = [(backends.embedding_norm, hidden, keys, self.token_embedding.embedding_dim)]
        last_count = keys if queries is None else queries.sequences.tokens
        for query_count in [keys] * (len(self.layers) - 1) + [last_count]:
            matrices += [(backends.attention, in_attention, self.heads * query_count, self.heads * keys)]
            matrices += [(backends.residual_norm, hidden, query_count, self.hidden_size)] * 2
        return dropouts_for(matrices, tokens.ids.device)


def _positions(
    x_TD: Tensor, groups: Sequence[Sequence[Tensor]], module: str, backend: Backend
) -> tuple[Tensor, Sequence[Tensor | None]]:
    """`sum_later`, if kernels will compute the gradients of all these vectors."""
    all_learn = torch.is_grad_enabled() and all(vector.requires_grad for group in groups for vector in group)
    if backend == "torch" or not groups or not all_learn:
        return x_TD, [None] * len(groups)
    return sum_later(x_TD, groups, launchers(module, backend).summing_programs(len(groups[0][0]), x_TD.device))

"""BERT's post-norm encoder over packed tokens. T counts tokens, and D is the width."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import BertConfig

from spanbert_fast.model.batch import Reads, Tokens
from spanbert_fast.ops.attention import attention
from spanbert_fast.ops.backend import Backend, Backends, launchers
from spanbert_fast.ops.dropout import Dropout, draw_dropouts
from spanbert_fast.ops.gelu import gelu_linear
from spanbert_fast.ops.linear import linear, linear_and_residual
from spanbert_fast.ops.norm import embedding_norm, residual_norm
from spanbert_fast.ops.precision import compute_dtype
from spanbert_fast.ops.rows import Rows
from spanbert_fast.ops.sums import sum_later


def layer_norm(config: BertConfig) -> nn.LayerNorm:
    return nn.LayerNorm(config.hidden_size, config.layer_norm_eps)


class Embeddings(nn.Module):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.pieces = nn.Embedding(config.vocab_size, config.hidden_size)
        self.positions = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.types = nn.Embedding(config.type_vocab_size, config.hidden_size)
        self.norm = layer_norm(config)

    def forward(self, tokens: Tokens, dropout: float | Dropout, backend: Backend) -> Tensor:
        tables = (self.pieces.weight, self.positions.weight, self.types.weight)
        ids = (tokens.ids, tokens.positions, tokens.types)
        return embedding_norm(tables, ids, self.norm, dropout, compute_dtype(tables[0]), backend)


class Prepared(NamedTuple):
    """A layer's part of what the encoder prepares for all layers at once, which spares a GPU many small launches."""

    attention_dropout: float | Dropout
    attention_out_dropout: float | Dropout
    output_dropout: float | Dropout
    attention_norm_sums: Tensor | None
    output_norm_sums: Tensor | None
    gelu_sums: Tensor | None


class Layer(nn.Module):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.qkv = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.attention_norm = layer_norm(config)
        self.expand = nn.Linear(width, config.intermediate_size)
        self.contract = nn.Linear(config.intermediate_size, width)
        self.output_norm = layer_norm(config)
        self.head_shape = (config.num_attention_heads, width // config.num_attention_heads)

    def forward(self, x_TD: Tensor, rows: Rows, reads: Reads | None, backends: Backends, prepared: Prepared) -> Tensor:
        """With `reads`, every token is a key, but only the reads are queries and get a new state."""
        weight, bias, queries = self.qkv.weight, self.qkv.bias, None
        if reads is None:
            projected, x_TD = linear_and_residual(x_TD, weight, bias, backends.linear)
        else:
            parts = [x_TD.shape[1], 2 * x_TD.shape[1]]
            (query_weight, kv_weight), (query_bias, kv_bias) = weight.split(parts), bias.split(parts)
            projected, x_TD = linear_and_residual(x_TD, kv_weight, kv_bias, backends.linear)
            x_TD = x_TD.index_select(0, reads.index)
            query_TD, x_TD = linear_and_residual(x_TD, query_weight, query_bias, backends.linear)
            queries = (query_TD.unflatten(1, self.head_shape), reads.rows)
        projected = projected.unflatten(1, (3 if reads is None else 2, *self.head_shape))
        context = attention(projected, rows, prepared.attention_dropout, backends.attention, queries)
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


class Encoder(nn.Module):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.embeddings = Embeddings(config)
        self.layers: Sequence[Layer] = nn.ModuleList(Layer(config) for _ in range(config.num_hidden_layers))  # type: ignore[assignment]
        self.width, self.heads = config.hidden_size, config.num_attention_heads
        self.dropout, self.attention_dropout = config.hidden_dropout_prob, config.attention_probs_dropout_prob
        self.recomputes = False
        """Whether to keep only each layer's input, and run the layer again in the backward pass."""

    def forward(self, tokens: Tokens, reads: Reads | None, backends: Backends) -> Tensor:
        """The last layer's states: of the `reads` alone if given, and else of all tokens."""
        embedding_dropout, *dropouts = self._dropouts(tokens, reads, backends)
        x_TD = self.embeddings(tokens, embedding_dropout, backends.embedding_norm)
        norm_vectors = [
            (product.bias, norm.weight, norm.bias)
            for layer in self.layers
            for product, norm in ((layer.attention_out, layer.attention_norm), (layer.contract, layer.output_norm))
        ]
        x_TD, norm_sums = _places(x_TD, norm_vectors, "norm", backends.residual_norm)
        x_TD, gelu_sums = _places(x_TD, [(layer.expand.bias,) for layer in self.layers], "gelu", backends.bias_gelu)
        prepared = map(
            Prepared, dropouts[::3], dropouts[1::3], dropouts[2::3], norm_sums[::2], norm_sums[1::2], gelu_sums
        )
        for number, (layer, own) in enumerate(zip(self.layers, prepared, strict=True), start=1):
            arguments = (x_TD, tokens.rows, reads if number == len(self.layers) else None, backends, own)
            x_TD = checkpoint(layer, *arguments, use_reentrant=False) if self.recomputes else layer(*arguments)
        return x_TD

    def multiplied_weights(self) -> list[Tensor]:
        """Those that go into a matrix product. The kernels read the others in fp32."""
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

    def _dropouts(self, tokens: Tokens, reads: Reads | None, backends: Backends) -> list[float | Dropout]:
        """The embeddings', then three for each layer: a kernel's mask, or a probability for PyTorch."""
        hidden, in_attention = (self.dropout, self.attention_dropout) if self.training else (0.0, 0.0)
        keys = tokens.rows.tokens
        matrices = [(backends.embedding_norm, hidden, keys, self.width)]
        for queries in [keys] * (len(self.layers) - 1) + [keys if reads is None else reads.rows.tokens]:
            matrices += [(backends.attention, in_attention, self.heads * queries, self.heads * keys)]
            matrices += [(backends.residual_norm, hidden, queries, self.width)] * 2
        masks = iter(draw_dropouts([matrix[1:] for matrix in matrices if matrix[0] != "torch"], tokens.ids.device))
        return [probability if backend == "torch" else next(masks) for backend, probability, *_ in matrices]


def _places(
    x_TD: Tensor, groups: Sequence[Sequence[Tensor]], module: str, backend: Backend
) -> tuple[Tensor, Sequence[Tensor | None]]:
    """`sum_later`, if kernels will compute the gradients of all these vectors."""
    all_learn = torch.is_grad_enabled() and all(vector.requires_grad for group in groups for vector in group)
    if backend == "torch" or not groups or not all_learn:
        return x_TD, [None] * len(groups)
    return sum_later(x_TD, groups, launchers(module, backend).summing_programs(len(groups[0][0]), x_TD.device))


@torch.no_grad()
def initialise(model: nn.Module, std: float) -> None:
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Embedding):
            module.weight.normal_(0, std)
        if isinstance(module, nn.Linear):
            module.bias.zero_()

"""BERT's post-norm encoder over packed tokens. T counts tokens, and D is the width."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import BertConfig

from spanbert_fast.model.batch import Reads, Tokens
from spanbert_fast.ops.attention import attention
from spanbert_fast.ops.backend import Backends
from spanbert_fast.ops.precision import compute_dtype
from spanbert_fast.ops.rows import Rows


def layer_norm(config: BertConfig) -> nn.LayerNorm:
    return nn.LayerNorm(config.hidden_size, config.layer_norm_eps)


class Embeddings(nn.Module):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.pieces = nn.Embedding(config.vocab_size, config.hidden_size)
        self.positions = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.types = nn.Embedding(config.type_vocab_size, config.hidden_size)
        self.norm = layer_norm(config)
        self.dropout = config.hidden_dropout_prob

    def forward(self, tokens: Tokens) -> Tensor:
        types = self.types.weight[0] if tokens.types is None else self.types(tokens.types)
        x_TD = self.norm(self.pieces(tokens.ids) + self.positions(tokens.positions) + types)
        return F.dropout(x_TD, self.dropout, self.training).to(compute_dtype(self.pieces.weight))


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
        self.dropout = config.hidden_dropout_prob
        self.attention_dropout = config.attention_probs_dropout_prob

    def forward(self, x_TD: Tensor, rows: Rows, reads: Reads | None, backends: Backends) -> Tensor:
        """With `reads`, every token is a key, but only the reads are queries and get a new state."""
        dropout = self.attention_dropout if self.training else 0.0
        if reads is None:
            context = attention(self.qkv(x_TD).unflatten(1, (3, *self.head_shape)), rows, dropout, backends.attention)
        else:
            parts = [x_TD.shape[1], 2 * x_TD.shape[1]]
            (query_weight, kv_weight), (query_bias, kv_bias) = (
                self.qkv.weight.split(parts),
                self.qkv.bias.split(parts),
            )
            keys_values = F.linear(x_TD, kv_weight, kv_bias).unflatten(1, (2, *self.head_shape))
            x_TD = x_TD.index_select(0, reads.index)
            queries = F.linear(x_TD, query_weight, query_bias).unflatten(1, self.head_shape)
            context = attention(keys_values, rows, dropout, backends.attention, (queries, reads.rows))
        x_TD = self._add(x_TD, self.attention_out(context.flatten(1)), self.attention_norm)
        return self._add(x_TD, self.contract(F.gelu(self.expand(x_TD))), self.output_norm)

    def _add(self, residual_TD: Tensor, update_TD: Tensor, norm: nn.LayerNorm) -> Tensor:
        return norm(residual_TD + F.dropout(update_TD, self.dropout, self.training)).to(residual_TD.dtype)


class Encoder(nn.Module):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.embeddings = Embeddings(config)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.num_hidden_layers))

    def forward(self, tokens: Tokens, reads: Reads | None, backends: Backends) -> Tensor:
        """The last layer's states: of the `reads` alone if given, and else of all tokens."""
        x_TD = self.embeddings(tokens)
        for number, layer in enumerate(self.layers, start=1):
            x_TD = layer(x_TD, tokens.rows, reads if number == len(self.layers) else None, backends)
        return x_TD


@torch.no_grad()
def initialise(model: nn.Module, std: float) -> None:
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Embedding):
            module.weight.normal_(0, std)
        if isinstance(module, nn.Linear):
            module.bias.zero_()

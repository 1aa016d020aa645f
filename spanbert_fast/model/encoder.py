"""BERT's post-norm encoder over packed tokens. T counts tokens, and D is the width."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import BertConfig

from spanbert_fast.model.batch import Reads, Tokens
from spanbert_fast.ops.attention import attention
from spanbert_fast.ops.backend import Backend, Backends
from spanbert_fast.ops.gelu import gelu_linear
from spanbert_fast.ops.norm import embedding_norm, residual_norm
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

    def forward(self, tokens: Tokens, backend: Backend) -> Tensor:
        tables = (self.pieces.weight, self.positions.weight, self.types.weight)
        ids, dropout = (tokens.ids, tokens.positions, tokens.types), self.dropout if self.training else 0.0
        return embedding_norm(tables, ids, self.norm, dropout, compute_dtype(tables[0]), backend)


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
        # The biases of these three products are added by the ops that follow them.
        dropout, backend = self.dropout if self.training else 0.0, backends.residual_norm
        update_TD = F.linear(context.flatten(1), self.attention_out.weight)
        x_TD = residual_norm(update_TD, self.attention_out.bias, x_TD, self.attention_norm, dropout, backend)
        inner_TF = F.linear(x_TD, self.expand.weight)
        update_TD = gelu_linear(inner_TF, self.expand.bias, self.contract.weight, backends.bias_gelu)
        return residual_norm(update_TD, self.contract.bias, x_TD, self.output_norm, dropout, backend)


class Encoder(nn.Module):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.embeddings = Embeddings(config)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.num_hidden_layers))
        self.recomputes = False
        """Whether to keep only each layer's input, and run the layer again in the backward pass."""

    def forward(self, tokens: Tokens, reads: Reads | None, backends: Backends) -> Tensor:
        """The last layer's states: of the `reads` alone if given, and else of all tokens."""
        x_TD = self.embeddings(tokens, backends.embedding_norm)
        for number, layer in enumerate(self.layers, start=1):
            run = partial(checkpoint, layer, use_reentrant=False) if self.recomputes else layer
            x_TD = run(x_TD, tokens.rows, reads if number == len(self.layers) else None, backends)
        return x_TD


@torch.no_grad()
def initialise(model: nn.Module, std: float) -> None:
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Embedding):
            module.weight.normal_(0, std)
        if isinstance(module, nn.Linear):
            module.bias.zero_()

"""ModernBERT's pre-norm encoder over packed tokens. T counts tokens, and D is the hidden size.

The residual stream stays in fp32, since a trained model's reaches tens of thousands. Each block's update is added to
it by the op that computes the next norm.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from spanbert_fast.kernels.arguments import Angles
from spanbert_fast.model.batch import Queries, Tokens
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.attention import attention, local_attention
from spanbert_fast.ops.backend import Backend, Backends, launchers
from spanbert_fast.ops.dropout import Dropout, dropouts_for
from spanbert_fast.ops.gelu import gated_gelu_linear
from spanbert_fast.ops.linear import linear
from spanbert_fast.ops.norm import plain_norm, pre_norm
from spanbert_fast.ops.precision import compute_dtype
from spanbert_fast.ops.rotary import angles_at, rotary_linear
from spanbert_fast.ops.sequences import Sequences
from spanbert_fast.ops.sums import sum_later


def _norm(spec: EncoderSpec) -> nn.LayerNorm:
    return nn.LayerNorm(spec.hidden_size, spec.norm_eps, bias=False)


class Embeddings(nn.Module):
    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        self.pieces = nn.Embedding(spec.vocab_size, spec.hidden_size)
        self.norm = _norm(spec)

    def forward(self, ids_T: Tensor, dropout: float) -> Tensor:
        """The residual stream's start. With one table there is nothing for a kernel to fuse."""
        x_TD = self.pieces(ids_T)
        x_TD = plain_norm(x_TD.to(torch.promote_types(x_TD.dtype, torch.float32)), self.norm)
        return F.dropout(x_TD, dropout) if dropout else x_TD


class Prepared(NamedTuple):
    """A layer's part of what the encoder prepares for all layers at once, which spares a GPU many small launches."""

    angles: Angles
    attention_dropout: float | Dropout
    attention_out_dropout: float | Dropout
    gate_dropout: float | Dropout
    attention_norm_sums: Tensor | None
    output_norm_sums: Tensor | None


class Layer(nn.Module):
    def __init__(self, spec: EncoderSpec, number: int) -> None:
        super().__init__()
        hidden_size = spec.hidden_size
        self.attention_norm = _norm(spec) if number else None  # The embeddings end in a norm.
        self.qkv = nn.Linear(hidden_size, 3 * hidden_size, bias=False)
        self.attention_out = nn.Linear(hidden_size, hidden_size, bias=False)
        self.output_norm = _norm(spec)
        self.expand = nn.Linear(hidden_size, 2 * spec.intermediate_size, bias=False)
        self.contract = nn.Linear(spec.intermediate_size, hidden_size, bias=False)
        self.head_shape = (spec.heads, hidden_size // spec.heads)
        self.window = spec.windows[number] if spec.windows else None
        self.rotary_base = spec.rotary_bases[number]

    def attention_backend(self, backends: Backends) -> Backend:
        return backends.attention if self.window is None else backends.local_attention

    def forward(
        self, stream_TD: Tensor, x_TD: Tensor, sequences: Sequences, queries: Queries | None, backends: Backends,
        prepared: Prepared,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        """Takes and returns the stream and an update that is yet to be added. The first layer takes its input instead.

        With `queries`, every token is a key, but only those attend and get a new state.
        """
        if self.attention_norm is not None:
            stream_TD, x_TD = pre_norm(
                x_TD, stream_TD, self.attention_norm, 0.0, backends.pre_norm, prepared.attention_norm_sums
            )
        context = self._attend(x_TD, sequences, queries, backends, prepared)
        if queries is not None:
            stream_TD = stream_TD.index_select(0, queries.index)
        update_TD = linear(context.flatten(1), self.attention_out.weight, None, backends.linear)
        stream_TD, x_TD = pre_norm(
            update_TD, stream_TD, self.output_norm, prepared.attention_out_dropout, backends.pre_norm,
            prepared.output_norm_sums,
        )  # fmt: skip
        inner = linear(x_TD, self.expand.weight, None, backends.linear)
        return stream_TD, gated_gelu_linear(inner, self.contract.weight, prepared.gate_dropout, backends.gated_gelu)

    def _attend(
        self, x_TD: Tensor, sequences: Sequences, queries: Queries | None, backends: Backends, prepared: Prepared
    ) -> Tensor:
        heads, angles, projected_queries = self.head_shape[0], prepared.angles, None
        if queries is None:
            projected = rotary_linear(x_TD, self.qkv.weight, angles, 2 * heads, backends.rotary)
        else:
            query_weight, kv_weight = self.qkv.weight.split([x_TD.shape[1], 2 * x_TD.shape[1]])
            projected = rotary_linear(x_TD, kv_weight, angles, heads, backends.rotary)
            x_QD, *query_angles = (part.index_select(0, queries.index) for part in (x_TD, *angles))
            query_QD = rotary_linear(x_QD, query_weight, Angles(*query_angles), heads, backends.rotary)
            projected_queries = (query_QD.unflatten(1, self.head_shape), queries.sequences)
        projected = projected.unflatten(1, (3 if queries is None else 2, *self.head_shape))
        dropout, backend = prepared.attention_dropout, self.attention_backend(backends)
        if self.window is None:
            return attention(projected, sequences, dropout, backend, projected_queries)
        query_tokens = None if queries is None else queries.index
        return local_attention(projected, sequences, self.window, dropout, backend, projected_queries, query_tokens)


class ModernBertEncoder(nn.Module):
    OPS: ClassVar[tuple[str, ...]] = ("linear", "rotary", "attention", "local_attention", "pre_norm", "gated_gelu")

    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        self.embeddings = Embeddings(spec)
        self.layers: Sequence[Layer] = nn.ModuleList(Layer(spec, n) for n in range(spec.layers))  # type: ignore[assignment]
        self.final_norm = _norm(spec)
        self.hidden_size, self.heads, self.intermediate_size = spec.hidden_size, spec.heads, spec.intermediate_size
        self.dropout, self.attention_dropout = spec.dropout, spec.attention_dropout
        self.recomputes = False

    @property
    def token_embedding(self) -> nn.Embedding:
        return self.embeddings.pieces

    def forward(self, tokens: Tokens, queries: Queries | None, backends: Backends) -> Tensor:
        stream_TD = self.embeddings(tokens.ids, self.dropout if self.training else 0.0)
        stream_TD, sums = self._positions(stream_TD, backends.pre_norm)
        x_TD = stream_TD.to(compute_dtype(self.token_embedding.weight))
        bases = {layer.rotary_base for layer in self.layers}
        angles = {base: angles_at(tokens.positions, base, self.hidden_size // self.heads) for base in bases}
        for layer, dropouts in zip(self.layers, self._dropouts(tokens, queries, backends), strict=True):
            is_last = layer is self.layers[-1]  # Only the last layer can skip the tokens that no head reads.
            positions = (sums.get(layer.attention_norm), sums.get(layer.output_norm))
            prepared = Prepared(angles[layer.rotary_base], *dropouts, *positions)
            arguments = (stream_TD, x_TD, tokens.sequences, queries if is_last else None, backends, prepared)
            stream_TD, x_TD = (
                checkpoint(layer, *arguments, use_reentrant=False) if self.recomputes else layer(*arguments)
            )
        return pre_norm(x_TD, stream_TD, self.final_norm, 0.0, backends.pre_norm, sums.get(self.final_norm))[1]

    def multiplied_weights(self) -> list[Tensor]:
        return [module.weight for module in self.modules() if isinstance(module, nn.Linear)]

    def _positions(self, stream_TD: Tensor, backend: Backend) -> tuple[Tensor, dict[nn.Module | None, Tensor]]:
        """`sum_later` for each norm, if kernels will compute the gradients of all their gains."""
        in_layers = [norm for layer in self.layers for norm in (layer.attention_norm, layer.output_norm) if norm]
        norms = [*in_layers, self.final_norm]
        if backend == "torch" or not torch.is_grad_enabled() or not all(norm.weight.requires_grad for norm in norms):
            return stream_TD, {}
        programs = launchers("norm", backend).summing_programs(self.hidden_size, stream_TD.device)
        stream_TD, positions = sum_later(stream_TD, [(norm.weight,) for norm in norms], programs)
        return stream_TD, dict(zip(norms, positions, strict=True))

    def _dropouts(
        self, tokens: Tokens, queries: Queries | None, backends: Backends
    ) -> list[tuple[float | Dropout, float | Dropout, float | Dropout]]:
        """Three for each layer: a kernel's mask, or a probability for PyTorch."""
        hidden, in_attention = (self.dropout, self.attention_dropout) if self.training else (0.0, 0.0)
        keys, matrices = tokens.sequences.tokens, []
        for layer in self.layers:
            count = queries.sequences.tokens if queries is not None and layer is self.layers[-1] else keys
            matrices += [
                (layer.attention_backend(backends), in_attention, self.heads * count, self.heads * keys),
                (backends.pre_norm, in_attention, count, self.hidden_size),
                (backends.gated_gelu, hidden, count, self.intermediate_size),
            ]
        drawn = dropouts_for(matrices, tokens.ids.device)
        return list(zip(drawn[::3], drawn[1::3], drawn[2::3], strict=True))

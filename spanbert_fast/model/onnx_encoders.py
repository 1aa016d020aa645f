"""The fused encoders as int8 nodes for ONNX Runtime. B counts sequences, L a padded one's tokens, and T real tokens.

The padding is dropped at once, and attention loops over the sequences. So a sequence's states are the same, bit for
bit, whatever is beside it. A last digit would otherwise change a rounding, and that the next ones.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import nn

from spanbert_fast.model import bert, modernbert
from spanbert_fast.model.spec import EncoderSpec
from spanbert_fast.ops.onnx_nodes import FUSED, Nodes, Weights, block_for, mixed
from spanbert_fast.ops.rotary import speeds_of


def write_encoder(
    node: Nodes, encoder: Any, spec: EncoderSpec, ids: str, mask_BL: str, types: str | None, queries: str | None
) -> str:
    """The states of the `queries`, or else of all B * L places. They, the ids and the types are flat.

    Each sequence has as many queries as any other.
    """
    writer = _Bert if isinstance(encoder, bert.BertEncoder) else _ModernBert
    return writer(node, spec, mask_BL, queries).states(encoder, ids, types)


def _of(parameter: torch.Tensor) -> Weights:
    return parameter.detach().float().numpy()


class _Packed:
    def __init__(self, node: Nodes, spec: EncoderSpec, mask_BL: str, queries: str | None) -> None:
        self.node, self.spec = node, spec
        real_BL = node("Cast", mask_BL, to=TensorProto.INT64)
        # An empty row is read whole, since attention takes no empty sequence.
        real_BL = node("Add", real_BL, node("Sub", 1, node("ReduceMax", real_BL, [1])))
        real = node("Reshape", real_BL, [-1])
        self._places_T = node("Reshape", node("NonZero", real), [-1])
        self.positions_T = node("Mod", self._places_T, node("Shape", mask_BL, start=1))
        self._tokens_at = node("Sub", node("CumSum", real, 0), 1)
        ends_B = node("CumSum", node("ReduceSum", real_BL, [1], keepdims=0), 0)
        self._starts = node("Concat", [0], ends_B, axis=0)
        self.queries = queries and node("Gather", self._tokens_at, queries)

    def packed(self, flat: str) -> str:
        return self.node("Gather", flat, self._places_T)

    def padded(self, x_TD: str) -> str:
        return x_TD if self.queries else self.node("Gather", x_TD, self._tokens_at)

    def chosen(self, x: str, is_last: bool) -> str:
        """Only the last layer can skip the tokens that no head reads."""
        return self.node("Gather", x, self.queries) if is_last and self.queries else x

    def norm(self, x_TD: str, norm: nn.LayerNorm) -> str:
        """SkipLayerNormalization would add the residual too, but takes several times as long as both."""
        return self.node("LayerNormalization", x_TD, *map(_of, norm.parameters()), epsilon=norm.eps)

    def attention(
        self, x_TD: str, layer: Any, is_last: bool, prepare: Callable[[str, bool], str], window: int | None = None
    ) -> str:
        """Up to the output's product, with no bias. `prepare` finishes the keys, or with True the queries."""
        node, spec = self.node, self.spec
        query_weight, key_weight, value_weight = np.split(_of(layer.qkv.weight), 3)
        block = block_for(spec.hidden_size // spec.heads)  # Attention keeps the mixing of a head's values.
        query = prepare(node.product(self.chosen(x_TD, is_last), query_weight), True)
        key, value = prepare(node.product(x_TD, key_weight), False), node.product(x_TD, mixed(value_weight.T, block).T)
        query, key, value = (node("Reshape", x, [1, -1, spec.hidden_size]) for x in (query, key, value))
        query_starts, query_positions = self._starts, self.chosen(self.positions_T, is_last)
        if is_last and self.queries:
            count, sequences = node("Size", self.queries), node("Sub", node("Size", self._starts), 1)
            query_starts = node("Range", 0, node("Add", count, 1), node("Div", count, sequences))

        def of_a_sequence(asking: list[str], asked: list[str]) -> str:
            own = [node("Slice", x, *bounds, [1]) for x, bounds in ((query, asking), (key, asked), (value, asked))]
            if window is not None:
                rows = node("Reshape", node("Slice", query_positions, *asking), [1, 1, -1, 1])
                apart = node("Abs", node("Sub", rows, node("Slice", self.positions_T, *asked)))
                own += ["", "", node("Where", node("Greater", apart, window), -1e30, 0.0)]
            return node("MultiHeadAttention", *own, num_heads=spec.heads, domain=FUSED)

        context = node.for_each_sequence([query_starts, self._starts], of_a_sequence)
        return node.product(context, _of(layer.attention_out.weight), block)


class _Bert(_Packed):
    def states(self, encoder: Any, ids: str, types: str | None) -> str:
        x_TD = self._embedded(encoder.embeddings, ids, types)
        for layer in encoder.layers:
            x_TD = self._layer(x_TD, layer, layer is encoder.layers[-1])
        return self.padded(x_TD)

    def _embedded(self, embeddings: bert.Embeddings, ids: str, types: str | None) -> str:
        node, type_table = self.node, _of(embeddings.types.weight)
        x = node.rows(_of(embeddings.pieces.weight), self.packed(ids))
        x = node("Add", x, node.rows(_of(embeddings.positions.weight)[embeddings.position_offset :], self.positions_T))
        x = node("Add", x, node("Gather", type_table, self.packed(types)) if types else type_table[0])
        x = self.norm(x, embeddings.norm)
        if projection := embeddings.projection:
            x = node("Add", node.product(x, _of(projection.weight)), _of(projection.bias))
        return x

    def _layer(self, x_TD: str, layer: bert.Layer, is_last: bool) -> str:
        node = self.node
        # The keys' bias changes no softmax, and the values' comes through whole.
        query_bias, _, value_bias = np.split(_of(layer.qkv.bias), 3)
        bias = _of(layer.attention_out.bias) + _of(layer.attention_out.weight) @ value_bias
        update_TD = self.attention(x_TD, layer, is_last, lambda x, asks: node("Add", x, query_bias) if asks else x)
        x_TD = self.norm(node("Add", node("Add", update_TD, bias), self.chosen(x_TD, is_last)), layer.attention_norm)
        inner_TF = node("BiasGelu", node.product(x_TD, _of(layer.expand.weight)), _of(layer.expand.bias), domain=FUSED)
        update_TD = node("Add", node.product(inner_TF, _of(layer.contract.weight)), _of(layer.contract.bias))
        return self.norm(node("Add", update_TD, x_TD), layer.output_norm)


class _ModernBert(_Packed):
    def states(self, encoder: Any, ids: str, types: str | None) -> str:
        node, embeddings = self.node, encoder.embeddings
        x_TD = stream_TD = self.norm(node.rows(_of(embeddings.pieces.weight), self.packed(ids)), embeddings.norm)
        angles = cache(self._angles)
        next_norms = [*(layer.attention_norm for layer in encoder.layers[1:]), encoder.final_norm]
        for layer, next_norm in zip(encoder.layers, next_norms, strict=True):
            is_last = layer is encoder.layers[-1]
            update_TD = self._attend(x_TD, layer, is_last, angles(layer.rotary_base))
            stream_TD = node("Add", update_TD, self.chosen(stream_TD, is_last))
            x_TD = self.norm(stream_TD, layer.output_norm)
            input_TF, gate_TF = (node.product(x_TD, half) for half in np.split(_of(layer.expand.weight), 2))
            update_TD = node.product(node("Mul", node("Gelu", input_TF), gate_TF), _of(layer.contract.weight))
            stream_TD = node("Add", update_TD, stream_TD)
            x_TD = self.norm(stream_TD, next_norm)
        return self.padded(x_TD)

    def _angles(self, base: float) -> tuple[str, str]:
        """The cosines and sines of every position, which ONNX Runtime works out as it opens the graph."""
        node, spec = self.node, self.spec
        angles = node(
            "Mul",
            node("Reshape", node("Range", 0.0, float(spec.max_length), 1.0), [-1, 1]),
            _of(speeds_of(base, spec.hidden_size // spec.heads, torch.device("cpu"))),
        )
        return node("Cos", angles), node("Sin", angles)

    def _attend(self, x_TD: str, layer: modernbert.Layer, is_last: bool, angles: tuple[str, str]) -> str:
        node, spec = self.node, self.spec

        def turned(x: str, asks: bool) -> str:
            positions = node("Reshape", self.chosen(self.positions_T, is_last and asks), [-1, 1])
            x = node("Reshape", x, [-1, 1, spec.hidden_size])
            return node("RotaryEmbedding", x, positions, *angles, num_heads=spec.heads, domain=FUSED)

        return self.attention(x_TD, layer, is_last, turned, layer.window)

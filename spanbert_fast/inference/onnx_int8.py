"""Giving a traced graph int8 weights.

A fused encoder is not traced: one node stands in for it, and its own graph takes that node's place. In the rest, the
large products and tables are replaced one by one.
"""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from spanbert_fast.inference.onnx_runtime import PACKS
from spanbert_fast.model.batch import Queries, Tokens
from spanbert_fast.model.network import Network
from spanbert_fast.model.onnx_encoders import write_encoder
from spanbert_fast.ops.backend import Backends
from spanbert_fast.ops.onnx_nodes import FUSED, Nodes

_DOMAIN = "spanbert_fast"
_LARGE_TABLE = 256  # Rows.


class _StandIn(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.OPS, self.token_embedding, self._size = (), nn.Embedding(1, 1), network.spec.hidden_size

    def forward(self, tokens: Tokens, queries: Queries | None, backends: Backends) -> Tensor:
        inputs = [tokens.ids, tokens.sequences.visible, tokens.types, queries.index if queries else None]
        shape = ((queries.index if queries else tokens.ids).shape[0], self._size)
        return torch.onnx.ops.symbolic(f"{_DOMAIN}::Encoder", inputs, dtype=torch.float32, shape=shape, version=1)


def to_trace(network: Network) -> Network:
    if not network.spec.is_fused:
        return network
    traced = copy.copy(network)
    traced._modules = network._modules | {"encoder": _StandIn(network)}
    return traced


def write_in_int8(model: onnx.ModelProto, network: Network, path: Path, is_large: bool) -> None:
    """`model` is the graph of `to_trace`'s network. The heads' small products stay in fp32."""
    graph, node = model.graph, Nodes()
    matrices = {own.name: own for own in graph.initializer if len(own.dims) == 2 and own.data_type == own.FLOAT}
    for old in graph.node:
        if new := _replacement(old, node, matrices, network):
            node.nodes.append(onnx.helper.make_node("Identity", [new], old.output))
        else:
            node.nodes.append(copy.deepcopy(old))
    used = {name for own in node.nodes for name in own.input}
    for number in reversed(range(len(graph.initializer))):
        if graph.initializer[number].name not in used:
            del graph.initializer[number]
    opsets = [onnx.helper.make_opsetid(own.domain, own.version) for own in model.opset_import if own.domain != _DOMAIN]
    del graph.node[:], graph.value_info[:], model.opset_import[:]
    graph.node.extend(node.nodes)
    graph.initializer.extend(node.constants)
    model.opset_import.extend([*opsets, onnx.helper.make_opsetid(FUSED, 1)])
    if network.spec.is_fused:
        onnx.helper.set_model_props(model, {PACKS: "true"})
    onnx.save(model, path, save_as_external_data=is_large, location=f"{path.name}.data", size_threshold=1 << 16)


def _replacement(old: Any, node: Nodes, matrices: dict[str, Any], network: Network) -> str | None:
    given = [*old.input, "", "", ""]
    attributes = {own.name: onnx.helper.get_attribute_value(own) for own in old.attribute}
    if old.domain == _DOMAIN:
        return write_encoder(node, network.encoder, network.spec, given[0], given[1], given[2], given[3])
    if old.op_type == "Gather" and given[0] in matrices and not attributes.get("axis"):
        table = onnx.numpy_helper.to_array(matrices[given[0]])
        return node.rows(table, given[1]) if len(table) >= _LARGE_TABLE else None
    if old.op_type not in ("MatMul", "Gemm") or given[1] not in matrices:
        return None
    weight = onnx.numpy_helper.to_array(matrices[given[1]])
    is_plain = not attributes.get("transA") and attributes.get("alpha", 1) == attributes.get("beta", 1) == 1
    if min(weight.shape) < network.spec.hidden_size or not is_plain:
        return None
    weight_OI = weight if attributes.get("transB") else np.ascontiguousarray(weight.T)
    shape = node("Concat", node("Shape", given[0], end=-1), [len(weight_OI)], axis=0)
    out = node("Reshape", node.product(given[0], weight_OI), shape)
    return node("Add", out, given[2]) if given[2] else out

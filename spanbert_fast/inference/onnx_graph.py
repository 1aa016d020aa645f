"""Writing a network as an ONNX graph. B counts sequences, and L a padded one's tokens."""

import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnxscript.optimizer
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from spanbert_fast.inference.onnx_int8 import to_trace, write_in_int8
from spanbert_fast.inference.onnx_runtime import graph_inputs
from spanbert_fast.model.batch import Queries, TaskBatch, Tokens
from spanbert_fast.model.network import Network
from spanbert_fast.model.sequence import TokenSequence
from spanbert_fast.ops.sequences import PaddedSequences

_OPSET = 20  # The first with GeLU.
_AXES = {"markers": {0: "batch"}, "spans": {0: "spans"}, "features": {0: "spans"}}
_LARGEST_FILE = 1_500_000_000  # Bytes of weights. Above 2 GB, they must be in a file of their own.


class _OnPaddedBatches(nn.Module):
    def __init__(self, network: Any, labels_sequences: bool) -> None:
        super().__init__()
        self.network, self._labels_sequences = network, labels_sequences

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        """[B, L, outputs] if each token has some, and else [B or spans, outputs]."""
        ids_BL, types_BL, queries = inputs["input_ids"], inputs.get("token_type_ids"), None
        sequences = PaddedSequences(inputs["attention_mask"] > 0)
        positions_BL = torch.arange(sequences.longest).expand_as(ids_BL)
        tokens = Tokens(
            ids_BL.flatten(), positions_BL.flatten(), sequences, None if types_BL is None else types_BL.flatten()
        )
        if self._labels_sequences:
            positions = inputs.get("markers", positions_BL[:, :1]) + sequences.offsets[:-1, None]
            queries = Queries(positions.flatten(), PaddedSequences(positions >= 0))
        logits = self.network.logits(TaskBatch(tokens, queries, None, inputs.get("spans"), inputs.get("features")))
        return logits if queries or "spans" in inputs else sequences.pad(logits)


def write_graph(network: Network, examples: Sequence[TokenSequence], path: Path, int8: bool) -> None:
    """The network is on the plain path. There are at least two `examples`, or their number would be fixed."""
    is_large = sum(weight.nbytes for weight in network.parameters()) > _LARGEST_FILE
    inputs = graph_inputs(examples)
    if network.spec.token_types < 2:
        del inputs["token_type_ids"]
    module = _OnPaddedBatches(to_trace(network) if int8 else network, examples[0].selected is not None)
    axes = {name: _AXES.get(name, {0: "batch", 1: "length"}) for name in inputs}
    program = traced(module, {name: torch.from_numpy(values) for name, values in inputs.items()}, axes, "logits")
    with _quietly():
        # With no limits, even parts of weights are worked out now. The metadata would tell this machine's paths.
        onnxscript.optimizer.optimize(program.model, input_size_limit=sys.maxsize, output_size_limit=sys.maxsize)
        ClearMetadataAndDocStringPass()(program.model)
        if int8:
            write_in_int8(program.model_proto, network, path, is_large)
        else:
            program.save(path, external_data=is_large)


def traced(module: nn.Module, inputs: Mapping[str, Tensor], axes: Mapping[str, dict[int, str]], output: str) -> Any:
    """The module takes all `inputs` as one dict. `axes` names the dimensions that may have any size."""
    with _quietly(), torch.no_grad():
        return torch.onnx.export(
            module.eval(),
            kwargs={"inputs": dict(inputs)},
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes={"inputs": {name: axes[name] for name in inputs}},
            opset_version=_OPSET,
            dynamo=True,
            optimize=False,  # It would make fp32 of rounded weights.
            verbose=False,
        )


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter talks of its own insides."""
    earlier = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(earlier)

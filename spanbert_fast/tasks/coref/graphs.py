"""Writing the light head's two steps as ONNX. T counts tokens, S candidate spans and K kept ones."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, RemoveUnusedNodesPass
from torch import Tensor, nn

from spanbert_fast.inference.onnx_graph import traced
from spanbert_fast.inference.small_graph import SmallGraph
from spanbert_fast.io.errors import RunError
from spanbert_fast.ops.int8 import LEVELS
from spanbert_fast.tasks.coref.light import LightHead
from spanbert_fast.tasks.coref.linking import SCORES, VECTORS

_AXES = {"states": {0: "tokens"}, "spans": {1: "spans"}, "scores": {0: "spans"}, "genres": {0: "spans"}}


class _Rounded(nn.Module):
    """A linear layer that is stored in 8 bits. ONNX Runtime makes fp32 of it as it opens the graph."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        steps = layer.weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / LEVELS
        self.steps, self.levels, self.bias = (
            nn.Buffer(steps),
            nn.Buffer((layer.weight / steps).round().char()),
            layer.bias,
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.levels.float() * self.steps, self.bias)


class _Step(nn.Module):
    def __init__(self, head: LightHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return (self.head.represent if "scores" in inputs else self.head.scored)(*inputs.values())


def write_steps(head: LightHead, folder: Path, int8: bool) -> list[str]:
    """Return the files' names. Each graph is tried on other sizes, since the check's texts may have no mention."""
    head = deepcopy(head)
    if int8:
        for parent in (head, head.mentions):
            for name, layer in parent.named_children():
                if isinstance(layer, nn.Linear) and layer.out_features > 1:
                    setattr(parent, name, _Rounded(layer))
    step = _Step(head).eval()
    for name, count in ((SCORES, 2), (VECTORS, 4)):
        example, tried = (dict([*_inputs(head, *sizes).items()][:count]) for sizes in ((11, 7), (50, 90)))
        _write(step, example, folder / name)
        graph = SmallGraph(name, (folder / name).read_bytes())
        found = graph(**{key: values.numpy() for key, values in tried.items()})
        if not np.allclose(found, step(tried).numpy(), rtol=1e-3, atol=1e-3):
            raise RunError(
                f"the export is not kept, since its {name} does not give what the head gives. Upgrade torch, "
                "onnxscript and onnxruntime."
            )
    return [SCORES, VECTORS]


def _inputs(head: LightHead, tokens: int, spans: int) -> dict[str, Tensor]:
    random = torch.Generator().manual_seed(0)
    return {
        "states": torch.randn(tokens, head.salience.in_features, generator=random),
        "spans": torch.randint(tokens, (2, spans), generator=random).sort(0).values,
        "scores": 3 * torch.randn(spans, generator=random),
        "genres": torch.arange(spans) % 3,
    }


def _write(step: _Step, inputs: Mapping[str, Tensor], path: Path) -> None:
    program = traced(step, inputs, _AXES, "out")
    RemoveUnusedNodesPass()(program.model)  # The other step's weights.
    ClearMetadataAndDocStringPass()(program.model)  # It would tell this machine's paths.
    program.save(path, external_data=False)

"""Running a kernel beside its float64 reference on a small input, forward and backward, on the card itself."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from spanbert_fast.errors import first_line
from spanbert_fast.ops.backend import Backend
from spanbert_fast.ops.cases import Case, Cases, Workload, leaves_of
from spanbert_fast.ops.dropout import generator_of

# Relative to a result's norm: several times what rounding gives, and far below what a wrong index gives.
_TOLERANCES = {torch.float32: 2e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}


def small_case(op: str, workload: Workload) -> Case:
    """An input for which the same kernel is compiled as in training."""
    if op == "embedding_norm":  # The kernel never sees the table's length, nor cross-entropy's the width.
        workload = replace(workload, pieces=50)
    elif op == "cross_entropy":
        workload = replace(workload, width=16)
    # Attention gets whole and partial tiles of each size.
    return getattr(Cases(workload, (141, 19) if op == "attention" else (13, 6)), op)()


def find_fault(op: str, backend: Backend, workload: Workload) -> str | None:
    """Say what is wrong with an op's kernels, if anything. The caller's random state is untouched."""
    device = workload.device
    with (
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        generator_of(device).manual_seed(1)
        case = small_case(op, workload)
        doubles = [copy.deepcopy(item).double() for item in case.inputs]
        expected = _results(case.exact or partial(case.run, "torch"), doubles, device)
        try:
            found = _results(partial(case.run, backend), case.inputs, device)
            error = torch.stack([(a - b).norm() / b.norm() for a, b in zip(found, expected, strict=True)]).max().item()
        except Exception as failure:  # Compilers and drivers raise many types.
            return f"failed to compile or run ({first_line(failure.__cause__ or failure)})"
    return None if error <= _TOLERANCES[workload.dtype] else f"disagrees with PyTorch (relative error {error:.2g})"


def _results(function: Callable[..., Tensor], inputs: Sequence[Any], device: torch.device) -> list[Tensor]:
    """The output and every gradient, for the same dropout and the same gradient of the output each time."""
    generator_of(device).manual_seed(2)
    output = function(*inputs)
    d_output = torch.randn(output.shape, device=device).to(output.dtype)
    return [result.detach().double() for result in (output, *torch.autograd.grad(output, leaves_of(inputs), d_output))]

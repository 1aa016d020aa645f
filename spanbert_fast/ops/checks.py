"""Running a kernel beside its float64 reference on a small input, forward and backward, on the card itself."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from spanbert_fast.errors import first_line
from spanbert_fast.ops.backend import Backend, launching_on
from spanbert_fast.ops.cases import Case, Cases, Workload, leaves_of
from spanbert_fast.ops.dropout import generator_of

# Relative to a result's norm: several times what rounding gives, and far below what a wrong index gives.
_TOLERANCES = {torch.float32: 2e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}


def small_cases(op: str, workload: Workload) -> list[Case]:
    """Inputs for which the same kernels are compiled as in training."""
    if op == "attention":  # Whole and partial tiles of each size.
        cases = Cases(workload, (141, 19))
        return [cases.attention(), cases.attention(query_lengths=(30, 3))]
    if op == "embedding_norm":  # The kernel never sees the table's length, nor cross-entropy's the width.
        workload = replace(workload, pieces=50)
    elif op == "cross_entropy":
        workload = replace(workload, width=16)
    return [getattr(Cases(workload, (13, 6)), op)()]


def find_fault(op: str, backend: Backend, workload: Workload) -> str | None:
    """Say what is wrong with an op's kernels, if anything. The caller's random state is untouched."""
    device, errors = workload.device, []
    with (
        launching_on(device),
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        generator_of(device).manual_seed(1)
        for case in small_cases(op, workload):
            doubles = [copy.deepcopy(item).double() for item in case.inputs]
            expected = _results(case.exact or partial(case.run, "torch"), doubles, device)
            try:
                found = _results(partial(case.run, backend), case.inputs, device)
                errors += [((a - b).norm() / b.norm()).item() for a, b in zip(found, expected, strict=True)]
            except Exception as failure:  # Compilers and drivers raise many types.
                return f"failed to compile or run ({first_line(failure.__cause__ or failure)})"
    wrong = [error for error in errors if not error <= _TOLERANCES[workload.dtype]]
    return f"disagrees with PyTorch (relative error {wrong[0]:.2g})" if wrong else None


def _results(function: Callable[..., Tensor], inputs: Sequence[Any], device: torch.device) -> list[Tensor]:
    """The output and every gradient, for the same dropout and the same gradient of the output each time."""
    generator_of(device).manual_seed(2)
    output = function(*inputs)
    d_output = torch.randn(output.shape, device=device).to(output.dtype)
    return [result.detach().double() for result in (output, *torch.autograd.grad(output, leaves_of(inputs), d_output))]

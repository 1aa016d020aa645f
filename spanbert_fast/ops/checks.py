"""Running a kernel beside its reference on a small input, forward and backward, on the card itself."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from spanbert_fast.errors import first_line
from spanbert_fast.ops.attention import attention, attention_salts
from spanbert_fast.ops.backend import Backend
from spanbert_fast.ops.cross_entropy import NO_LABEL, linear_cross_entropy
from spanbert_fast.ops.dropout import generator_of, keep_factors
from spanbert_fast.ops.rows import Rows
from spanbert_fast.ops.sbo_head import Spans, gather_boundaries, gelu_norm, span_gelu_norm

# Relative to a result's norm: several times what rounding gives, and far below what a wrong index gives.
_TOLERANCES = {torch.float32: 2e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}


@dataclass(frozen=True)
class Workload:
    """What the kernels are compiled for."""

    device: torch.device
    dtype: torch.dtype
    width: int
    heads: int
    pieces: int


@dataclass(frozen=True)
class _Case:
    run: Callable[..., Tensor]
    """Takes the back end, the activations and the parameters. Its "torch" result uses the kernels' dropout."""
    activations: Sequence[Tensor]
    parameters: Sequence[Tensor | nn.LayerNorm] = ()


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
        case = CASES[op](workload)
        expected = results(case, "torch", workload)
        try:
            found = results(case, backend, workload)
            error = torch.stack([(a - b).norm() / b.norm() for a, b in zip(found, expected, strict=True)]).max().item()
        except Exception as failure:  # Compilers and drivers raise many types.
            return f"failed to compile or run ({first_line(failure.__cause__ or failure)})"
    return None if error <= _TOLERANCES[workload.dtype] else f"disagrees with PyTorch (relative error {error:.2g})"


def results(case: _Case, backend: Backend, workload: Workload) -> list[Tensor]:
    """The output and every gradient. The reference runs in float64."""
    activation_dtype, parameter_dtype = (torch.float64,) * 2 if backend == "torch" else (workload.dtype, torch.float32)
    activations = [x.to(workload.dtype).to(activation_dtype, copy=True).requires_grad_() for x in case.activations]
    parameters = [copy.deepcopy(parameter).to(parameter_dtype).requires_grad_() for parameter in case.parameters]
    leaves = [leaf for p in parameters for leaf in (p.parameters() if isinstance(p, nn.Module) else [p])]
    generator_of(workload.device).manual_seed(2)
    output = case.run(backend, *activations, *parameters)
    generator_of(workload.device).manual_seed(3)
    gradients = torch.autograd.grad(output, activations + leaves, _random(workload, *output.shape).to(output.dtype))
    return [result.detach().double() for result in (output, *gradients)]


def _random(workload: Workload, *shape: int) -> Tensor:
    return torch.randn(shape, device=workload.device, dtype=torch.float32)


def _integers(workload: Workload, *values: int) -> Tensor:
    return torch.tensor(values, dtype=torch.int32, device=workload.device)


def _norm(workload: Workload) -> nn.LayerNorm:
    norm = nn.LayerNorm(workload.width, 1e-12, device=workload.device)
    nn.init.normal_(norm.weight, 1, 0.3)
    nn.init.normal_(norm.bias)
    return norm


def _attention(workload: Workload) -> _Case:
    heads, size, dropout = workload.heads, workload.width // workload.heads, 0.25
    rows = Rows(_integers(workload, 0, 141, 160), longest=141, tokens=160)

    def run(backend: Backend, projected: Tensor) -> Tensor:
        if backend != "torch":
            return attention(projected, rows, dropout, backend)
        q, k, v = projected.permute(1, 2, 0, 3)
        row_T = rows.slots // rows.longest
        scores = (q @ k.mT * size**-0.5).masked_fill(row_T[:, None] != row_T, -torch.inf)
        factors = keep_factors(*attention_salts(heads, rows.tokens, rows.tokens, workload.device), dropout)
        return ((scores.softmax(-1) * factors) @ v).transpose(0, 1)

    return _Case(run, [_random(workload, rows.tokens, 3, heads, size)])


def _sbo_head(workload: Workload) -> _Case:
    width = workload.width
    fields = [(0, 4), (4, 6), (0, 3, 4), (0, 0, 0, 1), (0, 1, 40, 0)]
    spans = Spans(*(_integers(workload, *values) for values in fields))

    def run(backend: Backend, states: Tensor, table: Tensor, bias: Tensor, *norms: nn.LayerNorm) -> Tensor:
        left, right = gather_boundaries(states, spans, backend).chunk(2, dim=1)
        return gelu_norm(span_gelu_norm(left - right, table, spans, bias, norms[0], backend), bias, norms[1], backend)

    parameters = (_random(workload, width), _norm(workload), _norm(workload))
    return _Case(run, [_random(workload, 7, width), _random(workload, 32, width)], parameters)


def _cross_entropy(workload: Workload) -> _Case:
    pieces = workload.pieces
    labels = _integers(workload, 0, pieces - 1, NO_LABEL, pieces // 2)

    def run(backend: Backend, hidden: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return linear_cross_entropy(hidden, weight, bias, labels, backend)

    # The kernel never sees the width, so a narrow one keeps the check quick.
    return _Case(run, [_random(workload, 2, 4, 16)], [_random(workload, pieces, 16) / 4, _random(workload, 2, pieces)])


CASES = {"attention": _attention, "sbo_head": _sbo_head, "cross_entropy": _cross_entropy}

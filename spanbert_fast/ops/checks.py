"""Running a kernel beside its float64 reference, forward and backward, on the GPU itself."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, starmap
from typing import Any

import torch
from torch import Tensor

from spanbert_fast.io.errors import InputError, first_line
from spanbert_fast.ops.backend import Backend, launchers, launching_on
from spanbert_fast.ops.cases import Case, Cases, Workload, adamw_results, leaves_of
from spanbert_fast.ops.dropout import generator_of
from spanbert_fast.runtime.faults import advice_on_faults, gpu_is_lost

# Relative to a result's norm: several times what rounding gives, and far below what a wrong index gives.
_TOLERANCES = {torch.float32: 2e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}
_PADDING = 75  # More than one tile of it, and a part of another.
_DROPPING_OPS = ("embedding_norm", "attention", "residual_norm", "local_attention", "pre_norm", "gated_gelu")


def check_cases(op: str, workload: Workload, is_full_size: bool) -> Iterator[Case]:
    """Inputs for which the same kernels are compiled as in a run: with dropout, and without it as in validation.

    A GPU gets them at full size, so that attention's pipeline wraps round and each backward loop turns twice.
    """
    variants = [workload]
    if op in _DROPPING_OPS:
        variants.append(replace(workload, dropout=0.0, attention_dropout=0.0))
    if workload.embedding_size and op in ("embedding_norm", "sbo_head"):  # The heads end in the embeddings' size.
        smaller = [replace(variant, hidden_size=workload.embedding_size) for variant in variants]
        variants = smaller if op == "embedding_norm" else variants + smaller
    for variant in dict.fromkeys(variants):
        yield from _cases(op, variant, is_full_size)


def _cases(op: str, workload: Workload, is_full_size: bool) -> list[Case]:
    if op == "attention":  # Whole and partial tiles of each size.
        cases = Cases(workload, (512, 141, 19) if is_full_size else (141, 19))
        query_lengths = (150, 30, 3) if is_full_size else (30, 3)
        return [cases.attention(padding=_PADDING), cases.attention(query_lengths, padding=_PADDING)]
    if op == "local_attention":
        found = []
        for window in workload.windows:
            longest = min(2 * window, 512) + (384 if is_full_size else 13)  # The reference's mask is dense.
            local = Cases(workload, (longest, 19))
            found += [local.attention(lengths, window, _PADDING) for lengths in (None, (longest // 4, 3))]
        return found
    if op == "rotary":
        return [Cases(workload, (61, 6)).rotary(parts) for parts in (1, 2, 3)]
    if op == "gated_gelu":
        return [Cases(replace(workload, hidden_size=64), (13, 6)).gated_gelu()]
    # No kernel sees the embeddings' count or cross-entropy's hidden size, and the matmuls have no loop of ours.
    if op == "cross_entropy":
        return [Cases(replace(workload, hidden_size=16), (13, 6)).cross_entropy()]
    if op == "linear":
        return [Cases(workload, (13, 6)).linear()]
    tokens = _tokens_for_two_turns(op, workload) if is_full_size else 19
    lengths = [512] * (tokens // 512) + [tokens % 512 + 1]
    if op == "embedding_norm":
        cases = Cases(replace(workload, vocab_size=50), lengths)
        return [cases.embedding_norm(), cases.embedding_norm(has_types=True)]
    if op == "bias_gelu":
        return [Cases(replace(workload, hidden_size=64), lengths).bias_gelu()]
    if op == "sbo_head":
        return [Cases(workload, lengths).sbo_head(spans=tokens // 4 + 1)]
    return [getattr(Cases(workload, lengths), op)()]


def _tokens_for_two_turns(op: str, workload: Workload) -> int:
    """Half as many again as all of a backward kernel's programs take in one turn."""
    kernels = launchers("gelu" if op == "bias_gelu" else "tiling", "triton")
    columns = workload.intermediate_size if op == "bias_gelu" else workload.hidden_size
    return 3 * kernels.rows_in_a_turn(columns, workload.device) // 2


def find_problem(op: str, backend: Backend, workload: Workload) -> str | None:
    """Say what is wrong with an op's kernels, if anything. The caller's random state is untouched."""
    device = workload.device
    with (
        advice_on_faults(device, f"the start-up check of the {op} kernel", InputError),
        launching_on(device),
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        generator_of(device).manual_seed(1)
        try:
            errors = _errors(op, backend, workload)
            wrong = next((error for error in errors if not error <= _TOLERANCES[workload.dtype]), None)
        except Exception as failure:  # Compilers and drivers raise many types.
            if gpu_is_lost(device):
                raise
            return f"failed to compile or run ({first_line(failure.__cause__ or failure)})"
    return None if wrong is None else f"disagrees with PyTorch (relative error {wrong:.2g})"


def _errors(op: str, backend: Backend, workload: Workload) -> Iterator[float]:
    device = workload.device
    if op == "adamw":
        yield from starmap(_error, adamw_results(backend, device, workload.dtype))
        return
    cases = check_cases(op, workload, is_full_size=device.type == "cuda")
    if backend == "efficient":  # Its mask is PyTorch's secret, so values are compared without dropout.
        yield from _disagreements_on_dropout(workload)
        workload = replace(workload, dropout=0.0, attention_dropout=0.0)
        full = Cases(workload, (128, 128))
        cases = chain(check_cases(op, workload, device.type == "cuda"), [full.attention(), full.attention((30, 3))])
    for case in cases:
        doubles = [copy.deepcopy(item).double() for item in case.inputs]
        expected = _results(case.exact or partial(case.run, "torch"), doubles, device)
        _spoil_free_memory(case.inputs)
        yield from map(_error, _results(partial(case.run, backend), case.inputs, device), expected)


def _error(found: Tensor, expected: Tensor) -> float:
    return ((found - expected).norm() / expected.norm()).item()


def _spoil_free_memory(inputs: Sequence[Any]) -> None:
    """A GPU's allocator hands these blocks out again, so that a value which no kernel writes is not zero by luck."""
    _ = [torch.full_like(leaf, torch.nan) for leaf in leaves_of(inputs) if leaf.is_cuda for _ in range(3)]


def _disagreements_on_dropout(workload: Workload) -> Iterator[float]:
    """Whether attention's two passes drop the same weights.

    The output is linear in the values. So with the output as its own gradient, the values' gradient times the values
    is the output's squared norm. Under two masks it falls short of that, by about the share that is dropped.
    """
    for lengths in ((128, 128), (141, 19)) if workload.attention_dropout else ():
        case = Cases(replace(workload, attention_dropout=0.5), lengths).attention()
        [projected], out = leaves_of(case.inputs), case.run("efficient", *case.inputs)
        [d_projected] = torch.autograd.grad(out, projected, out.detach())
        yield _error((d_projected[:, 2].double() * projected[:, 2]).sum(), out.double().square().sum())


def _results(function: Callable[..., Tensor], inputs: Sequence[Any], device: torch.device) -> list[Tensor]:
    """The output and every gradient, for the same dropout and the same gradient of the output each time."""
    generator_of(device).manual_seed(2)
    output = function(*inputs)
    d_output = torch.randn(output.shape, device=device).to(output.dtype)
    return [result.detach().double() for result in (output, *torch.autograd.grad(output, leaves_of(inputs), d_output))]

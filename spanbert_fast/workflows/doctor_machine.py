"""The part of `doctor` that needs PyTorch: the GPU, and each op's back end, check and speed."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.messages import counted
from spanbert_fast.ops.backend import OPS, Backend
from spanbert_fast.ops.cases import Case, Cases, Workload, both_passes
from spanbert_fast.ops.choice import choose_one
from spanbert_fast.ops.matmul import Library, library
from spanbert_fast.ops.timing import device_seconds
from spanbert_fast.runtime.device import device_name, training_device
from spanbert_fast.runtime.memory import keep_freed_memory
from spanbert_fast.runtime.precision import DTYPES, choose_precision
from spanbert_fast.workflows.finding import Finding


def base_workload(device: torch.device, dtype: torch.dtype) -> Workload:
    return Workload(device, dtype, 768, 12, 3072, 28996, dropout=0.1, attention_dropout=0.1)


def examine_machine(device_request: str, precision_request: str) -> Iterator[Finding]:
    yield _masker()
    try:
        device = training_device(device_request)
        precision = choose_precision(precision_request, device)
    except InputError as error:
        yield Finding("device", str(error), is_problem=True)
        return
    yield _device(device)
    # On a CPU, PyTorch is too slow to time at full size in a precision that the hardware lacks.
    is_emulated = library(device, DTYPES[precision]) is Library.EMULATED
    cpu_length = 32 if is_emulated else 512
    lengths = [512] * 16 if device.type == "cuda" else [cpu_length]
    yield Finding(
        "precision", f"{precision}; ops are timed forward and backward at base's sizes, on {sum(lengths):,} tokens"
    )
    keep_freed_memory(device)
    workload = base_workload(device, DTYPES[precision])
    for op in (*OPS, "adamw"):
        try:
            choice = choose_one(op, "auto", workload)
        except InputError as error:  # The GPU is lost, so no other op can be checked.
            yield Finding(op, str(error), is_problem=True)
            return
        speed = _speed(getattr(Cases(workload, lengths), op)(), choice.backend, workload) if op in OPS else ""
        finding = Finding(op, f"{choice.backend}{speed}: {choice.reason}")
        hint = ". Training still works, more slowly; make sure that triton is the version that this torch requires."
        yield replace(finding, text=finding.text + hint, is_problem=True) if choice.is_fallback else finding


def _masker() -> Finding:
    try:
        from spanbert_fast.runtime.native import native
    except InputError as error:
        return Finding("masker", str(error), is_problem=True)
    return Finding("masker", f"C++, on the {native.best_vector_path()} path")


def _device(device: torch.device) -> Finding:
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        return Finding(
            "device",
            f"{torch.cuda.device_count()} x {gpu.name}, sm_{gpu.major}{gpu.minor}, {gpu.total_memory / 2**30:.0f} "
            f"GiB; supported by this PyTorch build (CUDA {torch.version.cuda})",
        )
    hint = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES" if torch.version.cuda else "install a CUDA build of PyTorch"
    threads = counted(torch.get_num_threads(), "thread")
    return Finding("device", f"{device_name(device)}, {threads}. If you expected a GPU, {hint}.")


def _speed(case: Case, backend: Backend, workload: Workload) -> str:
    plain = _seconds(case, "torch", workload)
    if backend == "torch":
        return f", {1e3 * plain:.2f} ms"
    ours = _seconds(case, backend, workload)
    return f", {1e3 * ours:.2f} ms, {plain / ours:.1f}x PyTorch's speed"


def _seconds(case: Case, backend: Backend, workload: Workload) -> float:
    run = both_passes(workload, partial(case.run, backend), *case.inputs)
    times = [device_seconds(run, 10 if workload.device.type == "cuda" else 1, workload.device) for _ in range(4)]
    return statistics.median(times[1:])  # The first round warms up.

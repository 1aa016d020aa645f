"""Choosing each op's back end: a fixed rule of GPU and precision, then a check of the kernel's values."""

import os
import sys
import warnings
from dataclasses import dataclass
from functools import cache
from importlib import import_module

import torch

from spanbert_fast.io.errors import InputError, first_line
from spanbert_fast.ops.backend import OPS, Backend, Backends
from spanbert_fast.ops.cases import Workload
from spanbert_fast.ops.checks import find_problem
from spanbert_fast.ops.efficient_attention import HEAD_MULTIPLE
from spanbert_fast.ops.matmul import library

_OLDEST_TRITON = (3, 6)
_WIDEST_HEAD = 128
# Built without OpenMP, a C++ kernel has one thread. With dropout, whose random numbers gain little from threads, it is
# the faster while PyTorch has at most this many; the limits are extrapolated from timings on one thread and on two.
# Without dropout, and for any other op, PyTorch is the faster from two on.
_THREADS_MATCHED = {"embedding_norm": 8, "attention": 4, "residual_norm": 8}


@dataclass(frozen=True)
class Choice:
    backend: Backend
    reason: str
    is_fallback: bool = False
    """Whether something that should have worked did not."""


def choose(request: str, workload: Workload, ops: tuple[str, ...] = OPS) -> dict[str, Choice]:
    """`request` is "auto", "torch" or "triton", which raises `InputError` where "auto" would fall back."""
    return {op: choose_one(op, request, workload) for op in ops}


def backends_of(choices: dict[str, Choice]) -> Backends:
    return Backends(**{op: choice.backend for op, choice in choices.items()})


@cache
def automatic_backends(workload: Workload, ops: tuple[str, ...] = OPS) -> Backends:
    choices = choose("auto", workload, ops)
    for reason in {choice.reason for choice in choices.values() if choice.is_fallback}:
        warnings.warn(f"spanbert-fast uses plain PyTorch, because {reason}", RuntimeWarning, stacklevel=1)
    return backends_of(choices)


def choose_one(op: str, request: str, workload: Workload) -> Choice:
    choice = by_rule(op, request, workload)
    problem = None if choice.backend == "torch" else find_problem(op, choice.backend, workload)
    if problem:
        choice = Choice("torch", f"the {op} kernel {problem}", is_fallback=True)
    if request == "triton" and choice.is_fallback:
        raise InputError(f"--kernels triton: {choice.reason}. With --kernels auto, PyTorch takes over.")
    return choice


def by_rule(op: str, request: str, workload: Workload) -> Choice:
    on_gpu, interpreted = workload.device.type == "cuda", os.environ.get("TRITON_INTERPRET") == "1"
    if request == "torch":
        return Choice("torch", "as asked")
    if op == "linear" and workload.device.type in ("cpu", "cuda"):
        return Choice("blas", library(workload.device, workload.dtype).value)
    if request == "auto" and not on_gpu:
        return _cpu_choice(op, workload)
    if obstacle := _obstacle(workload, on_gpu, interpreted):
        return Choice("torch", obstacle, is_fallback=True)
    if interpreted:
        slow = Choice("torch", "TRITON_INTERPRET=1 makes the kernels slow")
        return slow if request == "auto" else Choice("triton", "as asked, interpreted")

    capability = torch.cuda.get_device_capability(workload.device)
    architecture = "sm_{}{}".format(*capability)
    if capability < (7, 0):
        return Choice("torch", f"Triton does not support {architecture}", is_fallback=True)
    if op in ("attention", "local_attention"):
        head_size = workload.hidden_size // workload.heads
        if capability < (8, 0):
            reason = f"Triton has no tensor-core attention for {architecture}; PyTorch's is memory-efficient"
            return Choice("efficient" if op == "attention" and head_size % HEAD_MULTIPLE == 0 else "torch", reason)
        if head_size > _WIDEST_HEAD:
            return Choice("torch", f"heads of {head_size} are wider than the kernel's {_WIDEST_HEAD}", is_fallback=True)
        if request == "auto" and workload.dtype == torch.float32:
            return Choice("torch", "in fp32 the kernel cannot use tensor cores")
    return Choice("triton", f"fused for {architecture}, and checked against PyTorch on this GPU")


def _cpu_choice(op: str, workload: Workload) -> Choice:
    if workload.device.type != "cpu" or workload.dtype not in (torch.float32, torch.bfloat16):
        return Choice("torch", "Triton needs an NVIDIA GPU, and the C++ kernels need fp32 or bf16 on the CPU")
    try:
        from spanbert_fast import _cpu_ops
    except ImportError as error:
        reason = f"the C++ kernels cannot be loaded ({first_line(error)}); installing spanbert-fast again builds them"
        return Choice("torch", reason, is_fallback=True)
    drops = workload.attention_dropout if op == "attention" else workload.dropout
    if not _cpu_ops.THREADED and torch.get_num_threads() > (_THREADS_MATCHED.get(op, 1) if drops else 1):
        return Choice("torch", f"its {torch.get_num_threads()} threads beat the C++ kernel, which this build gives one")
    threads = "" if _cpu_ops.THREADED else ", one thread"
    return Choice("cpp", f"fused for the CPU ({_cpu_ops.vector_path()}{threads}), and checked against PyTorch")


def _obstacle(workload: Workload, on_gpu: bool, interpreted: bool) -> str | None:
    try:
        version = import_module("triton").__version__
    except ImportError as error:
        hint = "install it with pip" if sys.platform == "linux" else "it exists for Linux only"
        return f"Triton cannot be imported ({first_line(error)}); {hint}"
    if tuple(int(part) for part in version.split(".")[:2]) < _OLDEST_TRITON:
        return "Triton {} is older than {}.{}; upgrade it".format(version, *_OLDEST_TRITON)
    if not on_gpu and not interpreted:
        return "there is no GPU; set TRITON_INTERPRET=1 to run the kernels on the CPU, slowly"
    if on_gpu and torch.version.hip:
        return "the kernels are written for NVIDIA GPUs"
    if interpreted and workload.dtype == torch.bfloat16:
        return "Triton's interpreter cannot compute in bf16; use fp16 or fp32"
    if workload.dtype == torch.float64:
        return "the kernels do not compute in fp64"
    return None

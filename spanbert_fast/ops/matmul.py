"""Matrix matmuls, each in the library that a fixed rule of device and type finds fastest.

They are for use inside an autograd function. Both operands are matrices of one type.
"""

from enum import Enum
from functools import cache

import torch
from torch import Tensor

from spanbert_fast.runtime.precision import cpu_has_bf16

# With fewer rows, copying the right operand into our kernel's order costs more than the kernel gains.
_FEWEST_ROWS = 96


class Library(Enum):
    """With what a run's log says of each."""

    GPU = "cuBLAS"
    DEFAULT = "PyTorch's default BLAS library"
    ONEDNN_FP32 = "oneDNN, since MKL leaves AVX-512 unused on AMD's CPUs"
    CPP_FP32 = "our own for AVX2, which is faster than MKL on AMD's CPUs"
    ONEDNN_BF16 = "oneDNN, on this CPU's bf16 instructions"
    EMULATED = "fp32 on rounded values, since this CPU has no instructions for the precision"


@cache
def library(device: torch.device, dtype: torch.dtype) -> Library:
    if device.type != "cpu":
        return Library.GPU if device.type == "cuda" else Library.DEFAULT
    if dtype == torch.bfloat16 and cpu_has_bf16():
        return Library.ONEDNN_BF16  # It is PyTorch's own choice there.
    if dtype.itemsize == 2:
        return Library.EMULATED  # PyTorch's own emulation is up to a hundred times slower.
    is_amd = torch.cpu.get_capabilities().get("sse4a")  # No other maker has these instructions.
    if dtype != torch.float32 or not is_amd or not torch.backends.mkl.is_available():
        return Library.DEFAULT
    if torch.cpu.get_capabilities().get("avx512_f"):
        return Library.ONEDNN_FP32 if torch.backends.mkldnn.is_available() else Library.DEFAULT
    try:
        from spanbert_fast import _cpu_ops
    except ImportError:  # The choice of kernels reports that.
        return Library.DEFAULT
    return Library.CPP_FP32 if _cpu_ops.THREADED and "avx2" in _cpu_ops.vector_paths() else Library.DEFAULT


def matmul(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    chosen = library(a.device, a.dtype)
    if chosen is Library.EMULATED:
        return _in_fp32(a, b, bias).to(a.dtype)
    if _suits_our_kernel(chosen, a, b):
        return _by_our_kernel(a, b, a.new_empty(len(a), b.shape[1]), bias, adds=False)
    if _suits_onednn(chosen, a, b):
        return torch.ops.mkldnn._linear_pointwise(a, b.T, bias, "none", [], "")
    if chosen is Library.ONEDNN_FP32 and bias is None and a.T.is_contiguous() and min(*a.shape, *b.shape) > 1:
        return torch.ops.aten.mkldnn_linear_backward_weights(a.T.to_mkldnn(), b.to_mkldnn(), b, False)[0]
    return torch.mm(a, b) if bias is None else torch.addmm(bias, a, b)


def add_matmul_(total: Tensor, a: Tensor, b: Tensor) -> Tensor:
    chosen = library(a.device, a.dtype)
    if chosen is Library.EMULATED:
        return total.add_(_in_fp32(a, b))
    if _suits_our_kernel(chosen, a, b) and total.is_contiguous():
        return _by_our_kernel(a, b, total, None, adds=True)
    if _suits_onednn(chosen, a, b):
        return total.add_(matmul(a, b))
    return total.addmm_(a, b)


def matmul_fp32(a: Tensor, b: Tensor) -> Tensor:
    """A matmul whose sums are never rounded to fp16, where they could overflow or vanish."""
    if a.dtype.itemsize > 2:
        return matmul(a, b)
    chosen = library(a.device, a.dtype)
    if chosen is Library.GPU:
        return torch.mm(a, b, out_dtype=torch.float32)
    if chosen is Library.ONEDNN_BF16:  # On the CPU PyTorch has no `out_dtype`, but bf16 has fp32's range.
        return torch.mm(a, b).float()
    return _in_fp32(a, b)


@cache
def adds_in_product(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether `add_matmul_fp32_` takes operands of this type. Some releases of PyTorch refuse 16 bits."""
    if dtype.itemsize > 2 or library(device, dtype) is not Library.GPU:
        return dtype.itemsize > 2
    ones, total = torch.ones(16, 16, device=device, dtype=dtype), torch.full((16, 16), 1e5, device=device)
    try:
        return bool((add_matmul_fp32_(total, ones.T, ones) == 1e5 + 16).all())
    except RuntimeError:
        return False


def add_matmul_fp32_(total: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.itemsize > 2:
        return add_matmul_(total, a, b)
    return torch.addmm(total, a, b, out_dtype=torch.float32, out=total)


def column_sums(a: Tensor) -> Tensor:
    """A GPU widens to fp32 as it sums. The CPU would make a widened copy first, and it adds in fp32 anyway."""
    widens = a.dtype.itemsize == 2 and library(a.device, a.dtype) is Library.GPU
    return a.sum(0, dtype=torch.float32 if widens else None)


def _suits_onednn(chosen: Library, a: Tensor, b: Tensor) -> bool:
    if chosen is not Library.ONEDNN_FP32 or not a.is_contiguous() or min(*a.shape, *b.shape) < 2:
        return False
    return b.T.is_contiguous() or b.is_contiguous()


def _suits_our_kernel(chosen: Library, a: Tensor, b: Tensor) -> bool:
    if chosen is not Library.CPP_FP32 or len(a) < _FEWEST_ROWS or min(b.shape) < 16:
        return False
    return 1 in a.stride() and 1 in b.stride()


def _by_our_kernel(a: Tensor, b: Tensor, out: Tensor, bias: Tensor | None, adds: bool) -> Tensor:
    from spanbert_fast import _cpu_ops

    bias_array = None if bias is None else bias.detach().contiguous().numpy()
    _cpu_ops.matmul(*(x.detach().numpy() for x in (a, b, out)), bias_array, adds, torch.get_num_threads())
    return out


def _in_fp32(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    with torch.autocast(a.device.type, enabled=False):
        return matmul(a.float(), b.float(), None if bias is None else bias.float())

"""Choosing the floating-point type to compute in."""

from functools import cache

import torch

from spanbert_fast.io.errors import InputError

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def choose_precision(request: str, device: torch.device, kernels: str = "auto") -> str:
    if device.type != "cuda":  # There Triton's kernels are interpreted, which cannot be done in bf16.
        if request != "auto":
            return request
        return "bf16" if cpu_has_bf16() and kernels != "triton" else "fp32"
    # `is_bf16_supported` also counts emulation, so it says yes on a V100.
    has_bf16 = torch.cuda.get_device_capability(device) >= (8, 0)
    if request == "bf16" and not has_bf16:
        raise InputError(f"--precision bf16: the {torch.cuda.get_device_name(device)} has no bf16. Use fp16.")
    if request != "auto":
        return request
    return "bf16" if has_bf16 else "fp16"


def cpu_has_bf16() -> bool:
    """Whether oneDNN multiplies bf16 in hardware here. PyTorch's own answer also counts emulation."""
    capabilities = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


@cache
def cpu_has_amx() -> bool:
    return bool(torch.cpu.get_capabilities().get("amx_bf16"))


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    # The fused ops have their own copies of the weights, and autocast's cache cannot be captured in a CUDA graph.
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False)

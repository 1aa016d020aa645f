"""Compiles every kernel for one card, with no GPU, and prints what each one needs as JSON.

    python tests/ops/compile_kernels.py 80

The real launchers run on CPU tensors against a stand-in driver, so what is compiled is what they would launch.
It needs a process of its own: interpreting and compiling cannot share one, and the compiler may abort.
"""

import json
import re
import subprocess
import sys
import tempfile
from functools import partial
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from spanbert_fast.ops.attention import attention
from spanbert_fast.ops.backend import OPS
from spanbert_fast.ops.cases import Workload
from spanbert_fast.ops.checks import small_cases
from spanbert_fast.ops.rows import Rows


def resources(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    ptx = kernel.asm["ptx"]
    return {
        "kernel": kernel.name,
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled_bytes": int(re.search(r"STACK:(\d+)", usage)[1]),
        "shared_bytes": kernel.metadata.shared,
        "instructions": [name for name in ("wgmma.mma_async", "mma.sync", "cp.async") if name in ptx],
        "wide_loads": bool(re.search(r"ld\.global\S*\.v4|cp\.async\.cg", ptx)),
    }


def run_case(op, workload):
    for case in small_cases(op, workload):
        case.run("triton", *case.inputs).sum().backward()


def run_last_layer_attention(size):
    rows = Rows(torch.tensor([0, 4], dtype=torch.int32), 4, 4)
    keys_values, queries = (torch.zeros(4, *parts, 12, size).half().requires_grad_() for parts in ([2], []))
    attention(keys_values, rows, 0, "triton", (queries, rows)).sum().backward()


def launches(capability):
    """(op, type, width, a function that launches the op's kernels)."""
    large = (torch.bfloat16 if capability >= 80 else torch.float16, 1024, 0.1)
    for dtype, width, dropout in [(torch.float16, 768, 0.1), large, (torch.float32, 128, 0.0)]:
        workload = Workload(torch.device("cpu"), dtype, width, width // 64, 4 * width, 28996, dropout, dropout)
        for op in OPS:
            if op != "attention" or capability >= 80:
                yield op, dtype, width, partial(run_case, op, workload)
    if capability >= 80:
        for size in (32, 128):
            yield "attention", torch.float16, 12 * size, partial(run_last_layer_attention, size)


def main(capability):
    target = GPUTarget("cuda", capability, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target
    )
    triton.runtime.driver.set_active(driver)
    compiled, run = {}, JITFunction.run

    def compile_only(self, *args, warmup, **kwargs):
        kernel = run(self, *args, warmup=True, **kwargs)
        compiled[kernel.hash] = kernel

    JITFunction.run = compile_only
    for op, dtype, width, launch in launches(capability):
        compiled.clear()
        launch()
        for kernel in compiled.values():
            print(json.dumps({"op": op, "dtype": str(dtype), "width": width, **resources(kernel)}))


if __name__ == "__main__":
    main(int(sys.argv[1]))

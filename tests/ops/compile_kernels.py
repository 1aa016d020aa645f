"""Compiles every kernel for one architecture, with no GPU, and prints what each one needs as JSON.

    python tests/ops/compile_kernels.py 80

The real launchers run on CPU tensors against a stand-in driver, so what is compiled is what they would launch.
It needs a process of its own: interpreting and compiling cannot share one, and the compiler may abort.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
import triton
from transformers import BertConfig, ModernBertConfig
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from spanbert_fast.model.batch import from_ids, pack_targets, pack_tokens
from spanbert_fast.model.bert import BertEncoder
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.modernbert import ModernBertEncoder
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.ops import efficient_attention
from spanbert_fast.ops.attention import attention
from spanbert_fast.ops.backend import OPS, fused
from spanbert_fast.ops.cases import Workload, adamw_results
from spanbert_fast.ops.checks import check_cases
from spanbert_fast.ops.sequences import Sequences

# Other GPUs get base, in the precision that `auto` takes there.
EVERY_SHAPE = (70, 80, 90) if os.environ.get("SPANBERT_FAST_THOROUGH") else ()
ATTENTION_ALONE = 80  # At the other shapes here: sm_70 and sm_90 show that the other kernels compile at them.
MODERN_OPS = [op for op in ModernBertEncoder.OPS if op not in BertEncoder.OPS]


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
        "instructions": [name for name in ("tcgen05.mma", "wgmma.mma_async", "mma.sync", "cp.async") if name in ptx],
        "fuses_multiply_adds": kernel.metadata.enable_fp_fusion,
        "wide_loads": bool(re.search(r"ld\.global\S*\.v4|cp\.async\.cg", ptx)),
    }


def run_case(op, workload):
    for case in check_cases(op, workload, is_full_size=False):
        case.run("triton", *case.inputs).sum().backward()


def run_efficient_attention(workload):
    """PyTorch's kernel between our gathers has no CPU version, and no value matters here."""

    def forward(query, *_):
        return torch.empty(query.shape, dtype=query.dtype), *torch.empty(3), 0, 0

    def backward(_, *inputs, shared_storage_dqdkdv):
        parts = torch.stack(inputs[:3], 2).unbind(2) if shared_storage_dqdkdv else map(torch.clone, inputs[:3])
        return *parts, None

    aten = SimpleNamespace(_efficient_attention_forward=forward, _efficient_attention_backward=backward)
    with patch.object(efficient_attention, "_aten", aten):
        for case in check_cases("attention", workload, is_full_size=False):
            case.run("efficient", *case.inputs).sum().backward()


def run_last_layer_attention(size):
    sequences = Sequences(torch.tensor([0, 4], dtype=torch.int32), 4, 4)
    keys_values, queries = (torch.zeros(4, *parts, 12, size).half().requires_grad_() for parts in ([2], []))
    attention(keys_values, sequences, 0, "triton", (queries, sequences)).sum().backward()


def run_network(config, dtype, capability):
    """Training and validation, with token types and without, and with the last layer whole and cut short."""
    network = PreTrainingNetwork(spec_of(config))
    in_attention = "triton" if capability >= 80 else "torch"
    network.backends = replace(fused("triton"), attention=in_attention, local_attention=in_attention)
    network.weight_copies(dtype)
    ids, real = torch.ones(2, 16, dtype=torch.int64), torch.ones(2, 16, dtype=torch.bool)
    labels = ids.where(torch.arange(16) % 8 // 2 == 1, -100)
    for trains, types in [(True, None), (False, None), (True, ids), (False, ids)]:
        with torch.autocast("cpu", dtype):
            losses = network.train(trains)(pack_targets(pack_tokens(ids, real, types), real, labels))
            whole = network.encoder(from_ids([np.arange(16)], None, torch.device("cpu")), None, network.backends)
        if trains:
            (losses.sum() + whole.sum()).backward()


def launches(capability):
    """(op, type, hidden size, a function that launches the op's kernels)."""
    usual = torch.bfloat16 if capability >= 80 else torch.float16
    shapes = [(usual, 768, 0.1)]
    if capability in EVERY_SHAPE:
        shapes += [(torch.float16, 1024, 0.1), (torch.float32, 128, 0.0)]
    for dtype, hidden_size, dropout in shapes:
        workload = Workload(
            torch.device("cpu"), dtype, hidden_size, hidden_size // 64, 4 * hidden_size, 28996, dropout, dropout
        )
        for op in ["attention"] if capability == ATTENTION_ALONE and hidden_size != 768 else OPS:
            if op not in MODERN_OPS and (op != "attention" or capability >= 80):
                yield op, dtype, hidden_size, partial(run_case, op, workload)
    workload = Workload(torch.device("cpu"), usual, 768, 12, 3072, 28996, 0.0, 0.0)
    yield "adamw", usual, 768, lambda: list(adamw_results("triton", workload.device, usual))
    if capability < 80:
        yield "gather", usual, 768, partial(run_efficient_attention, workload)
    dropout = 0.1 if capability in (70, 90) else 0.0  # The published ModernBERT has none.
    workload = Workload(torch.device("cpu"), usual, 768, 12, 1152, 28996, dropout, dropout)
    for op in MODERN_OPS:
        if op != "local_attention" or capability >= 80:
            yield op, usual, 768, partial(run_case, op, workload)
    if capability >= 80 and capability in EVERY_SHAPE:
        for size in (32, 128):
            yield "attention", torch.float16, 12 * size, partial(run_last_layer_attention, size)
    # Last, so that all it is shown to compile is what the start-up checks missed.
    sizes = {"vocab_size": 28996, "num_hidden_layers": 2}
    special_tokens = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    modern = ModernBertConfig(**sizes, **special_tokens, mlp_dropout=dropout, attention_dropout=dropout)
    for config in (BertConfig(**sizes), modern):
        yield "unchecked", usual, 768, partial(run_network, config, usual, capability)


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
    for op, dtype, hidden_size, launch in launches(capability):
        known = len(compiled)
        launch()
        for kernel in list(compiled.values())[known:]:
            print(json.dumps({"op": op, "dtype": str(dtype), "width": hidden_size, **resources(kernel)}))


if __name__ == "__main__":
    main(int(sys.argv[1]))

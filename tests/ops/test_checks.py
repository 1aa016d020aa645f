"""The start-up check reaches what a run reaches, and stops at an error that loses the GPU."""

from dataclasses import replace

import pytest
import torch

from spanbert_fast import InputError
from spanbert_fast.ops import checks
from spanbert_fast.ops.backend import OPS, launchers
from spanbert_fast.ops.cases import Workload
from spanbert_fast.runtime import faults

pytestmark = pytest.mark.only("triton-fp16")


@pytest.fixture
def workload(backend, device, dtype, monkeypatch):
    """In the interpreter too, the cases are those that a GPU gets."""
    cases = checks.check_cases
    monkeypatch.setattr(checks, "check_cases", lambda op, workload, is_full_size: cases(op, workload, True))
    return Workload(device, dtype, 64, 1, 256, 50, 0.1, 0.1)


def skip_if_absent(op, device):
    if op.endswith("attention") and device.type == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("the attention kernel is for sm_80 and later")


@pytest.mark.parametrize("op", [*OPS, "adamw"])
def test_right_kernels_pass(workload, op):
    skip_if_absent(op, workload.device)
    assert checks.find_problem(op, "triton", workload) is None


def past_one_turn(module, tensor):
    return len(tensor) > launchers(module, "triton").rows_in_a_turn(tensor.shape[1], tensor.device)


# The op, its module and launcher, when that goes wrong, and the argument that is then left unread.
PROBLEMS = {
    "512 tokens with dropout": (
        "attention", "attention", "attention_forward",
        lambda *x: x[4].longest_key_sequence == 512 and x[5].row_salts is not None, 0,
    ),
    "attention without dropout": ("attention", "attention", "attention_forward", lambda *x: x[5].row_salts is None, 0),
    "a norm without dropout": ("residual_norm", "norm", "residual_norm_forward", lambda *x: x[7].row_salts is None, 2),
    "the last layer's local queries": (
        "local_attention", "attention", "attention_forward", lambda *x: x[4].query_tokens is not None, 0,
    ),
    "pre-norm's second turn": ("pre_norm", "norm", "pre_norm_backward", lambda *x: past_one_turn("tiling", x[0]), 3),
    "the gate without dropout": ("gated_gelu", "gelu", "gated_gelu", lambda *x: x[3].row_salts is None, 0),
    "token types": ("embedding_norm", "norm", "embedding_norm_forward", lambda *x: x[1][2] is not None, 2),
    "the norm's second turn": ("residual_norm", "norm", "norm_backward", lambda *x: past_one_turn("tiling", x[0]), 3),
    "GeLU's second turn": ("bias_gelu", "gelu", "gelu_backward", lambda *x: past_one_turn("gelu", x[0]), 0),
    "SBO's second turn": ("sbo_head", "sbo_head", "gelu_norm_backward", lambda *x: past_one_turn("tiling", x[5]), 5),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_fault_that_only_real_sizes_or_variants_show_is_found(workload, monkeypatch, problem):
    op, module, name, goes_wrong, index = PROBLEMS[problem]
    skip_if_absent(op, workload.device)
    right = getattr(launchers(module, "triton"), name)

    def planted(*arguments):
        if goes_wrong(*arguments):
            arguments = list(arguments)
            arguments[index] = arguments[index].clone()
            real = len(arguments[index]) - (checks._PADDING if module == "attention" else 0)
            arguments[index][3 * real // 4 :] = 0
        return right(*arguments)

    monkeypatch.setattr(launchers(module, "triton"), name, planted)
    assert "disagrees with PyTorch" in checks.find_problem(op, "triton", workload)


@pytest.mark.slow
@pytest.mark.parametrize("op", ["attention", "local_attention"])
def test_filler_that_attention_leaves_unwritten_is_found(workload, monkeypatch, op):
    skip_if_absent(op, workload.device)
    kernels = launchers("attention", "triton")
    right = kernels.attention_forward

    def planted(q, k, v, out, layout, dropout):
        lse = right(q, k, v, out, layout, dropout)
        out[layout.query_offsets[-1] :] = 1
        return lse

    monkeypatch.setattr(kernels, "attention_forward", planted)
    small = replace(workload, dropout=0.0, attention_dropout=0.0)
    assert "disagrees with PyTorch" in checks.find_problem(op, "triton", small)


def test_a_fault_that_loses_the_gpu_stops_instead_of_falling_back(workload, monkeypatch):
    def faulty(*_):
        raise RuntimeError("CUDA error: an illegal memory access was encountered\nSearch for more")

    monkeypatch.setattr(launchers("gelu", "triton"), "gelu_forward", faulty)
    assert "failed to compile or run" in checks.find_problem("bias_gelu", "triton", workload)
    for module in (checks, faults):
        monkeypatch.setattr(module, "gpu_is_lost", lambda _: True)
    with pytest.raises(InputError, match="faulted in the start-up check of the bias_gelu.*illegal.*--kernels torch"):
        checks.find_problem("bias_gelu", "triton", workload)

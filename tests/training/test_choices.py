"""What runs on which GPU. The GPUs are faked; the rule is the real one."""

import sys
from dataclasses import replace

import pytest
import torch

from spanbert_fast import InputError, PretrainConfig, _cpu_ops
from spanbert_fast.ops import choice
from spanbert_fast.ops.backend import launchers
from spanbert_fast.ops.cases import Workload
from spanbert_fast.ops.choice import by_rule
from spanbert_fast.runtime.precision import DTYPES, choose_precision
from spanbert_fast.training.world import World

CPU = Workload(torch.device("cpu"), torch.float32, 32, 2, 48, 50, 0.1, 0.1)


@pytest.fixture
def fake_gpu(monkeypatch, triton):
    def install(capability, built_for=("sm_70", "sm_80", "sm_90")):
        monkeypatch.delenv("TRITON_INTERPRET", raising=False)
        monkeypatch.setattr(torch.version, "cuda", "12.6")
        answers = {"is_available": True, "device_count": 1, "get_device_capability": capability,
                   "get_device_name": "gpu", "get_arch_list": built_for, "is_bf16_supported": True}  # fmt: skip
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        monkeypatch.setattr(choice, "find_problem", lambda *_: None)

    return install


def start(**settings):
    config, device = PretrainConfig(**settings), World.from_environment().device
    precision = choose_precision(config.precision, device)
    choices = choice.choose(config.kernels, Workload(device, DTYPES[precision], 768, 12, 3072, 28996, 0.1, 0.1))
    return precision, {op: chosen.reason for op, chosen in choices.items() if chosen.backend == "torch"}


@pytest.mark.parametrize("kernels", ["auto", "triton"])
@pytest.mark.parametrize("capability", [(7, 0), (7, 5)])
def test_a_v100_or_t4_gets_fp16_and_every_kernel_but_attention(fake_gpu, capability, kernels):
    fake_gpu(capability)
    precision, plain = start(kernels=kernels)
    assert precision == "fp16" and list(plain) == ["local_attention"]
    workload = Workload(torch.device("cuda", 0), torch.float16, 768, 12, 3072, 28996, 0.1, 0.1)
    assert [by_rule(op, kernels, workload).backend for op in ("attention", "adamw")] == ["efficient", "triton"]
    assert by_rule("attention", kernels, replace(workload, hidden_size=312)).backend == "torch"  # Heads of 26.
    assert all("no tensor-core attention" in reason for reason in plain.values())


def test_a_v100_refuses_bf16_and_a_pytorch_that_was_not_built_for_it(fake_gpu):
    fake_gpu((7, 0))
    with pytest.raises(InputError, match="has no bf16"):
        start(precision="bf16")
    fake_gpu((7, 0), built_for=["sm_75", "sm_90", "sm_100a", "compute_120"])
    with pytest.raises(InputError, match="no code for the gpu .sm_70.*torch==2.14.0.cu126 --index-url"):
        start()


def test_newer_gpus_get_bf16_and_every_kernel(fake_gpu):
    fake_gpu((9, 0))
    assert start() == ("bf16", {})
    assert list(start(precision="fp32")[1]) == ["attention", "local_attention"]
    assert start(precision="fp32", kernels="triton")[1] == {}


def test_more_ranks_than_gpus_are_refused(fake_gpu, monkeypatch):
    fake_gpu((9, 0))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with pytest.raises(InputError, match="--nproc-per-node is 2, but this machine shows 1 GPU"):
        start()


@pytest.mark.parametrize(
    "problem, message", [("absent", "Triton cannot be imported"), ("old", "Triton 3.1.0 is older")]
)
def test_an_unusable_triton_is_a_fallback_for_auto_and_an_error_on_request(
    fake_gpu, monkeypatch, triton, problem, message
):
    fake_gpu((8, 0))
    if problem == "absent":
        monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.setattr(triton, "__version__", "3.1.0")
    assert [message in reason for reason in start()[1].values()] == [True] * (len(choice.OPS) - 1)  # All but `linear`.
    with pytest.raises(InputError, match=f"--kernels triton: {message}"):
        start(kernels="triton")


def test_on_the_cpu_triton_runs_only_on_request_and_interpreted(monkeypatch, triton):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert "triton" not in {chosen.backend for chosen in choice.choose("auto", CPU).values()}
    monkeypatch.delenv("TRITON_INTERPRET")
    with pytest.raises(InputError, match="there is no GPU; set TRITON_INTERPRET=1"):
        choice.choose("triton", CPU)


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem, message", [("wrong", "disagrees with PyTorch"), ("broken", "failed to compile or run")]
)
def test_a_planted_kernel_is_replaced_with_a_warning_or_stops_the_run(
    train, triton, monkeypatch, capsys, problem, message
):
    kernels = launchers("sbo_head", "triton")
    right = kernels.sum_by_span
    monkeypatch.setattr(kernels, "sum_by_span", lambda *x: right(*x) * 1.05 if problem == "wrong" else 1 / 0)
    check = choice.find_problem  # Attention is slow to check in the interpreter.
    monkeypatch.setattr(choice, "find_problem", lambda op, *x: None if "attention" in op else check(op, *x))
    with pytest.raises(InputError, match=f"the sbo_head kernel {message}"):
        train(kernels="triton")
    by_rule = choice.by_rule  # What `auto` would try on a GPU.
    monkeypatch.setattr(choice, "by_rule", lambda op, _, workload: by_rule(op, "triton", workload))
    train(steps=1, batch_size=1)
    err = capsys.readouterr().err
    lines = {line[11:].split()[0]: line for line in err.splitlines() if len(line) > 11}
    assert f"warning: sbo_head falls back to PyTorch, which is slower: the sbo_head kernel {message}" in err
    assert lines["sbo_head"].split()[1] == "torch"
    assert lines["cross_entropy"].split()[1] == "triton"


@pytest.mark.parametrize(
    "threads, dropout, ours",
    [
        (1, 0.0, list(choice.OPS[1:])),
        (2, 0.1, ["embedding_norm", "attention", "residual_norm"]),
        (2, 0.0, []),
        (64, 0.1, []),
    ],
)
def test_a_build_with_one_thread_keeps_only_the_kernels_that_beat_pytorch_s_threads(
    monkeypatch, threads, dropout, ours
):
    monkeypatch.setattr(_cpu_ops, "THREADED", False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    choices = choice.choose("auto", replace(CPU, dropout=dropout, attention_dropout=dropout))
    assert [op for op, chosen in choices.items() if chosen.backend == "cpp"] == ours
    assert not any(chosen.is_fallback for chosen in choices.values())


def test_outside_a_run_a_fallback_is_a_python_warning(monkeypatch):
    monkeypatch.setattr(launchers("gelu", "cpp"), "gelu_forward", lambda x, bias: x)
    with pytest.warns(RuntimeWarning, match="the bias_gelu kernel disagrees"):
        backends = choice.automatic_backends.__wrapped__(CPU)
    assert (backends.bias_gelu, backends.attention) == ("torch", "cpp")

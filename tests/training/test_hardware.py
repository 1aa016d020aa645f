"""The device and the precision that a command takes. The machines are faked; the rule is the real one."""

import re
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from spanbert_fast import InputError, QuestionAnswerer, RunError
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.runtime import device as hardware
from spanbert_fast.runtime import faults
from spanbert_fast.runtime import precision as precision_rule
from spanbert_fast.runtime.precision import choose_precision
from tests.support import runs
from tests.support.tasks import MODELS

CPU = torch.device("cpu")
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020). Please update your GPU driver by"
QA_MODEL = MODELS["qa"]


def add_gpu(root, driver=None, vendor="0x10de", kind="0x030200"):
    gpu = root / "sys/bus/pci/devices/0000:3b:00.0"
    gpu.mkdir(parents=True)
    (gpu / "vendor").write_text(vendor + "\n")
    (gpu / "class").write_text(kind + "\n")
    if driver:
        (gpu / "driver").symlink_to(f"../../drivers/{driver}")


def add_device_file(root):
    (root / "dev").mkdir()
    (root / "dev/nvidia0").touch()


def add_nvidia_smi(root, says="GPU 0: Tesla V100-SXM2-16GB (UUID: GPU-1)"):
    (root / "nvidia-smi").write_text(f"#!/bin/sh\necho '{says}'\n")
    (root / "nvidia-smi").chmod(0o755)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """The root folder of a machine on which CUDA cannot start."""

    def fail():
        raise RuntimeError(OLD_DRIVER)

    (root := tmp_path / "machine").mkdir()
    monkeypatch.setattr(hardware, "_ROOT", root)
    monkeypatch.setenv("PATH", str(root))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", fail)
    return root


@pytest.mark.parametrize("add", [add_device_file, add_nvidia_smi, add_gpu, lambda root: add_gpu(root, "nouveau")])
def test_a_gpu_that_cannot_start_is_refused_with_the_cause_and_the_remedies(machine, add):
    add(machine)
    with pytest.raises(InputError, match=r"too old \(found version 12020\).*driver.*cu126.*--device cpu"):
        hardware.training_device("auto")


@pytest.mark.parametrize(
    "add",
    [
        lambda root: None,
        lambda root: add_gpu(root, "nvidia"),  # A container that was given no GPU.
        lambda root: add_gpu(root, vendor="0x1002"),
        lambda root: add_gpu(root, kind="0x040300"),  # Its sound device.
        lambda root: add_nvidia_smi(root, "No devices found."),
    ],
)
def test_a_machine_with_no_nvidia_gpu_takes_the_cpu_unless_a_gpu_is_asked_for(machine, add):
    add(machine)
    assert hardware.training_device("auto") == CPU
    with pytest.raises(InputError, match="--device cuda: this machine shows no GPU"):
        hardware.training_device("cuda")


def test_a_pytorch_without_cuda_is_named_as_the_cause(machine, monkeypatch):
    add_device_file(machine)
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(InputError, match="was built without CUDA.*pip install"):
        hardware.training_device("auto")


def test_the_commands_stop_and_run_when_the_cpu_is_asked_for(machine, run, run_settings, monkeypatch, tmp_path):
    add_device_file(machine)
    pretrain = ["pretrain", *runs.flags(run_settings | {"steps": 1, "out": "run"})]
    evaluate = ["evaluate", "--model", "run/model", "--data", run_settings["data"], "--val-rows", 2]
    for command in (pretrain, evaluate):
        status, _, err = run(*command)
        assert status == 2 and "too old" in err and (tmp_path / "run").exists() == (command is evaluate)
        assert run(*command, "--device", "cpu")[0] == 0
    status, out, _ = run("doctor")
    assert status == 1 and re.search("PROBLEM +device .*too old", out)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert run(*evaluate)[0] == 0


def test_a_predictor_refuses_a_gpu_that_cannot_start(machine, capsys):
    add_device_file(machine)
    QuestionAnswerer.from_pretrained(QA_MODEL, device="cpu")
    assert capsys.readouterr().err == ""
    with pytest.raises(InputError, match="too old.*pass --device cpu"):
        QuestionAnswerer.from_pretrained(QA_MODEL)
    with pytest.raises(InputError, match="--device cuda: .*too old"):
        QuestionAnswerer.from_pretrained(QA_MODEL, device="cuda")


def test_the_manual_gives_the_install_line_of_the_refusals():
    assert hardware.INSTALL_FOR_V100 in (runs.ROOT / "docs/pretraining.md").read_text()


@pytest.mark.parametrize(
    "capabilities, expected",
    [({"avx512_bf16": True}, "bf16"), ({"amx_bf16": True}, "bf16"), ({"avx512_f": True}, "fp32"), ({}, "fp32")],
)
def test_auto_takes_bf16_only_where_the_cpu_has_it(monkeypatch, capabilities, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert [choose_precision(request, CPU) for request in ("auto", "fp32", "bf16")] == [expected, "fp32", "bf16"]


def test_auto_stays_in_fp32_for_triton_s_interpreter(monkeypatch):
    monkeypatch.setattr(precision_rule, "cpu_has_bf16", lambda: True)
    assert [choose_precision("auto", CPU, kernels) for kernels in ("triton", "torch")] == ["fp32", "bf16"]


@pytest.mark.parametrize(
    "gpu, built, is_refused",
    [((12, 0), "sm_70 sm_90", True), ((12, 0), "sm_70 sm_90 compute_90", False), ((12, 1), "sm_75 sm_120a", False)],
)
def test_a_gpu_that_is_newer_than_the_build_is_refused(monkeypatch, gpu, built, is_refused):
    monkeypatch.setattr(torch.version, "cuda", "12.6")
    for name, value in {"device_capability": gpu, "arch_list": built.split(), "device_name": "RTX 5090"}.items():
        monkeypatch.setattr(torch.cuda, f"get_{name}", lambda *_, value=value: value)
    with pytest.raises(InputError, match="too old for the RTX 5090.*driver") if is_refused else nullcontext():
        assert hardware._supported(torch.device("cuda", 0)).type == "cuda"


@pytest.mark.slow
def test_a_bf16_run_takes_every_kernel_follows_fp32_and_resumes_exactly(train, monkeypatch, capsys):
    monkeypatch.setattr(precision_rule, "cpu_has_bf16", lambda: True)
    settings = {"precision": "auto", "device": "cpu", "dropout": 0.1, "warmup_steps": 20, "micro_batch_size": 4}
    whole, log = train("whole", steps=12, **settings), capsys.readouterr().err
    assert re.search("Machine .* bf16", log) and len(re.findall(" (cpp|blas) ", log)) == 8
    train("parts", steps=5, **settings)
    resumed = train("parts", steps=12, **settings)
    assert runs.curve(resumed) == runs.curve(whole)
    torch.testing.assert_close(runs.weights(resumed), runs.weights(whole), rtol=0, atol=0)
    assert {weight.dtype for weight in runs.weights(whole).values()} == {torch.float32}
    full = runs.curve(train("fp32", steps=12, **settings | {"precision": "fp32"}))
    assert runs.curve(whole) == pytest.approx(full, rel=0.02) and runs.curve(whole) != full


def test_a_run_that_began_in_fp32_stays_in_it_on_a_cpu_with_bf16(train, monkeypatch):
    settings = {"precision": "auto", "device": "cpu", "warmup_steps": 20}
    monkeypatch.setattr(precision_rule, "cpu_has_bf16", lambda: False)
    whole, _ = train("whole", **settings), train("parts", steps=3, **settings)
    monkeypatch.setattr(precision_rule, "cpu_has_bf16", lambda: True)
    assert runs.curve(train("parts", **settings)) == runs.curve(whole) != runs.curve(train("new", **settings))


def test_a_predictor_takes_bf16_on_a_cpu_that_has_it_and_fp32_on_request(monkeypatch):
    monkeypatch.setattr(precision_rule, "cpu_has_bf16", lambda: True)
    scores = {
        name: QuestionAnswerer.from_pretrained(QA_MODEL, device="cpu", **options)("the mill", "the old mill").score
        for name, options in {"auto": {}, "bf16": {"precision": "bf16"}, "fp32": {"precision": "fp32"},
                              "plain": {"precision": "fp32", "kernels": "torch"}}.items()
    }  # fmt: skip
    assert scores["auto"] == scores["bf16"] != scores["fp32"] == pytest.approx(scores["plain"], rel=1e-5)
    assert scores["bf16"] == pytest.approx(scores["fp32"], rel=0.05)
    with pytest.raises(InputError, match="--precision is 'int4', but it must be one of auto, fp32"):
        QuestionAnswerer.from_pretrained(QA_MODEL, precision="int4")


def test_only_an_error_that_stays_counts_as_a_lost_gpu(monkeypatch):
    def faulted():
        raise RuntimeError("CUDA error: misaligned address")

    for query, expected in [(lambda: False, False), (faulted, True)]:
        monkeypatch.setattr(torch.cuda, "current_stream", lambda _, query=query: SimpleNamespace(query=query))
        assert faults.gpu_is_lost(torch.device("cuda", 0)) is expected


def test_a_fault_in_the_middle_of_a_run_names_the_plain_path(train, monkeypatch):
    def faulted(*_):
        raise RuntimeError("CUDA error: misaligned address")

    monkeypatch.setattr(PreTrainingNetwork, "forward", faulted)
    monkeypatch.setattr(faults, "gpu_is_lost", lambda _: True)
    with pytest.raises(RunError, match=r"faulted in training \(CUDA error: misaligned address\).*--kernels torch"):
        train()

"""What 16 bits cost in quality, in the products and between ranks: the demo's validation loss beside fp32's."""

import json
import statistics

import pytest
import torch

from benchmarks.real_run import train
from benchmarks.results import Result
from spanbert_fast import PretrainConfig, pretrain
from spanbert_fast.ops.matmul import Library, library


def test_bf16_learns_as_fp32_does(benchmark, report, device, small, tmp_path):
    if device.type == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no bf16")
    steps = 2 if small else 1000

    def losses(precision):
        found = []
        for seed in (0, 1):
            out = tmp_path / f"{precision}-{seed}"
            pretrain(PretrainConfig(steps=steps, batch_size=8, seq_len=128, lr=2e-3, val_share=0.1, val_every=steps,
                                    precision=precision, seed=seed, out=out))  # fmt: skip
            found.append(json.loads((out / "metrics.jsonl").read_text().splitlines()[-1])["val_loss"])
        return found

    bf16, fp32 = benchmark.pedantic(losses, ("bf16",)), losses("fp32")
    gap = statistics.mean(bf16) - statistics.mean(fp32)
    note = "fp32 {:.4f} and {:.4f}; ".format(*fp32) + f"the means differ by {gap:+.4f}, fp32's seeds by "
    note += f"{abs(fp32[0] - fp32[1]):.4f}"
    if library(device, torch.bfloat16) is Library.EMULATED:
        note += "; bf16 emulated"
    report(Result(f"validation loss: bf16, {steps:,} steps", "{:.4f} and {:.4f}".format(*bf16), note=note))


def test_gradients_sent_as_fp16_learn_as_fp32_ones_do(benchmark, report, small, tmp_path):
    """Two ranks on Gloo."""
    steps = 2 if small else 300

    def losses(flag):
        flags = [flag, f"--steps={steps}", "--batch-size=8", "--lr=2e-3", "--val-share=0.1", f"--val-every={steps}"]
        runs = [train(2, [*flags, "--device=cpu", f"--seed={seed}"], tmp_path / f"{flag}{seed}") for seed in (0, 1)]
        return [records[-1]["val_loss"] for _, records in runs]

    fp16, fp32 = benchmark.pedantic(losses, ("--compress-gradients",)), losses("--no-compress-gradients")
    case, both = f"validation loss: gradients sent as fp16, {steps:,} steps", "{:.4f} and {:.4f}".format
    report(Result(case, both(*fp16), note=f"fp32 {both(*fp32)}"))

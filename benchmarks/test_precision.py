"""What bf16 costs in quality: the demo's validation loss after 1,000 steps, beside fp32's, on two seeds each."""

import json
import statistics

import pytest
import torch

from benchmarks.results import Result
from spanbert_fast import PretrainConfig, pretrain
from spanbert_fast.ops.products import Library, library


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

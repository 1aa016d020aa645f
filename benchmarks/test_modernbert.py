"""ModernBERT's pre-training step against Transformers', and how its memory grows with the length."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from benchmarks import corpora
from benchmarks.ours import OurStep, modern_config
from benchmarks.peak_memory import peak_gib
from benchmarks.peers import Peer, in_each, padded, peer_step
from benchmarks.results import Result
from spanbert_fast.ops.backend import fused
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.world import World

ON_GPU = torch.cuda.is_available()
# The size, the length and the batch size.
STEPS = [("base", 512, 16), ("base", 4096, 2)]
if not ON_GPU:
    STEPS = [("mini", 512, 8), ("mini", 4096, 1), ("base", 512, 2), ("base", 4096, 1)]
CHOICES = {
    "an H100's choices": fused("triton"),
    "a V100's choices": replace(fused("triton"), attention="efficient", local_attention="torch"),
}


@pytest.mark.parametrize("size, tokens, batch_size", STEPS)
def test_step(race, device, precision, dtype, peer_dtypes, compiled, small, size, tokens, batch_size):
    """Both sides have the published models' dropout, which is none."""
    if small and size != "base":
        pytest.skip("shrunk, every size is the same")
    timing = {"rounds": 5, "calls": 8 if ON_GPU else 1}
    if not ON_GPU and (size, tokens) == ("base", 4096):  # A step takes a minute. Shorter cases show the best precision.
        timing, peer_dtypes = {"rounds": 2}, dict([*peer_dtypes.items()][-1:])
    length, batch_size = (tokens // 16, 1) if small else (tokens, batch_size)
    config, corpus = modern_config(size, small), corpora.full_sequences(length)
    ours = OurStep(config, corpus, World(0, 1, device), dtype, TrainingConfig(batch_size=batch_size))
    with device:
        peers = {"tuned": Peer(config, True), "tuned+compile": Peer(config, True, compiled)}
    batch = padded(corpus.batch(0, batch_size), device)
    steps = in_each(peer_dtypes, {name: peer_step(peer, batch) for name, peer in peers.items()})
    case = f"step: modern-{size}, {batch_size} x {tokens:,} tokens, {precision}"
    race(case, batch_size * length, ours, steps, note=lambda seconds: f"{1e3 * seconds['ours']:,.0f} ms", **timing)


@pytest.mark.parametrize("choices", CHOICES, ids=["h100", "v100"])
def test_memory_by_length(benchmark, report, small, choices):
    """Of one sequence in fp16, counted with fake tensors. If it is linear, each 1,024 tokens add the same."""
    pytest.importorskip("triton", reason="the count includes the Triton launchers' workspace")
    config, lengths = modern_config("base", small), (128, 256) if small else (1024, 2048, 4096, 8192)

    def ours(length, device):
        step = OurStep(
            config, corpora.full_sequences(length), World(0, 1, device), torch.float16, TrainingConfig(batch_size=1),
            CHOICES[choices],
        )  # fmt: skip
        batches = step.feed.step_batches(1)
        # A second micro-batch keeps the gradients in memory, so the peak is at the same point for every length.
        return lambda: step.stepper(1, [*batches, *batches])

    peaks = benchmark.pedantic(lambda: [peak_gib(partial(ours, length), True) for length in lengths])
    slopes = [1024 * (peaks[i] - peaks[i - 1]) / (lengths[i] - lengths[i - 1]) for i in range(1, len(lengths))]
    note = "counted: " + ", ".join(f"{peak:.2f} GiB at {n:,}" for n, peak in zip(lengths, peaks, strict=True))
    note += "; 1,024 more tokens add " + ", ".join(f"{slope:.3f}" for slope in slopes)
    report(Result(f"memory: modern-base by length, {choices}", f"{peaks[-1]:.2f} GiB", note=note))
    assert slopes[-1] < 1.15 * slopes[0] or small

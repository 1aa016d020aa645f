"""Peak memory in fp16: measured on a GPU, and otherwise counted with fake tensors on the GPU's path."""

from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

from benchmarks import corpora
from benchmarks.ours import OurStep, model_config
from benchmarks.peak_memory import CPU, GIB, peak_gib
from benchmarks.peers import Peer, padded, peer_step
from benchmarks.results import Result
from spanbert_fast.ops.backend import fused
from spanbert_fast.training import step
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.passes import EagerPasses
from spanbert_fast.training.world import World

pytest.importorskip("triton", reason="the count includes the Triton launchers' workspace")

ON_GPU = torch.cuda.is_available()
FUSED = fused("triton")


def ours(bert_config, batch_size, backends, ranks=1, **settings):
    corpus = corpora.full_sequences(512)

    def make(device):
        config = TrainingConfig(batch_size=batch_size * ranks, **settings)
        our = OurStep(bert_config, corpus, World(0, ranks, device), torch.float16, config, backends)
        return lambda: our.stepper(1, our.feed.step_batches(1))

    return make


def tuned(bert_config, batch_size, compiled=None):
    arrays = corpora.full_sequences(512).batch(0, batch_size)

    def make(device):
        with device:
            peer = Peer(bert_config, True, compiled)
        return partial(peer_step(peer, padded(arrays, device), scales_loss=False), torch.float16)

    return make


@pytest.mark.parametrize("size", ["base", "large"])
def test_peak(benchmark, report, compiled, small, size):
    bert_config = model_config(size, small)
    counted = not ON_GPU or torch.cuda.get_device_properties(0).total_memory < {"base": 14, "large": 30}[size] * GIB
    peak = benchmark.pedantic(peak_gib, (ours(bert_config, 32, FUSED if counted else None), counted))
    peers = {"tuned": tuned(bert_config, 32)} | ({} if counted else {"tuned+compile": tuned(bert_config, 32, compiled)})
    ratios = {name: peak / peak_gib(make, counted, is_peer=True) for name, make in peers.items()}
    report(Result(f"memory: {size}, batch 32", f"{peak:.2f} GiB", ratios, "counted" if counted else "measured"))


def test_ten_times_the_batch(benchmark, report, small):
    bert_config = model_config("base", small)
    peak = benchmark.pedantic(peak_gib, (ours(bert_config, 320, FUSED), True))
    ratios = {"batch 32": peak / peak_gib(ours(bert_config, 32, FUSED), True)}
    report(Result("memory: base, batch 320 at once", f"{peak:.2f} GiB", ratios, "counted"))


@pytest.mark.parametrize(
    "batch_size, settings",
    [(8, {}), (32, {"checkpoint_activations": True}), (32, {"checkpoint_activations": True, "shard_optimizer": True})],
    ids=["plain", "checkpointed", "sharded"],
)
def test_large_with_a_v100_s_choices(benchmark, report, monkeypatch, small, batch_size, settings):
    """One of eight ranks. A second micro-batch keeps the gradients in memory, as DDP's buckets do."""
    monkeypatch.setattr(step, "EagerPasses", lambda model, world, *rest: EagerPasses(model, World(0, 1, CPU), *rest))
    monkeypatch.setattr(World, "hosts", lambda *_: None)
    monkeypatch.setattr(World, "any", lambda _, flag, hosts: flag)
    make = ours(
        model_config("large", small),
        2 * batch_size,
        replace(FUSED, attention="efficient"),
        8,
        micro_batch_size=batch_size,
        **settings,
    )
    dist.init_process_group("fake", rank=0, world_size=8, store=FakeStore())
    try:
        peak = benchmark.pedantic(peak_gib, (make, True))
    finally:
        dist.destroy_process_group()
    flags = "".join(f" --{name.replace('_', '-')}" for name in settings)
    report(Result(f"memory: large on a V100, {batch_size} sequences", f"{peak:.2f} GiB", note=f"counted{flags}"))

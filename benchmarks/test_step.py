"""The whole step (data, forward, backward, optimiser) at 512 tokens, against the stock and tuned peers."""

import statistics
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks import corpora
from benchmarks.ours import OurStep, model_config
from benchmarks.peers import Peer, in_each, padded, peer_step
from benchmarks.results import Result
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.network import workload_of
from spanbert_fast.ops.backend import Backends, fused
from spanbert_fast.ops.checks import find_problem
from spanbert_fast.ops.choice import automatic_backends
from spanbert_fast.runtime.precision import DTYPES
from spanbert_fast.training import passes
from spanbert_fast.training.config import TrainingConfig
from spanbert_fast.training.metrics import peak_flops
from spanbert_fast.training.world import World

ON_GPU = torch.cuda.is_available()
TIMING = {"rounds": 5, "calls": 8} if ON_GPU else {"rounds": 5}


@pytest.fixture
def our_step(device, dtype):
    def make(bert_config, corpus, batch_size, backends=None, repeats_batch=True, dtype=dtype, **settings):
        config = TrainingConfig(batch_size=batch_size, **settings)
        return OurStep(bert_config, corpus, World(0, 1, device), dtype, config, backends, repeats_batch)

    return make


@pytest.fixture
def against_peers(race, our_step, device, precision, peer_dtypes, small, compiled):
    def run(title, size, corpus, batch_size, backends=None, precision=precision):
        dtype = DTYPES[precision]
        bert_config, batch_size = model_config(size, small), sequences_that_fit(size, batch_size, small)
        batch = padded(corpus.batch(0, batch_size), device)
        ours = our_step(bert_config, corpus, batch_size, backends, dtype=dtype)
        with device:
            peers = {
                "stock": Peer(bert_config, False),
                "tuned": Peer(bert_config, True),
                "tuned+compile": Peer(bert_config, True, compiled),
            }
        [built] = ours.feed.step_batches(1)

        def note(seconds):
            notes = [
                f"{1e3 * seconds['ours']:,.0f} ms",
                f"data wait {statistics.mean(ours.waits_s[1:] or ours.waits_s) / seconds['ours']:.2%}",
            ]
            if peak := peak_flops(device, dtype):
                notes.append(f"MFU {built.flops / seconds['ours'] / peak:.0%}")
            if batch.attention_mask is not None:
                notes.append(f"the peers pad {1 - built.tokens / batch.input_ids.numel():.0%}")
            return ", ".join(notes)

        steps = {name: peer_step(peer, batch) for name, peer in peers.items()}
        steps = in_each({precision: dtype} if ON_GPU else peer_dtypes, steps)
        variants = {}
        if not ON_GPU and dtype == torch.bfloat16:
            variants = {"ours in fp32": our_step(bert_config, corpus, batch_size, dtype=torch.float32)}
        case = f"step: {size}, batch {batch_size}, {precision}{title}"
        race(case, built.tokens, ours, steps, variants=variants, note=note, **TIMING)

    return run


def sequences_that_fit(size, batch_size, small):
    """Four models share the GPU, so a smaller GPU gets a smaller batch, which the case's name shows."""
    if not ON_GPU or size not in ("base", "large"):
        return 2 if small else batch_size
    gib = torch.cuda.get_device_properties(0).total_memory / 2**30
    states, per_sequence = (7, 0.6) if size == "base" else (20, 1.1)
    if gib < states + 4 * per_sequence:
        pytest.skip(f"four {size} models do not fit in {gib:.0f} GiB")
    return next(fewer for fewer in (batch_size, 16, 8, 4) if states + fewer * per_sequence <= gib)


@pytest.mark.parametrize("size, batch_size", [("base", 32), ("large", 32)] if ON_GPU else [("mini", 8), ("base", 2)])
def test_full_sequences(against_peers, length, size, batch_size):
    against_peers("", size, corpora.full_sequences(length), batch_size)


def test_uneven_sequences(against_peers, length):
    size, batch_size = ("base", 32) if ON_GPU else ("tiny", 8)
    against_peers(", uneven sequences", size, corpora.uneven_sequences(length), batch_size)


@pytest.mark.parametrize("kind", ["full", "uneven"])
def test_with_a_v100_s_choices(against_peers, length, device, precision, small, kind):
    if not ON_GPU and not small:
        pytest.skip("a V100's choices need a GPU")
    precision = "fp16" if ON_GPU else precision
    workload = workload_of(spec_of(model_config("base", small)), device, DTYPES[precision])
    backends = replace(automatic_backends(workload), attention="efficient" if ON_GPU else "torch")
    assert not ON_GPU or find_problem("attention", "efficient", workload) is None
    corpus = getattr(corpora, f"{kind}_sequences")(length)
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION) if ON_GPU else nullcontext():
        against_peers(
            f", {kind} sequences, all with memory-efficient attention", "base", corpus, 32, backends, precision
        )


@pytest.mark.parametrize("kind", ["full", "uneven"])
def test_bytes_moved_on_a_v100(benchmark, report, small, kind):
    """Counted on fake tensors. The peer is our step with PyTorch's ops around attention, and with PyTorch's AdamW."""
    pytest.importorskip("triton")
    from benchmarks.op_count import issued_by
    from benchmarks.shapes_only import shapes_only

    corpus, cpu = getattr(corpora, f"{kind}_sequences")(512), torch.device("cpu")

    def moved(attention, optimizer):
        backends, config = replace(fused("triton"), attention=attention), TrainingConfig(optimizer=optimizer)
        with shapes_only():
            ours = OurStep(model_config("base", small), corpus, World(0, 1, cpu), torch.float16, config, backends)
            [batch] = ours.feed.step_batches(1)
            if attention == "torch":  # Those ops are to pad full sequences too.
                vars(batch.inputs.tokens.sequences)["padding"] = 128
            return issued_by(lambda: ours.stepper(1, [batch])).bytes_moved.total()

    ours = benchmark.pedantic(moved, ("efficient", "auto"))
    ratios = {"with PyTorch's padding and AdamW": ours / moved("torch", "torch")}
    report(Result(f"bytes moved: base on a V100, {kind} sequences", f"{ours / 1e9:.1f} GB", ratios, "counted"))


@pytest.mark.parametrize("size, batch_size", [("base", 32), ("mini", 8)])
def test_cuda_graphs(race, our_step, device, peer_dtypes, compiled, length, small, size, batch_size):
    """Where launches dominate, the peer is also compiled whole into graphs of its own. For base that takes minutes."""
    if not ON_GPU:
        pytest.skip("CUDA graphs need a GPU")
    bert_config, corpus = model_config(size, small), corpora.full_sequences(length)
    batch_size = sequences_that_fit(size, batch_size, small)
    graphed, eager = (our_step(bert_config, corpus, batch_size, cuda_graphs=on) for on in (True, False))
    with device:
        peers = {"tuned+compile": Peer(bert_config, True, compiled)}
        if size == "mini":
            peers["tuned+graphs"] = torch.compile(Peer(bert_config, True), mode="reduce-overhead")
    batch = padded(corpus.batch(0, batch_size), device)
    steps = in_each(peer_dtypes, {name: peer_step(peer, batch) for name, peer in peers.items()})
    case = f"step: {size}, batch {batch_size}, CUDA graphs"
    race(case, batch_size * length, graphed, steps, variants={"ours without": eager}, **TIMING)


@pytest.mark.parametrize("kind", ["bf16", "fp16"])
def test_ops_issued(benchmark, report, small, kind):
    """For a step of base on a GPU, counted on fake tensors. Each costs the host some microseconds."""
    pytest.importorskip("triton")
    from benchmarks.op_count import TRITON, count_ops
    from benchmarks.shapes_only import shapes_only

    bert_config, corpus, cpu = model_config("base", small), corpora.full_sequences(512), torch.device("cpu")
    with shapes_only():
        ours = OurStep(bert_config, corpus, World(0, 1, cpu), DTYPES[kind], TrainingConfig(), fused("triton"))
        batches = ours.feed.step_batches(1)
        counts = benchmark.pedantic(count_ops, (lambda: ours.stepper(1, batches),))
        further = count_ops(lambda: ours.stepper(1, batches * 2)) - counts
    multiplied = sum(counts[name] for name in ("mm", "addmm", "addmm_"))
    note = f"{multiplied} products, {counts[TRITON]} Triton launches, {counts['sum']} sums, {counts['_to_copy']} casts"
    additions = further["add_"] + further["_foreach_add_"]
    note += f"; a further micro-batch is {further.total()} ops, of which {additions} add to the step's totals"
    report(Result(f"ops issued: base, {kind}", f"{counts.total()} ops", note=f"counted: {note}"))


def test_accumulation(race, our_step, length, small):
    size, batch_size = ("base", 16) if ON_GPU else ("tiny", 4)
    make = partial(our_step, model_config(size, small), corpora.full_sequences(length), batch_size)
    ours, plain = (make(micro_batch_size=batch_size // 4) for _ in range(2))

    def by_autograd():
        with patch.object(passes, "set_totals_aside", lambda _: None):
            plain()

    case = f"step: {size}, batch {batch_size} in four micro-batches"
    race(case, batch_size * length, ours, {"added by autograd": by_autograd}, **TIMING)


def test_ten_times_the_batch(race, our_step, length, small):
    size, batch_size = ("mini", 32) if ON_GPU else ("tiny", 4)
    bert_config, corpus = model_config(size, small), corpora.full_sequences(length)
    large, usual = our_step(bert_config, corpus, 10 * batch_size), our_step(bert_config, corpus, batch_size)
    variants = {f"ten steps of batch {batch_size}": lambda: [usual() for _ in range(10)]}
    case = f"step: {size}, batch {10 * batch_size}"
    race(case, 10 * batch_size * length, large, {}, variants=variants, **TIMING | {"rounds": 2})


def test_fused_training_follows_the_plain_model(benchmark, report, our_step, dtype, small):
    bert_config = model_config(
        "mini" if ON_GPU else "tiny", small, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0
    )
    bert_config.vocab_size, steps = len(corpora.tokenizer()), 5 if small else 300
    fused, plain = (
        our_step(bert_config, corpora.uneven_sequences(128), 16 if ON_GPU else 2, path, False, lr=3e-4)
        for path in (None, Backends())
    )
    for run in (fused, plain):  # Low enough for neither to skip a step, which would part the curves.
        run.stepper.optimizer.loss_scale.clamp_(max=4096)
    ours, theirs = benchmark.pedantic(fused.losses, (steps,)), plain.losses(steps)
    gap, (mlm, sbo) = (ours - theirs).abs().max().item(), ours[-20:].mean(0).tolist()
    report(
        Result(
            f"curve: {steps} steps, fused and plain",
            f"MLM {mlm:.3f}, SBO {sbo:.3f}",
            note=f"largest gap {gap:.1e} nats",
        )
    )
    assert gap < (0.1 if dtype == torch.bfloat16 else 0.05)
    assert fused.stepper.optimizer.applied == plain.stepper.optimizer.applied


def test_profile(benchmark, report, our_step, length, small):
    size, batch_size = ("base", 32) if ON_GPU else ("mini", 8)
    batch_size = sequences_that_fit(size, batch_size, small)
    ours = our_step(model_config(size, small), corpora.full_sequences(length), batch_size)
    ours.losses(2).cpu()
    with torch.profiler.profile() as profiler:
        benchmark.pedantic(lambda: ours.losses(3).cpu())
    events = profiler.key_averages()
    if ON_GPU:
        kernels = [event for event in events if event.device_type == torch.autograd.DeviceType.CUDA]
        times = {event.key: event.self_device_time_total for event in kernels if not event.is_user_annotation}
    else:
        times = {event.key: event.self_cpu_time_total for event in events}
    total = sum(times.values())
    top = sorted(times.items(), key=lambda item: -item[1])[: 16 if ON_GPU else 10]
    shares = ", ".join(f"{name[:60]} {time / total:.1%}" for name, time in top)
    report(Result(f"profile: {size}, batch {batch_size}", f"{total / 3e3:,.0f} ms busy", note=shares))

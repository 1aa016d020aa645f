"""What makes a step fast or lean must leave its result as it is."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from spanbert_fast import PretrainConfig, RunError
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.model import batch as batches
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.ops import matmul as products
from spanbert_fast.ops.attention import attention
from spanbert_fast.ops.backend import Backends, fused
from spanbert_fast.pretraining import run as pretraining_run
from spanbert_fast.pretraining.run import load_micro_batch
from spanbert_fast.training import graphs, metrics
from spanbert_fast.training.feed import Feed
from spanbert_fast.training.optimizer import Optimizer, Schedule
from spanbert_fast.training.step import Stepper
from spanbert_fast.training.world import World
from tests.support import runs, text
from tests.support.models import small_config
from tests.support.stores import store_of

CPU = torch.device("cpu")
TRITON = fused("triton")
BERT = small_config(hidden_dropout_prob=0.1, attention_probs_dropout_prob=0.1)


@pytest.fixture(scope="module")
def corpus(tokenizer, tmp_path_factory):
    return Corpus([store_of(text.documents(40), tokenizer, tmp_path_factory.mktemp("store"))], tokenizer, 24, seed=0)


def start(corpus, device, dtype, backends=None, **settings):
    """A stepper, and its feed of two micro-batches a step."""
    world, config = World(0, 1, device), PretrainConfig(**settings)
    torch.manual_seed(0)
    network = PreTrainingNetwork(spec_of(BERT))
    network.backends = backends
    adamw = backends.embedding_norm if backends else "torch"
    network = network.to(device) if device != CPU else network
    optimizer = Optimizer(network, config, Schedule(3e-3, 2, 50), world, dtype, (), adamw)
    feed = Feed(partial(load_micro_batch, corpus, network.spec, device), 8, 4, world)
    return Stepper(network, optimizer, world, dtype, config.seed, config.cuda_graphs), feed


class RefusesHostReads(TorchDispatchMode):
    """Fake tensors have no values to read, except those made from constants."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags), operation
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    "backends", [TRITON, replace(TRITON, attention="efficient"), Backends()], ids=["H100", "V100", "plain"]
)
def test_a_step_never_reads_a_value_from_the_device(corpus, triton, backends):
    from benchmarks.shapes_only import shapes_only

    with shapes_only():
        stepper, feed = start(corpus, CPU, torch.float16, backends)
        meter, step_batches = metrics.Meter(("mlm", "sbo"), feed.world, torch.float16), feed.step_batches(1)
        with RefusesHostReads():
            meter.add(result := stepper(1, step_batches), 0.0)
            with pytest.raises(AssertionError, match="_local_scalar_dense"):
                result.update.grad_norm.item()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_step_of_twelve_layers_issues_at_most_385_ops_and_accumulates_in_its_products(
    corpus, triton, monkeypatch, dtype
):
    from benchmarks.op_count import count_ops
    from benchmarks.shapes_only import shapes_only

    monkeypatch.setattr(BERT, "num_hidden_layers", 12)
    with shapes_only():
        stepper, feed = start(corpus, CPU, dtype, TRITON)
        parts = feed.step_batches(1)
        one, two = (count_ops(partial(stepper, 1, parts[:count])) for count in (1, 2))
    assert one["Triton"] == 121 and one["randint"] == 1 and one.total() <= 385
    assert not {"_fused_adamw_", "_foreach_copy_"} & set(one)
    further = two - one
    assert further["addmm"] - one["addmm"] == 49 and further["_foreach_add_"] == further["add_"] == 1
    assert further.total() < one.total() - 20 and "clone" not in further


def test_on_a_v100_full_sequences_reach_attention_as_views_and_others_by_one_gather_each_way(triton):
    from benchmarks.op_count import count_ops
    from benchmarks.shapes_only import shapes_only

    def ops(lengths):
        offsets = np.cumsum([0, *lengths], dtype=np.int32)
        sequences = batches._sequences(offsets, 128, 128, CPU)
        projected, d_out = torch.empty(128, 3, 2, 8, requires_grad=True), torch.empty(128, 2, 8)

        def layer():
            torch.autograd.grad(attention(projected, sequences, 0.1, "efficient"), projected, d_out)

        layer()  # The first layer makes the batch's indices and its mask.
        return count_ops(layer)

    with shapes_only():
        kernels = {"_efficient_attention_forward": 1, "_efficient_attention_backward": 1}
        assert ops([64, 64]) == kernels and ops([64, 61]) == ops([70, 58]) == kernels | {"Triton": 4}


@pytest.mark.parametrize("backends", [fused("cpp"), Backends()], ids=["fused", "plain"])
def test_accumulated_gradients_are_autograd_s_sums(corpus, backends):
    stepper, feed = start(corpus, CPU, torch.float32, backends)
    network, weights = stepper._model.eval(), torch.tensor([0.3, 2.0])
    inputs = [part.inputs for step in (1, 2) for part in feed.step_batches(step)]
    expected = torch.autograd.grad(sum(network(part) @ weights for part in inputs), list(network.parameters()))
    for number, part in enumerate(inputs):
        stepper._passes.run(part, weights, is_last=number == 3)
    torch.testing.assert_close([p.grad for p in network.parameters()], list(expected), rtol=1e-4, atol=1e-4)


def test_a_bf16_step_on_the_cpu_casts_no_activation_of_the_encoder_and_no_weight(corpus, monkeypatch):
    """What is left is one cast for each weight's gradient, since PyTorch has no product that gives fp32 there."""
    monkeypatch.setattr(products, "library", lambda *_: products.Library.ONEDNN_BF16)
    stepper, feed = start(corpus, CPU, torch.bfloat16, fused("cpp"))
    [batch, _], casts = feed.step_batches(1), []

    class NotesCasts(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if operation is torch.ops.aten._to_copy.default and args[0].ndim > 1:
                casts.append((args[0].dtype, tuple(args[0].shape)))
            return operation(*args, **(kwargs or {}))

    with NotesCasts():
        stepper(1, [batch])
    assert (torch.bfloat16, (48, 32)) in casts and batch.tokens not in {shape[0] for _, shape in casts}
    # The span positions, which are a product's input; the targets' weights; and the gradient of the positions' table.
    assert [shape for dtype, shape in casts if dtype == torch.float32] == [
        (32, 200),
        (2, 2 * batch.counts[0]),
        (32, 32),
    ]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_step_never_waits_for_the_gpu(corpus, device):
    stepper, feed = start(corpus, device, torch.float16)
    stepper(1, feed.step_batches(1))
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = stepper(2, feed.step_batches(2))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert result.losses.isfinite().all()


class ReplaysByRunningAgain:
    """Like a graph, it sees only the tensors and the integers that it was recorded with."""

    def warm_up(self, work):
        return work()

    def record(self, work):
        return work


@pytest.mark.slow
@pytest.mark.parametrize("kernels, dtype", [("auto", torch.float16), ("auto", torch.float32), ("torch", torch.float32)])
def test_graphs_give_the_eager_losses_with_accumulation_and_dropout(corpus, device, monkeypatch, kernels, dtype):
    if device == CPU:
        monkeypatch.setattr(graphs, "Recorder", ReplaysByRunningAgain)
        monkeypatch.setattr(pretraining_run, "wants_few_shapes", lambda _: True)
    curves = []
    for cuda_graphs in (False, True):
        backends = Backends() if kernels == "torch" else None
        stepper, feed = start(corpus, device, dtype, backends, cuda_graphs=cuda_graphs)
        results = [stepper(step, parts) for step, parts, _ in feed.prefetch(range(1, 31))]
        curves.append(
            [value for result in results for value in (*result.losses.tolist(), result.update.grad_norm.item())]
        )
    assert curves[1] == pytest.approx(curves[0], rel=5e-3 if dtype == torch.float16 else 1e-3)
    assert 1 <= len(stepper._passes._graphs) <= 12  # Of 60 micro-batches.


def test_checkpointed_activations_give_the_same_run_with_dropout_and_keep_less(train, monkeypatch):
    curves, kept = [], []
    runs.before_step(monkeypatch, lambda _: kept.__setitem__(-1, 0))  # Only the last step counts.
    for on in (False, True):
        kept.append(0)
        with torch.autograd.graph.saved_tensors_hooks(partial(_count_into, kept), lambda tensor: tensor):
            curves.append(runs.curve(train(str(on), dropout=0.1, checkpoint_activations=on)))
    assert curves[1] == pytest.approx(curves[0], rel=1e-5) and kept[1] < 0.8 * kept[0]


def _count_into(totals, tensor):
    totals[-1] += tensor.nbytes
    return tensor.detach()


@pytest.mark.slow
def test_the_fastest_path_follows_the_plain_one_for_hundreds_of_steps(train):
    fast, plain = (train(kernels, kernels=kernels, steps=300, lr=1e-3) for kernels in ("auto", "torch"))
    assert runs.curve(fast) == pytest.approx(runs.curve(plain), rel=2e-3) and runs.curve(fast) != runs.curve(plain)


def test_the_flop_count_is_pytorch_s_own_and_leaves_filler_out(tokenizer, tmp_path, monkeypatch):
    corpus = Corpus([store_of(["the old mill " * 100], tokenizer, tmp_path)], tokenizer, 62, seed=0)
    network, batch = (
        PreTrainingNetwork(spec_of(BERT)),
        load_micro_batch(corpus, spec_of(BERT), CPU, 0, 1),
    )  # One sequence: no padding.
    network.backends = Backends()
    with FlopCounterMode(display=False) as counter:
        network(batch.inputs).sum().backward()
    assert batch.flops == counter.get_total_flops()
    monkeypatch.setattr(pretraining_run, "wants_few_shapes", lambda _: True)
    assert load_micro_batch(corpus, spec_of(BERT), CPU, 0, 1).flops == batch.flops


@pytest.mark.parametrize(
    "name, tflops",
    [("Tesla V100-SXM2-16GB", 125), ("Tesla V100-PCIE-32GB", 112), ("NVIDIA H100 80GB HBM3", 989),
     ("NVIDIA A100-SXM4-80GB", 312), ("NVIDIA RTX A1000", None), ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None)],
)  # fmt: skip
def test_known_gpus_have_a_peak(monkeypatch, name, tflops):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: name)
    assert metrics.peak_flops(torch.device("cuda"), torch.float16) == (tflops and tflops * 1e12)


def test_the_log_shows_flops_utilisation_on_a_known_gpu(train, monkeypatch, capsys):
    monkeypatch.setattr(metrics, "peak_flops", lambda *_: 1e9)
    monkeypatch.setattr(
        pretraining_run, "training_flops", lambda _, arrays, sbo: 1000 * int(arrays["sequence_offsets"][-1])
    )
    for record in runs.metrics(train()):
        assert record["mfu"] == pytest.approx(record["tokens_per_s"] * 1000 / 1e9)
    assert "MFU" in capsys.readouterr().err


def test_running_out_of_memory_names_the_flags_that_help(train, monkeypatch, device):
    monkeypatch.setattr(PreTrainingNetwork, "forward", lambda *_: torch.empty(2**58, device=device))
    with pytest.raises(RunError, match="out of memory.*add --checkpoint-activations"):
        train()

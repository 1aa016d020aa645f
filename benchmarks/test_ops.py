"""Each op, forward and backward, at base's sizes, against PyTorch eager and compiled and against SDPA."""

import importlib.util
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks import corpora
from benchmarks.ours import model_config
from benchmarks.peers import Peer, padded
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.network import workload_of
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.ops.backend import OPS
from spanbert_fast.ops.cases import Cases, both_passes
from spanbert_fast.ops.choice import automatic_backends, choose_one
from spanbert_fast.pretraining.run import load_micro_batch

ON_GPU = torch.cuda.is_available()
BATCH_SIZE = 32 if ON_GPU else 2
TIMING = {"rounds": 7, "calls": 10 if ON_GPU else 1, "is_op": True}


@pytest.fixture
def bert_config(small):
    return model_config("base", small)


@pytest.fixture
def workload(bert_config, device, dtype):
    return workload_of(spec_of(bert_config), device, dtype)


@pytest.fixture
def peer_workloads(workload, peer_dtypes):
    return {kind: replace(workload, dtype=dtype) for kind, dtype in peer_dtypes.items()}


@pytest.fixture(params=["triton", "cpp"])
def backend(request):
    if request.param == "triton" and not ON_GPU:
        pytest.skip("with no GPU the Triton kernels can only be interpreted, and that is never timed")
    if request.param == "cpp" and ON_GPU:
        pytest.skip("the C++ kernels are timed where there is no GPU")
    return request.param


def require(op, backend, workload):
    choice = choose_one(op, "auto", workload)
    assert not choice.is_fallback, choice.reason
    if choice.backend != backend:
        pytest.skip(f"{op} is left to PyTorch: {choice.reason}")


@pytest.mark.parametrize("op", [op for op in OPS if op not in ("attention", "linear")])
def test_op(race, compiled, workload, peer_workloads, length, backend, op):
    """ModernBERT's ops get BERT's sizes and dropout too, and a window of 64."""
    workload = replace(workload, windows=(64,))
    require(op, backend, workload)
    case = getattr(Cases(workload, [length] * BATCH_SIZE), op)()
    peers = {}
    for kind, theirs in peer_workloads.items():
        their_case = getattr(Cases(replace(theirs, windows=(64,)), [length] * BATCH_SIZE), op)()
        plain = partial(their_case.run, "torch")
        peers[f"eager {kind}"] = both_passes(theirs, plain, *their_case.inputs)
        peers[f"compiled {kind}"] = both_passes(theirs, compiled(plain), *their_case.inputs)
    ours = both_passes(workload, partial(case.run, backend), *case.inputs)
    race(f"op: {op} ({backend})", BATCH_SIZE * length, ours, peers, **TIMING)


@pytest.mark.parametrize("layout", ["full", "uneven"])
def test_attention(race, compiled, workload, peer_workloads, length, backend, layout):
    require("attention", backend, workload)
    shortest = length if layout == "full" else length / 4
    lengths = np.linspace(length, shortest, BATCH_SIZE, dtype=int).tolist()
    case, device = Cases(workload, lengths).attention(), workload.device
    shape = (BATCH_SIZE, length, workload.heads, workload.hidden_size // workload.heads)
    visible = torch.arange(length, device=device) < torch.tensor(lengths, device=device).view(-1, 1, 1, 1)
    sdpa = partial(F.scaled_dot_product_attention, attn_mask=None if layout == "full" else visible, dropout_p=0.1)

    def through(kind, *inputs):
        with sdpa_kernel(getattr(SDPBackend, kind)):
            return sdpa(*inputs)

    peers = {}
    for name, theirs in peer_workloads.items():
        qkv = [torch.randn(shape, device=device, dtype=theirs.dtype).transpose(1, 2).requires_grad_() for _ in range(3)]
        peers[f"SDPA compiled {name}"] = both_passes(theirs, compiled(sdpa), *qkv)
        for kind in ("FLASH_ATTENTION", "CUDNN_ATTENTION", "EFFICIENT_ATTENTION", "MATH"):
            peer = both_passes(theirs, partial(through, kind), *qkv)
            try:
                peer()
            except RuntimeError:  # This back end does not take this GPU, a mask or dropout.
                continue
            peers[f"SDPA {kind.partition('_')[0].lower()} {name}"] = peer
    ours = both_passes(workload, partial(case.run, backend), *case.inputs)
    race(f"op: attention, {layout} sequences ({backend})", sum(lengths), ours, peers, **TIMING)


def test_both_heads_with_their_loss(race, compiled, bert_config, workload, peer_workloads, length, backend):
    require("cross_entropy", backend, workload)
    bert_config.num_hidden_layers, device, corpus = 1, workload.device, corpora.full_sequences(length)
    with device:
        network = PreTrainingNetwork(spec_of(bert_config))
        peers = {"eager": Peer(bert_config, True), "compiled": Peer(bert_config, True, compiled)}
        if ON_GPU and importlib.util.find_spec("liger_kernel"):
            from liger_kernel.transformers import LigerFusedLinearCrossEntropyLoss

            peers["Liger"], liger = Peer(bert_config, True), LigerFusedLinearCrossEntropyLoss()
            peers["Liger"].linear_loss = lambda hidden, weight, bias, labels: liger(weight, hidden, labels, bias)
    batch = load_micro_batch(corpus, spec_of(bert_config), device, 0, BATCH_SIZE).inputs
    backends = automatic_backends(workload)
    # All start from the same states, those of the targets and the boundaries.
    states = torch.randn(
        batch.queries.sequences.tokens, bert_config.hidden_size, device=device, dtype=workload.dtype
    ).requires_grad_()
    arrays = corpus.batch(0, BATCH_SIZE)
    their_batch = padded(arrays | {"queries": np.arange(len(arrays["queries"]))}, device)
    ours = both_passes(workload, lambda x, model: model.head_losses(x, batch, backends).mean(), states, network)
    theirs = {
        f"{name} {kind}": both_passes(
            peer_workload,
            lambda x, model: model.heads(x, their_batch),
            states.detach().to(peer_workload.dtype).requires_grad_(),
            peer,
        )
        for name, peer in peers.items()
        for kind, peer_workload in peer_workloads.items()
    }
    race(f"op: both heads with their loss ({backend})", BATCH_SIZE * length, ours, theirs, **TIMING)

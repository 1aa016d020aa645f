"""The real step on fake CUDA tensors: all that can be run of a GPU's path without one."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from transformers import ModernBertConfig

from spanbert_fast import PretrainConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.formats.questions import GivenAnswer, Question
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.model.sequence import EncodedText
from spanbert_fast.ops.backend import Backends, fused
from spanbert_fast.pretraining.run import load_micro_batch
from spanbert_fast.tasks.classification.decoding import Output
from spanbert_fast.tasks.classification.head import ClassifierNetwork
from spanbert_fast.tasks.qa.encoding import WindowConfig, WindowCutter
from spanbert_fast.tasks.qa.head import QaNetwork
from spanbert_fast.tasks.qa.samples import QaSamples
from spanbert_fast.tasks.qa.targets import windows_and_targets
from spanbert_fast.tasks.training import SequenceSamples
from spanbert_fast.training.optimizer import Optimizer, Schedule
from spanbert_fast.training.step import Stepper
from spanbert_fast.training.world import World
from tests.support import text
from tests.support.families import FUSED
from tests.support.models import small_config
from tests.support.needs import unavailable
from tests.support.stores import store_of

SPEC = spec_of(small_config()).with_dropout(0.1)
MODERN_SPEC = spec_of(ModernBertConfig(vocab_size=len(text.PIECES), pad_token_id=0, **FUSED["modernbert"][1]))
GPUS = {
    "H100": (fused("triton"), torch.bfloat16),
    "V100": (replace(fused("triton"), attention="efficient", local_attention="torch"), torch.float16),
    "plain": (Backends(), torch.float16),
}


@pytest.fixture
def fake(triton):
    if torch.cuda.is_available():
        pytest.skip("here the other tests run on a real GPU")
    if not torch.version.cuda:
        unavailable("needs a CUDA build of PyTorch")
    from tests.support import fake_cuda

    return fake_cuda


@pytest.fixture(params=["pre-training", "pairs", "qa", "classification", "modernbert"])
def job(request, tokenizer, tmp_path):
    """A way to make the network, and one to make a micro-batch on a device."""
    if request.param == "qa":
        question = Question("", "the mill", "the old mill " * 5, ("old",), (GivenAnswer("old", 4),))
        cutter = WindowCutter(TextEncoder(tokenizer), 64, WindowConfig(window_step=8, max_question=8))
        samples = QaSamples(*windows_and_targets([question] * 3, cutter), SPEC, cutter, 4)
        return partial(QaNetwork, SPEC), partial(samples.micro_batch, [0, 1, 2])
    if request.param == "classification":
        samples = SequenceSamples(
            [EncodedText(np.arange(length, dtype=np.int32), 2) for length in (5, 9)], [0, 1], SPEC
        )
        return partial(ClassifierNetwork, SPEC, Output(["a", "b"])), partial(samples.micro_batch, [0, 1])
    nsp = request.param == "pairs"
    corpus = Corpus([store_of(text.documents(40), tokenizer, tmp_path)], tokenizer, 24, seed=0, has_pairs=nsp)
    spec = MODERN_SPEC.with_dropout(0.1) if request.param == "modernbert" else SPEC
    return partial(PreTrainingNetwork, spec, nsp=nsp), lambda device: load_micro_batch(corpus, spec, device, 0, 4)


@pytest.mark.slow
@pytest.mark.parametrize("gpu", GPUS)
def test_a_step_stays_on_the_gpu_and_gives_each_weight_an_fp32_gradient(fake, job, gpu, monkeypatch):
    (make_network, make_batch), (backends, dtype), launched, seen = job, GPUS[gpu], [], {}
    world, config, update = World(0, 1, fake.CUDA), PretrainConfig(), Optimizer.step

    def note_gradients(optimizer):
        seen.update({name: (p.grad.shape, p.grad.dtype, p.grad.device) for name, p in network.named_parameters()})
        return update(optimizer)

    monkeypatch.setattr(Optimizer, "step", note_gradients)
    with fake.fake_cuda(launched):
        with fake.CUDA:
            network = make_network()
        network.backends = backends
        optimizer = Optimizer(network, config, Schedule(1e-3, 2, 9), world, dtype, (), backends.embedding_norm)
        stepper = Stepper(network, optimizer, world, dtype, config.seed, config.cuda_graphs)
        result = stepper(1, [make_batch(fake.CUDA), make_batch(fake.CUDA)])
        with stepper.evaluating():
            assert torch.get_autocast_dtype("cuda") == dtype and torch.is_autocast_enabled("cuda")
            losses = network(make_batch(fake.CUDA).inputs)
    assert seen == {name: (p.shape, torch.float32, fake.CUDA) for name, p in network.named_parameters()}
    assert {value.device for value in (losses, result.losses, result.work, *result.update)} == {fake.CUDA}
    norm_backward = "_pre_norm_backward" if network.spec.is_gated else "_norm_backward"
    assert (norm_backward in launched, "_backward_keys" in launched) == (gpu != "plain", gpu == "H100")
    assert (launched.count("_adamw"), "_gather_rows" in launched) == (gpu != "plain", gpu == "V100")


def test_a_tensor_left_on_the_cpu_is_noticed(fake):
    with fake.fake_cuda([]), pytest.raises(RuntimeError, match="two (different )?devices"):
        torch.ones(3, device=fake.CUDA) + torch.ones(3)

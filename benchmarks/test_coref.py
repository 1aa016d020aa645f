"""The paper's coreference head against its plain transcription, and the memory of training large on a long document."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import accumulate
from unittest.mock import patch

import numpy as np
import pytest
import torch

from benchmarks import corpora
from benchmarks.ours import model_config, our_stepper
from benchmarks.peak_memory import peak_gib
from benchmarks.plain_coref import plain_head
from benchmarks.results import Result
from spanbert_fast.data.demo import demo_texts
from spanbert_fast.data.segments import segments_of
from spanbert_fast.documents.splitting import split_text
from spanbert_fast.documents.words import from_words
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.encoder import initialise
from spanbert_fast.ops.backend import fused
from spanbert_fast.runtime.precision import autocast
from spanbert_fast.tasks.coref.config import CorefConfig
from spanbert_fast.tasks.coref.encoding import EncodedDocument
from spanbert_fast.tasks.coref.head import CorefNetwork
from spanbert_fast.tasks.coref.paper import PaperHead
from spanbert_fast.tasks.coref.shape import HeadShape, SearchLimits
from spanbert_fast.tasks.coref.training import CorefSamples
from spanbert_fast.training.world import World

ON_GPU = torch.cuda.is_available()


def document_of(words, seq_len):
    """Real sentences, in which a fifth of the words have a second token, as with BERT's vocabulary."""
    whole = split_text(" ".join(demo_texts())[:40_000], "", "en")
    ends = accumulate(map(len, whole.sentence_words))
    sentences = [
        sentence[: len(sentence) + words - end]
        for sentence, end in zip(whole.sentence_words, ends, strict=True)
        if end - len(sentence) < words
    ]
    document = from_words(sentences, [[(n, n) for n in range(k, words, 400)] for k in range(0, min(400, words), 8)])
    random = np.random.default_rng(0)
    word_offsets = np.cumsum([0, *(2 if n % 5 == 0 else 1 for n in range(words))])
    ids = random.integers(5, len(corpora.tokenizer()), word_offsets[-1], np.int32)
    return EncodedDocument(document, segments_of(document, ids, word_offsets, seq_len - 2, (2, 3)))


def head_run(device, dtype, trains, small, loss_of):
    """The tokens, and a call of the head through `loss_of`, on a 2,000-word document at base's sizes."""
    hidden_size, document = 16 if small else 768, document_of(50 if small else 2000, 384)
    window, limits = document.window(range(len(document.segments)), 30), SearchLimits(antecedents=50)
    with device:
        head = PaperHead(
            hidden_size, HeadShape(width=3000, max_span=30, refinements=1, speakers=True, genres=True), 0.3
        )
        states = torch.randn(len(window.words), hidden_size, dtype=dtype, requires_grad=trains)
    initialise(head.train(trains), 0.02)

    def run():
        with torch.set_grad_enabled(trains), autocast(device, dtype):
            loss = loss_of(head, states, window, limits, False)
        if trains:
            loss.backward()
            head.zero_grad()

    return len(states), run


def plain_loss(*arguments):
    return plain_head(*arguments).loss


@pytest.mark.parametrize("work", [pytest.param("prediction", marks=pytest.mark.predicts), "training"])
def test_speed(race, device, dtype, peer_dtypes, compiled, small, work):
    if work == "training" and not (ON_GPU or small):
        pytest.skip("on a CPU, the plain head takes minutes for a step")
    tokens, ours = head_run(device, dtype, work == "training", small, PaperHead.loss)
    peers = {
        f"{name} {kind}": head_run(device, peer_dtype, work == "training", small, loss_of)[1]
        for name, loss_of in {"eager": plain_loss, "compiled": compiled(plain_loss)}.items()
        for kind, peer_dtype in peer_dtypes.items()
    }
    race(f"coref: head, {work}", tokens, ours, peers, rounds=7 if ON_GPU else 1)


def random_scores_on_the_host():
    """Fake tensors have no values for the pruner to sort."""
    random = np.random.default_rng(0)
    return patch.object(
        torch._subclasses.FakeTensor, "numpy", lambda self: random.random(tuple(self.shape), np.float32)
    )


@pytest.mark.parametrize("work", ["prediction", "training"])
def test_peak(benchmark, report, dtype, small, work):
    """With the head's weights and, in training, their gradients."""

    def peak(loss_of):
        with nullcontext() if ON_GPU else random_scores_on_the_host():
            return peak_gib(lambda device: head_run(device, dtype, work == "training", small, loss_of)[1], not ON_GPU)

    ours = benchmark.pedantic(peak, (PaperHead.loss,))
    report(
        Result(
            f"memory: coref head, {work}",
            f"{ours:.2f} GiB",
            {"plain": ours / peak(plain_loss)},
            "measured" if ON_GPU else "counted",
        )
    )


@pytest.mark.parametrize("segments", [3, 10])
def test_large_on_a_long_document(benchmark, report, small, segments):
    """A whole fp16 step on 4,000 words, which are ten segments. Counted, it has a V100's choices."""
    bert_config, config = (
        model_config("large", small),
        CorefConfig(head="paper", train_segments=segments, max_span=30, batch_size=1, lr=1e-5),
    )
    shape = HeadShape(width=3000, max_span=30, refinements=1, speakers=True, genres=True)
    samples = CorefSamples([document_of(50 if small else 4000, 512)], spec_of(bert_config), shape, segments, 0)

    def make(device):
        world = World(0, 1, device)
        with device:
            network = CorefNetwork(spec_of(bert_config), shape, SearchLimits(antecedents=50), True, 0.3)
        network.backends = None if ON_GPU else replace(fused("triton"), attention="efficient")
        stepper = our_stepper(network, config, world, torch.float16)
        return lambda: stepper(1, [samples.micro_batch([0], device)])

    with nullcontext() if ON_GPU else random_scores_on_the_host():
        peak = benchmark.pedantic(peak_gib, (make, not ON_GPU))
    report(
        Result(
            f"memory: coref, large, --train-segments {segments}",
            f"{peak:.2f} GiB",
            note="measured" if ON_GPU else "counted",
        )
    )

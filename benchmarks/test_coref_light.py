"""The light head beside its encoder, on many short documents, and on a whole novel."""

import tracemalloc
from functools import partial
from itertools import cycle, islice

import pytest
import torch

from benchmarks import corpora
from benchmarks.ours import model_config
from benchmarks.results import Result
from spanbert_fast import CoreferenceResolver
from spanbert_fast.data.demo import demo_texts
from spanbert_fast.data.segments import Segmenter
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.documents.splitting import split_text
from spanbert_fast.inference.torch_runtime import TorchRuntime
from spanbert_fast.model.configs import spec_of
from spanbert_fast.tasks.coref.encoding import EncodedDocument
from spanbert_fast.tasks.coref.head import CorefNetwork, batch_of
from spanbert_fast.tasks.coref.shape import HeadShape, SearchLimits

pytestmark = pytest.mark.predicts
SHAPE = HeadShape(kind="light", width=512, max_span=30, refinements=None, speakers=False, genres=False)


def resolver_of(size, small, device, dtype):
    """Untrained, but it finds as many mentions as LitBank has: one in eight tokens."""
    torch.manual_seed(0)
    network = CorefNetwork(spec_of(model_config(size, small)), SHAPE, SearchLimits(spans_per_piece=1 / 8), True)
    network.coref.mentions.widths.weight.data[:3] = 8
    network.eval().requires_grad_(False).to(device).weight_copies(dtype)
    return CoreferenceResolver(TorchRuntime(network, dtype), Segmenter(TextEncoder(corpora.tokenizer()), 384))


def text_of(words):
    return " ".join(islice(cycle(" ".join(demo_texts()).split()), words))


def tokens_in(texts):
    return sum(len(row) for row in corpora.tokenizer()(texts, add_special_tokens=False, verbose=False)["input_ids"])


def test_beside_the_encoder(race, device, dtype, small):
    """Ours is everything but the encoder, from a text to its clusters. The text has two windows."""
    resolver, text = resolver_of("base", small, device, dtype), text_of(50 if small else 4000)
    runtime, document = resolver._runtime, split_text(text, "", "en")
    windows = list(EncodedDocument(document, resolver._segmenter(document)).windows(4096, 30))
    encode = runtime.network.states

    def encoder():
        with runtime.running():
            return [encode(batch_of([window], device)) for window in windows]

    states = cycle(encoder())
    runtime.network.states = lambda _: next(states)
    race(
        "coref: all but the encoder, base",
        tokens_in([text]),
        partial(resolver, text),
        {"the encoder": encoder},
        rounds=2,
        note=lambda seconds: f"adds {seconds['ours'] / seconds['the encoder']:.1%}",
    )


def test_short_documents(race, device, dtype, small):
    resolver, words = resolver_of("tiny", small, device, dtype), text_of(80 if small else 20_000).split()
    texts = [" ".join(words[first : first + 40]) for first in range(0, len(words), 40)]
    peers = {"one at a time": lambda: list(map(resolver, texts))}
    race("coref: documents of 40 words, tiny", tokens_in(texts), partial(resolver, texts), peers, rounds=3)


def test_a_novel_s_time(race, device, dtype, small):
    resolver, words = resolver_of("tiny", small, device, dtype), 50 if small else 20_000
    short, long = text_of(words), text_of(10 * words)
    peers = {"ten of 20,000": partial(resolver, [short] * 10)}
    race("coref: 200,000 words, tiny", tokens_in([long]), partial(resolver, long), peers, rounds=1, warms_up=False)


def test_a_novel_s_memory(benchmark, report, device, dtype, small):
    """Python's and NumPy's. PyTorch holds only a window."""
    resolver, words = resolver_of("tiny", small, device, dtype), 50 if small else 20_000

    def peak(count):
        text = text_of(count)
        tracemalloc.start()
        resolver(text)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    short, long = benchmark.pedantic(lambda: (peak(words), peak(10 * words)))
    note = f"{short / 2**20:.0f} MiB at 20,000; {(long - short) / (9 * words):.0f} bytes for each further word"
    report(Result("memory: coref, 200,000 words", f"{long / 2**20:.0f} MiB", note=note))

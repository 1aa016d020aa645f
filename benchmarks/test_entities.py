"""Tagging, from texts to entities, against Transformers' pipeline with the same encoder."""

from functools import partial

import numpy as np
import pytest
import torch
from transformers import BertForTokenClassification, pipeline

import spanbert_fast
from benchmarks import corpora
from benchmarks.ours import model_config
from benchmarks.peers import in_each
from spanbert_fast.data.demo import demo_texts
from spanbert_fast.io.messages import suppressed

TYPES = ["PER", "LOC", "ORG", "MISC"]


def sentences(number):
    """Real English, with lengths spread as in CoNLL-2003 and CrossNER: about 25 words."""
    words, random = " ".join(demo_texts()).split(), np.random.default_rng(0)
    lengths = random.lognormal(np.log(21), 0.6, number).astype(int).clip(3, 120)
    return [
        " ".join(words[first:][:length])
        for first, length in zip(random.integers(len(words) - 120, size=number), lengths, strict=True)
    ]


@pytest.mark.predicts
@pytest.mark.parametrize("size", ["tiny", "mini", "base"])
def test_tagging(size, race, device, precision, peer_dtypes, small, tmp_path):
    """Neither model finds much, which spares the pipeline most of its grouping. It also gets the texts sorted."""
    if small and size != "tiny":
        pytest.skip("shrunk, the sizes are alike")
    count = 4096 if device.type == "cuda" else {"tiny": 1024, "mini": 512, "base": 64}[size]
    texts, tokenizer = sentences(4 if small else count), corpora.tokenizer()
    tags = dict(enumerate(["O", *(f"{prefix}-{name}" for name in TYPES for prefix in "BI")]))
    peer = BertForTokenClassification(model_config(size, small, attn_implementation="sdpa", id2label=tags)).eval()
    peer.classifier.bias.data[0] = 10
    peer.save_pretrained(tmp_path / "peer")
    tokenizer.save_pretrained(tmp_path / "peer")
    labelled = [{"text": "one two", "entities": [{"start": 0, "end": 3, "label": name}]} for name in TYPES]
    labelled.append({"text": " ".join(["one"] * 200), "entities": []})
    with suppressed():
        model = spanbert_fast.finetune(
            "entities", model=tmp_path / "peer", train=labelled, dev=labelled, epochs=2, lr=1e-6, out=tmp_path / "ours"
        )
    tagger = spanbert_fast.EntityTagger.from_pretrained(model, precision=precision, threshold=0.9)
    as_it_is = spanbert_fast.EntityTagger.from_pretrained(tmp_path / "peer", precision=precision)
    tagging = pipeline("ner", peer, tokenizer=tokenizer, aggregation_strategy="simple", device=device)

    def theirs(given, batch_size, dtype):
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            return tagging(given, batch_size=batch_size)

    sizes = (64, 256) if device.type == "cuda" else (8, 32)
    peers = {f"sorted, batch {number}": partial(theirs, sorted(texts, key=len), number) for number in sizes}
    variants = in_each(peer_dtypes, {f"unsorted, batch {sizes[0]}": partial(theirs, texts, sizes[0])})
    variants["ours on the peer's model"] = partial(as_it_is, texts)
    tokens = sum(map(len, tokenizer(texts)["input_ids"]))
    race(
        f"entities: tagging, {size}",
        tokens,
        partial(tagger, texts),
        in_each(peer_dtypes, peers),
        rounds=3,
        variants=variants,
    )

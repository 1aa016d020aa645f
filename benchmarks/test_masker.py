"""The masker on 256 sequences of 512 tokens of real text, on one core, against Transformers' collator."""

from functools import partial
from itertools import count

import numpy as np
import pytest
import torch
from transformers import DataCollatorForLanguageModeling

from benchmarks import corpora
from spanbert_fast import SpanMasker
from spanbert_fast.data.masker import masker_arguments

BATCH_SIZE, LENGTH = 256, 512
TIMING = {"rounds": 7, "calls": 10}


@pytest.fixture(autouse=True)
def one_thread(device):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_public_masker(race):
    tokenizer, samples = corpora.tokenizer(), np.arange(BATCH_SIZE)
    ids = np.resize(corpora.full_sequences(LENGTH).stores[0].tokens, (BATCH_SIZE, LENGTH)).astype(np.int64)
    ids[:, 0], ids[:, -1] = tokenizer.cls_token_id, tokenizer.sep_token_id
    special = np.isin(ids, tokenizer.all_special_ids)
    collator = DataCollatorForLanguageModeling(tokenizer)
    epochs = count()

    def anew(masker):  # With the same masks each time, the processor would learn their branches.
        masker(ids, samples, next(epochs))

    peers = {
        "collator": partial(collator, list(torch.from_numpy(ids))),
        # Its best case: the sequences already stacked, and the special tokens already marked.
        "collator at its best": lambda: collator.torch_mask_tokens(torch.tensor(ids), torch.from_numpy(special)),
    }
    variants = {
        "our portable path": partial(anew, SpanMasker(masker_arguments(tokenizer, 0, None, "portable"))),
        "a bare copy": ids.copy,
    }
    race(
        "masker: SpanMasker",
        ids.size,
        partial(anew, SpanMasker.from_tokenizer(tokenizer)),
        peers,
        variants=variants,
        **TIMING,
    )


def test_store_to_packed_batch(race):
    ours, portable = (
        partial(corpora.full_sequences(LENGTH, path).batch, 0, BATCH_SIZE) for path in ("auto", "portable")
    )
    race("masker: store to packed batch", BATCH_SIZE * LENGTH, ours, {"our portable path": portable}, **TIMING)

"""A corpus's samples as the training loop takes them."""

import torch
from transformers import BertConfig

from spanbert_fast.data.corpus import Corpus
from spanbert_fast.model.batch import from_arrays
from spanbert_fast.model.flops import training_flops
from spanbert_fast.training.step import MicroBatch

TERMS = ("mlm", "sbo")


def wants_few_shapes(device: torch.device) -> bool:
    """On a GPU, few shapes keep the allocator's blocks, cuBLAS's choices and CUDA graphs reusable."""
    return device.type == "cuda"


def load_micro_batch(
    corpus: Corpus, bert: BertConfig, device: torch.device, first_sample: int, rows: int
) -> MicroBatch:
    multiples = corpus.multiples(rows) if wants_few_shapes(device) else None
    arrays = corpus.batch(first_sample, rows, multiples)
    inputs = from_arrays(arrays, device, multiples and (multiples.tokens, multiples.reads))
    targets, tokens = int(arrays["span_offsets"][-1]), int(arrays["row_offsets"][-1])
    return MicroBatch(inputs, (targets,) * len(TERMS), tokens, training_flops(bert, arrays))

"""A corpus's samples as the training loop takes them."""

import torch
from transformers import BertConfig

from spanbert_fast.data.corpus import Corpus
from spanbert_fast.model.batch import from_arrays, wants_few_shapes
from spanbert_fast.model.flops import training_flops
from spanbert_fast.training.step import MicroBatch


def load_micro_batch(
    corpus: Corpus, bert: BertConfig, device: torch.device, first_sample: int, rows: int
) -> MicroBatch:
    multiples = corpus.multiples(rows) if wants_few_shapes(device) else None
    arrays = corpus.batch(first_sample, rows, multiples)
    inputs = from_arrays(arrays, device, multiples and (multiples.tokens, multiples.reads))
    targets, tokens = int(arrays["span_offsets"][-1]), int(arrays["row_offsets"][-1])
    counts = (targets,) * (1 + corpus.reads_boundaries) + (rows,) * corpus.has_pairs
    return MicroBatch(inputs, counts, tokens, training_flops(bert, arrays, corpus.reads_boundaries))

"""A corpus's samples as the training loop takes them."""

import torch

from spanbert_fast.data.corpus import Corpus
from spanbert_fast.model.batch import from_arrays
from spanbert_fast.training.step import MicroBatch

TERMS = ("mlm", "sbo")


def load_micro_batch(corpus: Corpus, device: torch.device, first_sample: int, rows: int) -> MicroBatch:
    # On a GPU, few shapes keep the allocator's blocks and cuBLAS's choices reusable.
    arrays = corpus.batch(first_sample, rows, few_shapes=device.type == "cuda")
    targets = int(arrays["span_offsets"][-1])
    return MicroBatch(from_arrays(arrays, device), int(arrays["row_offsets"][-1]), (targets,) * len(TERMS))

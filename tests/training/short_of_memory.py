"""Pre-trains under torchrun, with a second rank whose memory shrinks."""

import os
import sys
from functools import partial

import pytest
import torch
from torch.nn.parallel import DistributedDataParallel

from spanbert_fast.cli.main import main
from spanbert_fast.model.pretraining import PreTrainingNetwork
from tests.support.runs import before_step


def allocate_too_much(*_):
    torch.empty(2**58)


def failing_forward(limits, monkeypatch):
    """`limits` has, for some steps, the pass that fails there and the most sequences that fit."""
    forward, steps = PreTrainingNetwork.forward, []
    before_step(monkeypatch, steps.append)

    def run(network, batch):
        where, most = limits.get(steps[-1], (None, 10**6))
        if batch.tokens.sequences.count <= most:
            return forward(network, batch)
        if where == "forward":
            allocate_too_much()

        def fail_at_the_end_of_backward(_, __, embeddings):
            embeddings.register_hook(allocate_too_much)

        with network.encoder.embeddings.register_forward_hook(fail_at_the_end_of_backward):
            return forward(network, batch)

    return run


if __name__ == "__main__":
    patch = pytest.MonkeyPatch()
    small_buckets = partial(DistributedDataParallel.__init__, bucket_cap_mb=0.01)
    patch.setattr(DistributedDataParallel, "__init__", lambda *args, **options: small_buckets(*args, **options))
    if os.environ["RANK"] == "1":
        limits = {3: ("backward", 4), 4: ("forward", 2), 6: ("backward", 1)}
        patch.setattr(PreTrainingNetwork, "forward", failing_forward(limits, patch))
    main(["pretrain", *sys.argv[1:]])

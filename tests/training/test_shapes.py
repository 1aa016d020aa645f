"""On the CPU, oneDNN compiles a product for each shape. With AMX that costs time, and elsewhere memory."""

import os

import numpy as np
import pytest
import torch

from spanbert_fast.model import batch
from tests.support import runs

CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")


@pytest.mark.parametrize("has_amx, sizes, most_waste", [(True, 16, 1 / 16), (False, 1024, 0)])
def test_filler_leaves_few_sizes_at_little_cost_and_only_with_amx(monkeypatch, has_amx, sizes, most_waste):
    monkeypatch.setattr(batch, "cpu_has_amx", lambda: has_amx)
    real = np.arange(1025, 2049)
    packed = [batch.from_ids(np.array_split(np.ones(n, np.int32), 64), None, torch.device("cpu")) for n in real]
    totals = np.array([len(tokens.ids) for tokens in packed])
    assert len(set(totals)) == sizes and (real <= totals).all() and (totals / real - 1).max() <= most_waste


@pytest.mark.parametrize("has_amx", [True, False])
def test_a_run_without_filler_shortens_the_caches_unless_the_user_has_set_them(train, monkeypatch, has_amx):
    monkeypatch.setattr(batch, "cpu_has_amx", lambda: has_amx)
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k not in CACHES} | {CACHES[1]: "7"})
    train(steps=1)
    assert (CACHES[0] in os.environ) != has_amx and os.environ[CACHES[1]] == "7"


@pytest.mark.slow
@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")
def test_onednn_then_forgets_old_shapes_and_keeps_recent_ones():
    program = (
        "import torch; from spanbert_fast.runtime.memory import shorten_matmul_caches; shorten_matmul_caches()\n"
        "for rows in [*range(1, 200), 190, 1]: torch.ones(rows, 8).to_mkldnn().relu()"
    )
    lines = runs.python("-c", program, ONEDNN_VERBOSE="profile_create").stdout.splitlines()
    made = [line.rsplit(",", 2)[1] for line in lines if "cache_miss" in line and ",eltwise," in line]
    assert (made.count("190x8"), made.count("1x8")) == (1, 2)

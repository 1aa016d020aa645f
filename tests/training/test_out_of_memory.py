from pathlib import Path

import pytest
import torch

from spanbert_fast.model.pretraining import PreTrainingNetwork
from tests.support import runs
from tests.training.short_of_memory import failing_forward


@pytest.mark.parametrize("where", ["forward", "backward"])
def test_the_micro_batch_is_halved_until_it_fits_and_the_run_is_the_same(train, monkeypatch, capsys, where):
    roomy = train("roomy", batch_size=12)
    monkeypatch.setattr(PreTrainingNetwork, "forward", failing_forward({3: (where, 3)}, monkeypatch))
    short = train("short", batch_size=12)
    err = capsys.readouterr().err
    assert [line.split(" takes ")[1][0] for line in err.splitlines() if "Step 3 ran out of memory" in line] == [
        "6",
        "3",
    ]
    assert runs.curve(short) == pytest.approx(runs.curve(roomy), rel=1e-4)
    torch.testing.assert_close(runs.weights(short), runs.weights(roomy), rtol=0, atol=1e-3)


@pytest.mark.slow
def test_when_one_rank_runs_out_all_halve_and_follow_a_run_with_room(train, run_settings, tmp_path):
    """Before any all-reduce, between two of them, and in an earlier micro-batch."""
    script = Path(__file__).with_name("short_of_memory.py")
    settings = run_settings | {"batch_size": 16, "out": tmp_path / "short", "rank_timeout": 60}
    result = runs.torchrun(2, *runs.flags(settings), "--shard-optimizer", script=script, PYTHONPATH=str(runs.ROOT))
    assert result.returncode == 0, result.stderr
    halvings = [
        (line[5], line.split(" takes ")[1][0]) for line in result.stderr.splitlines() if "out of memory" in line
    ]
    assert halvings == [("3", "4"), ("4", "2"), ("6", "1")]
    assert runs.curve(tmp_path / "short") == pytest.approx(runs.curve(train(batch_size=16)), rel=1e-3)

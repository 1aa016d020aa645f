"""Warm-up, a stable phase and decay, and giving such a run more steps."""

import json
import shutil
import signal

import pytest
import torch

from spanbert_fast import InputError, RunStopped
from tests.support import runs, text

SETTINGS = {"decay_share": 0.4, "warmup_steps": 2, "lr": 4e-3, "dropout": 0.1, "short_seq_len": 12}


def assert_same_run(one, other):
    assert runs.curve(one) == runs.curve(other)
    torch.testing.assert_close(runs.weights(one), runs.weights(other), rtol=0, atol=0)


@pytest.mark.parametrize(
    "share, thousandths",
    [(0.4, [2, 4, 4, 4, 4, 4, 4, 3, 2, 1]), (0.0, [2] + [4] * 9), (0.99, [2, 4, 4, 3.5, 3, 2.5, 2, 1.5, 1, 0.5])],
)
def test_the_rate_rises_stays_and_falls(train, share, thousandths):
    run = train(steps=10, **SETTINGS | {"decay_share": share, "short_seq_len": None})
    assert runs.curve(run, ["lr"]) == pytest.approx([rate / 1000 for rate in thousandths])


@pytest.mark.parametrize("stops_at", [4, 8, None], ids=["while stable", "in the decay", "finished"])
def test_a_run_that_is_given_more_steps_is_the_run_that_began_with_them(train, monkeypatch, capsys, tmp_path, stops_at):
    with monkeypatch.context() as patch:
        runs.before_step(patch, lambda step: step == stops_at and signal.raise_signal(signal.SIGTERM))
        if stops_at:
            with pytest.raises(RunStopped):
                train(steps=10, save_every=1, **SETTINGS)
        else:
            first_weights = runs.weights(train(steps=10, save_every=1, **SETTINGS))
    longer = train(steps=15, **SETTINGS)
    err = capsys.readouterr().err
    assert f"resumes after step {min(stops_at or 10, 6)}." in err and "no jump" in err and "damaged" not in err
    assert_same_run(longer, train("at once", steps=15, **SETTINGS))
    if not stops_at:  # The first end is still a model, and has its curve.
        [kept] = longer.glob("checkpoints/decayed-step-00000010-*")
        torch.testing.assert_close({name: runs.weights(kept, ".")[name] for name in first_weights}, first_weights)
        assert len(runs.metrics(kept)) == 10


def test_short_sequences_stand_in_until_the_decay(train):
    """With no learning, a step's loss depends on its batch alone."""
    still = {"steps": 4, "lr": 0.0, "dropout": 0.0, "warmup_steps": 0}
    both = train("both", seq_len=40, batch_size=2, micro_batch_size=1, short_seq_len=13, decay_share=0.5, **still)
    short, long = train("short", seq_len=13, batch_size=6, **still), train("long", seq_len=40, batch_size=2, **still)
    both, short, long = (runs.curve(run, ["loss"]) for run in (both, short, long))
    assert both == pytest.approx(short[:2] + long[2:], rel=1e-5) and short != pytest.approx(long, rel=1e-3)


def test_the_epochs_count_the_short_sequences(train, tmp_path, capsys):
    data = text.write_json_lines(tmp_path / "a.jsonl", ["the old mill"] * 10)
    train(data=data, steps=4, batch_size=2, seq_len=24, short_seq_len=8, decay_share=0.25)
    assert f"({(3 * 2 * 3 + 2) / 10} epochs)" in capsys.readouterr().err


def test_a_short_length_that_does_not_fit_twice_is_refused_and_0_is_none(train):
    settings = {"steps": 2, "seq_len": 24, "decay_share": 0.5}
    with pytest.raises(InputError, match="--short-seq-len 13 must fit twice in a sequence of 24"):
        train("with", short_seq_len=13, **settings)
    assert_same_run(train("with", short_seq_len=0, **settings), train("without", **settings))


def test_without_the_stable_checkpoint_it_goes_on_and_names_the_jump(train, capsys):
    run = train(steps=10, **SETTINGS)
    shutil.rmtree(run / "checkpoints/step-00000006")
    train(steps=20, **SETTINGS)
    assert "the learning rate goes on at 0.004 instead of 0." in capsys.readouterr().err


def test_a_refused_extension_leaves_the_run_as_it_was(train):
    run = train(steps=10, **SETTINGS)
    with pytest.raises(InputError, match="--decay-share was 0.4 and is now 0.2"):
        train(steps=15, **SETTINGS | {"decay_share": 0.2})
    assert runs.checkpoints(run) == [6, 10] and json.loads((run / ".finished").read_text()) == 10

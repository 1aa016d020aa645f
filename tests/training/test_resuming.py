"""Checkpoints, stops and failures, in this process."""

import math
import os
import re
import resource
import shutil
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock
from transformers import BertModel

from spanbert_fast import InputError, PretrainConfig, RunError, RunStopped
from spanbert_fast.io.messages import console
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.pretraining import run as pretraining_run
from spanbert_fast.training import interruptions, run_folder, saver
from spanbert_fast.training import run as training_run
from spanbert_fast.training.optimizer import Optimizer
from spanbert_fast.training.step import Stepper
from tests.support import text
from tests.support.models import small_config
from tests.support.runs import before_step, checkpoints, curve, flags, metrics, weights


def interrupt_at(monkeypatch, last_step):
    call = Stepper.__call__

    def interrupted(self, step, *rest):
        if step == last_step:
            monkeypatch.undo()
            raise KeyboardInterrupt
        return call(self, step, *rest)

    monkeypatch.setattr(Stepper, "__call__", interrupted)


@pytest.mark.slow
@pytest.mark.parametrize("start, precision", [("scratch", "fp32"), ("a plain BERT", "fp32"), ("ours", "fp16")])
def test_an_interrupted_run_resumes_to_the_same_weights(
    train, monkeypatch, device, tokenizer_folder, tmp_path, start, precision
):
    BertModel(small_config()).save_pretrained(tmp_path / "bert")
    settings = {"steps": 12, "save_every": 5, "dropout": 0.1, "precision": precision, "micro_batch_size": 4}
    if start != "ours":
        settings |= {"model": "tiny" if start == "scratch" else tmp_path / "bert", "tokenizer": tokenizer_folder}
    whole = train("whole", **settings)
    interrupt_at(monkeypatch, 8)
    with pytest.raises(KeyboardInterrupt):
        train("parts", **settings)
    interrupt_at(monkeypatch, 5)  # Reaching this would mean that the run had started over.
    parts = train("parts", **settings)
    tolerance = 0 if device.type == "cpu" else 1e-3
    keys = ("step", "loss", "grad_norm", "lr", "loss_scale")
    assert curve(parts, keys) == pytest.approx(curve(whole, keys), rel=tolerance, abs=0)
    torch.testing.assert_close(weights(parts), weights(whole), rtol=0, atol=tolerance)
    assert sorted(path.name for path in (parts / "checkpoints").iterdir()) == ["step-00000010", "step-00000012"]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["pretrain", "finetune glue"])
def test_a_run_that_stops_exactly_at_an_epoch_s_end_resumes_to_the_same_weights(run, small_model, monkeypatch, command):
    rows = [
        {"text": f"the old {word} and a slow river turns", "label": word}
        for word in text.STEMS[:2] * 2 + text.STEMS[2:6]
    ]
    data = text.write_rows(Path("rows.jsonl"), rows)
    settings = {"model": small_model, "batch_size": 4, "lr": 3e-3, "log_every": 1, "device": "cpu"}
    settings |= (
        {"data": data, "steps": 6, "seq_len": 24}
        if command == "pretrain"
        else {"train": data, "dev": data, "epochs": 3}
    )

    def messages(out):
        return run(*command.split(), *flags(settings | {"out": out}))[2]

    assert re.search(r"6 steps of 4 \w+ \(3(\.0)? epochs\)", messages("whole"))
    with monkeypatch.context() as patch:
        before_step(patch, lambda step: step == 2 and signal.raise_signal(signal.SIGTERM))
        messages("parts")
    assert "resumes after step 2" in messages("parts")
    whole, parts = Path("whole"), Path("parts")
    assert curve(parts, ["loss"]) == curve(whole, ["loss"])
    assert [line for line in metrics(parts) if "lr" not in line] == [
        line for line in metrics(whole) if "lr" not in line
    ]
    torch.testing.assert_close(
        *(weights(folder, "checkpoints/step-00000006") for folder in (parts, whole)), rtol=0, atol=0
    )


@pytest.mark.slow
def test_a_finished_run_is_left_alone_and_more_steps_continue_it(train):
    folder = train(steps=20)
    before, written = weights(folder), (folder / "model").stat().st_ino
    assert (train(steps=20) / "model").stat().st_ino == written
    train(steps=30)
    assert curve(folder, ["step"]) == list(range(1, 31))
    assert PretrainConfig.from_recipe(folder / "resolved-recipe.toml").warmup_steps == 2
    assert not any(torch.equal(before[name], weight) for name, weight in weights(folder).items() if "dense" in name)


def test_changed_settings_or_data_are_refused_by_name(train, tmp_path):
    folder = train()
    before = curve(folder)
    with pytest.raises(InputError, match="--lr was 0.003 and is now 0.5; --seed was 0 and is now 1"):
        train(lr=0.5, seed=1)
    with pytest.raises(InputError, match="--data was"):
        train(data=text.write_json_lines(tmp_path / "other.jsonl", ["the mill"]))
    with pytest.raises(InputError, match="past the 3 of these settings"):
        train(steps=3)
    shutil.rmtree(folder / "checkpoints")
    with pytest.raises(InputError, match="a new run would replace it"):
        train()
    assert curve(folder) == before


def test_a_folder_in_use_is_refused(train, tmp_path, monkeypatch):
    monkeypatch.setattr(run_folder, "_LOCK_WAIT_S", 0)
    with FileLock(tmp_path / "run" / ".lock"), pytest.raises(InputError, match="another run is using it"):
        train()


@pytest.mark.slow
def test_a_checkpoint_is_a_model(train):
    [checkpoint] = (train("first", steps=40) / "checkpoints").iterdir()
    assert curve(train("second", model=checkpoint))[0] < curve(train("third"))[0] - 0.3


def test_the_owner_s_files_in_the_run_s_folder_are_never_lost(train, tmp_path):
    folder = tmp_path / "run"
    folder.mkdir()
    for name in ("recipe.toml", "metrics.jsonl"):
        (folder / name).write_text("mine")
    with pytest.raises(InputError, match="metrics.jsonl is not from one of our runs"):
        train()
    (folder / "metrics.jsonl").rename(folder / "notes")
    (train() / "model" / "README.md").write_text("mine")
    train(steps=7)
    assert [(folder / name).read_text() for name in ("recipe.toml", "notes", "model/README.md")] == ["mine"] * 3
    assert len({path.stat().st_mode for path in (folder / "model").iterdir()}) == 1


def test_a_run_inside_its_corpus_resumes_with_its_model_s_path_spelled_anew(train, corpus_file, small_model, tmp_path):
    shutil.copy(corpus_file, tmp_path)
    train(data=tmp_path, steps=2)
    resumed = train(data=iter([tmp_path]), model=small_model / ".." / small_model.name, steps=3)
    assert curve(resumed, ["step"]) == [1, 2, 3]


def test_the_newest_few_the_milestones_and_a_finished_run_s_last_are_kept(train):
    settings = {"save_every": 2, "keep_checkpoints": 3, "milestone_every": 5}
    assert checkpoints(train(steps=17, **settings)) == [5, 10, 15, 16, 17]
    assert checkpoints(train(steps=22, save_every=1, keep_checkpoints=1)) == [5, 10, 15, 17, 20, 22]


@pytest.fixture
def a_minute_a_step(monkeypatch):
    clock = SimpleNamespace(minutes=0, monotonic=lambda: 60 * clock.minutes)
    for module in (interruptions, training_run):
        monkeypatch.setattr(module, "time", clock)
    before_step(monkeypatch, lambda _: setattr(clock, "minutes", clock.minutes + 1))


def test_saving_and_stopping_by_the_clock(train, tmp_path, a_minute_a_step):
    settings = {"steps": 12, "save_every_minutes": 2.5, "stop_after_minutes": 7.5, "keep_checkpoints": 9}
    with pytest.raises(RunStopped, match="Stopped by --stop-after-minutes after step 8 of 12"):
        train(**settings)
    assert checkpoints(tmp_path / "run") == [3, 6, 8] and not (tmp_path / "run/model").exists()
    assert checkpoints(train(**settings)) == [3, 6, 8, 11, 12]
    with pytest.raises(RunStopped):
        train(**settings | {"steps": 30})
    train(steps=20)  # It finishes where it was stopped.
    assert checkpoints(train(steps=22, keep_checkpoints=1)) == [12, 20, 22]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_saves_and_stops_with_status_75(run, run_settings, monkeypatch, tmp_path, number):
    handler = signal.getsignal(number)
    before_step(monkeypatch, lambda step: step == 3 and signal.raise_signal(number))
    status, out, err = run("pretrain", *flags(run_settings), "--out", "run")
    assert (status, out) == (75, "") and f"Stopped by {number.name} after step 3 of 6" in err
    assert checkpoints(tmp_path / "run") == [3] and signal.getsignal(number) is handler


def test_a_second_ctrl_c_stops_at_once(run, run_settings, monkeypatch):
    before_step(monkeypatch, lambda _: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    assert run("pretrain", *flags(run_settings))[0] == 130


def test_training_goes_on_while_a_checkpoint_of_the_earlier_state_is_written(train, monkeypatch):
    expected = checkpoint_files(train("undisturbed", save_every=4), 4)
    went_on, write = threading.Event(), saver.write_checkpoint
    before_step(monkeypatch, lambda step: step == 6 and went_on.set())
    monkeypatch.setattr(saver, "write_checkpoint", lambda *arguments: went_on.wait(20) and write(*arguments))
    assert checkpoint_files(train(save_every=4), 4) == expected


def checkpoint_files(folder, step):
    return {path.name: path.read_bytes() for path in (folder / f"checkpoints/step-{step:08}").iterdir()}


@pytest.mark.parametrize("most_bytes, location", [(100_000, "step-00000004"), (600, "metrics.jsonl")])
def test_a_full_disk_leaves_the_earlier_checkpoint(train, tmp_path, monkeypatch, most_bytes, location):
    """The system really refuses the writes, through a limit on the size of a file."""
    train(steps=2)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    before_step(monkeypatch, lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1])))
    monkeypatch.setattr(console, "quiet", True)
    try:
        with pytest.raises(RunError, match=f"{location}: cannot be written .*File too large.*make room"):
            train(steps=4)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    monkeypatch.undo()
    assert [path.name for path in (tmp_path / "run" / "checkpoints").iterdir()] == ["step-00000002"]
    assert curve(train(steps=4), ["step"]) == [1, 2, 3, 4]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content)


@pytest.mark.slow
@pytest.mark.parametrize(
    "file, damage",
    [("model.safetensors", flip_a_bit), ("span_boundary.safetensors", os.unlink), ("tokenizer.json", flip_a_bit),
     ("optimizer.safetensors", lambda path: os.truncate(path, 99)), ("training-state.json", os.unlink),
     ("training-state.json", lambda path: path.write_text("[]"))],
)  # fmt: skip
def test_a_damaged_checkpoint_is_set_aside_for_the_one_before(train, capsys, file, damage):
    folder = train(save_every=3, dropout=0.1)
    expected = weights(folder)
    damage(folder / "checkpoints/step-00000006" / file)
    finished = (folder / "model").stat().st_ino
    assert (train(save_every=3, dropout=0.1) / "model").stat().st_ino == finished and checkpoints(folder) == [3, 6]
    shutil.rmtree(folder / "model")
    train(save_every=3, dropout=0.1)
    assert re.search(f"step-00000006 is damaged, and is passed over: {file}", capsys.readouterr().err)
    assert curve(folder, ["step"]) == [1, 2, 3, 4, 5, 6] and len(list(folder.glob("checkpoints/damaged-*"))) == 1
    torch.testing.assert_close(weights(folder), expected)


def test_with_no_whole_checkpoint_or_a_newer_one_nothing_is_touched(train):
    folder = train()
    state = folder / "checkpoints/step-00000006/training-state.json"
    for content, message in [("{", "no checkpoint here is whole"), ('{"format_version": 3}', "format version is 3")]:
        state.write_text(content)
        with pytest.raises(InputError, match=message):
            train(steps=9)
        assert checkpoints(folder) == [6] and len(metrics(folder)) == 6


def test_a_kill_while_the_model_is_replaced_loses_nothing_beside_it(train, monkeypatch):
    (train() / "model/notes.txt").write_text("mine")
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda path, to: 1 / 0 if to.name == "model" else replace(path, to))
    with pytest.raises(ZeroDivisionError):
        train(steps=7)
    monkeypatch.undo()
    assert (train(steps=7) / "model/notes.txt").read_text() == "mine"


def test_weights_that_are_not_finite_are_never_saved(train, tmp_path, monkeypatch):
    train(steps=2)
    step = Optimizer.step
    monkeypatch.setattr(
        Optimizer, "step", lambda self: (step(self), self._parameters["mlm_head.bias"].data.fill_(math.inf))[0]
    )
    with pytest.raises(RunError, match="a weight is not finite, so nothing was saved"):
        train(steps=3)
    assert checkpoints(tmp_path / "run") == [2]


@pytest.mark.slow
def test_harmless_changes_are_accepted_with_their_effect(train, capsys):
    train(steps=20, warmup_steps=10)
    folder = train(steps=30, micro_batch_size=2, log_every=1)
    err = capsys.readouterr().err
    assert "the last step was 20 and is now 30. The warm-up stays at 10 steps" in err
    assert "goes on at 0.0015 instead of 0." in err and metrics(folder)[20]["lr"] == pytest.approx(0.0015)
    assert "--micro-batch-size was 8 and is now 2. The samples and the schedule stay" in err


def test_resuming_builds_no_earlier_batch_and_needs_no_starting_model(train, monkeypatch, small_model, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(small_model, "start")
    train(model="start")
    shutil.rmtree(tmp_path / "start")
    firsts, load = [], pretraining_run.load_micro_batch
    monkeypatch.setattr(pretraining_run, "load_micro_batch", lambda *a: firsts.append(a[3]) or load(*a))
    train(model="start", steps=8)
    assert firsts == [48, 56]


@pytest.mark.parametrize(
    "precision, problem, last_step, cause",
    [("fp32", "loss", 3, "the loss is"), ("fp16", "loss", 3, "the loss is"), ("fp32", "gradient", 3, "the gradient is"),
     ("fp16", "gradient", 19, "the gradient is")],
)  # fmt: skip
def test_numerical_trouble_stops_the_run_and_the_last_good_checkpoint_stays(
    train, tmp_path, monkeypatch, precision, problem, last_step, cause
):
    forward, steps = PreTrainingNetwork.forward, []
    before_step(monkeypatch, steps.append)

    def faulty(*arguments):
        losses = forward(*arguments)
        if steps[-1] > 2:
            losses.register_hook(lambda gradient: gradient * math.inf)
        return losses * math.nan if steps[-1] > 2 and problem == "loss" else losses

    monkeypatch.setattr(PreTrainingNetwork, "forward", faulty)
    with pytest.raises(RunError, match=f"diverged at or before step {last_step}: {cause} not finite"):
        train(steps=50, precision=precision, save_every=1, keep_checkpoints=1)
    record = metrics(tmp_path / "run")[-1]
    assert (record["skipped"], record["loss"] is None, record["applied_steps"]) == (True, problem == "loss", 2)
    assert checkpoints(tmp_path / "run") == [2]

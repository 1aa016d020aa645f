"""Whole runs in this process."""

import json
import math
import shutil

import numpy as np
import pytest
import torch
from filelock import FileLock
from transformers import AutoModel, AutoTokenizer, BertModel

from spanbert_fast import InputError, PretrainConfig, RunError, pretrain
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.training import run_folder
from spanbert_fast.training.step import Stepper
from tests.support import text
from tests.support.models import small_config
from tests.support.runs import curve, metrics, weights


def interrupt_at(monkeypatch, last_step):
    call = Stepper.__call__

    def interrupted(self, step, *rest):
        if step == last_step:
            monkeypatch.undo()
            raise KeyboardInterrupt
        return call(self, step, *rest)

    monkeypatch.setattr(Stepper, "__call__", interrupted)


def test_both_heads_learn_from_context_and_the_model_opens_in_transformers(train, tokenizer_folder, capsys):
    folder = train(model="tiny", tokenizer=tokenizer_folder, seq_len=12, batch_size=32, steps=200, lr=2e-3)
    entropy = float(capsys.readouterr().err.partition("unigram entropy ")[2].split()[0])
    assert np.mean(curve(folder, ["mlm_loss"])[-20:]) < entropy - 0.5
    assert np.mean(curve(folder, ["sbo_loss"])[-20:]) < entropy - 0.5
    _, report = AutoModel.from_pretrained(folder / "model", add_pooling_layer=False, output_loading_info=True)
    assert not report["missing_keys"]
    assert AutoTokenizer.from_pretrained(folder / "model").tokenize("Paris mills") == ["Paris", "mill", "##s"]


def test_metrics_have_a_line_for_each_logged_step_and_the_last(train):
    records = metrics(train(steps=20, log_every=8))
    assert [record["step"] for record in records] == [8, 16, 20]
    assert [record["lr"] for record in records] == pytest.approx([3e-3 * left / 18 for left in (13, 5, 1)])
    for record in records:
        assert record["loss"] == pytest.approx(record["mlm_loss"] + record["sbo_loss"])
        assert record["grad_norm"] > 0 and record["tokens_per_s"] > 0


def test_accumulation_changes_nothing(train):
    assert curve(train("parts", micro_batch_size=2)) == pytest.approx(curve(train("whole")), rel=1e-4)


def test_triton_and_plain_training_agree_for_hundreds_of_steps(train, triton):
    settings = {"steps": 200, "batch_size": 1, "seq_len": 12, "lr": 1e-3}
    fused, plain = train("fused", kernels="triton", **settings), train("plain", kernels="torch", **settings)
    assert curve(fused) == pytest.approx(curve(plain), rel=2e-3)
    assert curve(fused) != curve(plain)
    [state] = fused.glob("checkpoints/*/training-state.json")
    assert json.loads(state.read_text())["kernels"]["cross_entropy"] == "triton"


@pytest.mark.parametrize("precision, kernels", [("fp16", "auto"), ("fp16", "triton"), ("bf16", "auto")])
def test_half_precision_follows_fp32(train, request, device, precision, kernels):
    if kernels == "triton":
        request.getfixturevalue("triton")
    if precision == "bf16" and device.type == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this card has no bf16")
    half, full = train("half", precision=precision, kernels=kernels, steps=3), train("full", steps=3)
    assert curve(half) == pytest.approx(curve(full), rel=0.02) and curve(half) != curve(full)
    assert metrics(half)[0]["loss_scale"] == (65536 if precision == "fp16" else 1)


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


def test_a_finished_run_is_left_alone_and_more_steps_continue_it(train):
    folder = train(steps=20)
    before, written = weights(folder), (folder / "model").stat().st_ino
    assert (train(steps=20) / "model").stat().st_ino == written
    train(steps=30)
    assert curve(folder, ["step"]) == list(range(1, 31))
    assert PretrainConfig.from_recipe(folder / "resolved-recipe.toml").warmup_steps == 2
    assert not any(torch.equal(before[name], weight) for name, weight in weights(folder).items() if "dense" in name)


def test_the_resolved_recipe_repeats_the_run(train, tmp_path):
    folder = train(lr=None, seq_len=None)
    config = PretrainConfig.from_recipe(folder / "resolved-recipe.toml", out=tmp_path / "again")
    assert (config.lr, config.seq_len) == (5e-5, 64)
    assert curve(pretrain(config).parent) == pytest.approx(curve(folder), rel=1e-5)


def test_changed_settings_or_data_are_refused_by_name(train, tmp_path):
    folder = train()
    before = curve(folder)
    with pytest.raises(InputError, match="--lr was 0.003 and is now 0.5; --seed was 0 and is now 1"):
        train(lr=0.5, seed=1)
    with pytest.raises(InputError, match="--data was"):
        train(data=text.write_json_lines(tmp_path / "other.jsonl", ["the mill"]))
    with pytest.raises(InputError, match="past --steps 3"):
        train(steps=3)
    shutil.rmtree(folder / "checkpoints")
    with pytest.raises(InputError, match="a new run would replace it"):
        train()
    assert curve(folder) == before


def test_a_folder_in_use_is_refused(train, tmp_path):
    with FileLock(tmp_path / "run" / ".lock"), pytest.raises(InputError, match="another run is using it"):
        train()


def test_a_full_disk_leaves_the_earlier_checkpoint(train, tmp_path, monkeypatch):
    train(steps=2)

    def no_room(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(run_folder, "save_tensors", no_room)
    with pytest.raises(RunError, match="No space left"):
        train(steps=4)
    monkeypatch.undo()
    assert [path.name for path in (tmp_path / "run" / "checkpoints").iterdir()] == ["step-00000002"]
    assert curve(train(steps=4), ["step"]) == [1, 2, 3, 4]


@pytest.mark.parametrize("precision, last_step", [("fp32", 3), ("fp16", 19)])
def test_endless_overflow_stops_the_run_and_is_logged(train, tmp_path, monkeypatch, precision, last_step):
    train(steps=2, precision=precision)
    forward = PreTrainingNetwork.forward
    monkeypatch.setattr(PreTrainingNetwork, "forward", lambda *arguments: forward(*arguments) * math.nan)
    with pytest.raises(RunError, match=f"diverged at or before step {last_step}"):
        train(steps=50, precision=precision)
    record = metrics(tmp_path / "run")[-1]
    assert (record["skipped"], record["loss"], record["applied_steps"]) == (True, None, 2)
    assert [path.name for path in (tmp_path / "run" / "checkpoints").iterdir()] == ["step-00000002"]


@pytest.mark.parametrize("documents, has_targets", [(["mill"], True), (["mills", "millers"], False)])
def test_rows_of_one_word_train(train, tmp_path, capsys, documents, has_targets):
    """A word of several pieces does not fit a budget of one, so such a batch has no target at all."""
    losses = curve(train(data=text.write_json_lines(tmp_path / "a.jsonl", documents)), ["loss"])
    assert [loss > 0 for loss in losses] == [has_targets] * 6 and all(map(math.isfinite, losses))
    assert ("warning: 100% of rows have no word short enough" in capsys.readouterr().err) != has_targets


def test_a_checkpoint_is_a_model(train):
    [checkpoint] = (train("first", steps=40) / "checkpoints").iterdir()
    assert curve(train("second", model=checkpoint))[0] < curve(train("third"))[0] - 0.3


@pytest.mark.parametrize(
    "file", ["model.safetensors", "span_boundary.safetensors", "optimizer.safetensors", "training-state.json"]
)
def test_a_checkpoint_that_lacks_a_part_is_refused_and_the_one_before_still_resumes(train, file):
    newest = train(save_every=3) / "checkpoints" / "step-00000006"
    (newest / file).unlink()
    with pytest.raises(InputError, match="step-00000006.*Delete this checkpoint's folder"):
        train(steps=7)
    shutil.rmtree(newest)
    assert curve(train(steps=7), ["step"]) == list(range(1, 8))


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


@pytest.mark.parametrize("setting", [{"documents": "lines"}, {"precision": "float16"}, {"steps": 1e5}, {"data": []}])
def test_a_config_made_in_python_is_checked_too(setting):
    with pytest.raises(InputError, match=f"--{next(iter(setting))} is "):
        PretrainConfig(**setting)

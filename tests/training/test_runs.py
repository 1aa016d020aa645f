"""Whole runs in this process."""

import json
import math

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from spanbert_fast import InputError, PretrainConfig, SpanBertForPreTraining, pretrain
from tests.support import text
from tests.support.models import small_config
from tests.support.needs import IS_THOROUGH
from tests.support.runs import curve, metrics


@pytest.mark.slow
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


@pytest.mark.slow
def test_triton_and_plain_training_agree_step_by_step(train, triton, tokenizer_folder, tmp_path):
    torch.manual_seed(0)  # One layer, since the interpreter is slow.
    SpanBertForPreTraining(small_config(num_hidden_layers=1)).save_pretrained(tmp_path / "start")
    settings = {
        "model": tmp_path / "start",
        "tokenizer": tokenizer_folder,
        "steps": 200 if IS_THOROUGH else 30,
        "batch_size": 1,
        "seq_len": 12,
        "lr": 1e-3,
    }
    fused, plain = train("fused", kernels="triton", **settings), train("plain", kernels="torch", **settings)
    assert curve(fused) == pytest.approx(curve(plain), rel=2e-3)
    assert curve(fused) != curve(plain)
    [state] = fused.glob("checkpoints/*/training-state.json")
    assert json.loads(state.read_text())["kernels"]["cross_entropy"] == "triton"


@pytest.mark.slow
@pytest.mark.parametrize("precision, kernels", [("fp16", "auto"), ("fp16", "triton"), ("bf16", "auto")])
def test_half_precision_follows_fp32(train, request, device, precision, kernels):
    if kernels == "triton":
        request.getfixturevalue("unchecked_triton")
    if precision == "bf16" and device.type == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no bf16")
    half, full = train("half", precision=precision, kernels=kernels, steps=3), train("full", steps=3)
    assert curve(half) == pytest.approx(curve(full), rel=0.02) and curve(half) != curve(full)
    assert metrics(half)[0]["loss_scale"] == (65536 if precision == "fp16" else 1)


def test_the_resolved_recipe_repeats_the_run(train, tmp_path):
    folder = train(lr=None, seq_len=None)
    config = PretrainConfig.from_recipe(folder / "resolved-recipe.toml", out=tmp_path / "again")
    assert (config.lr, config.seq_len) == (5e-5, 64)
    assert curve(pretrain(config).parent) == pytest.approx(curve(folder), rel=1e-5)


def test_sequences_of_one_word_train_unless_too_many_teach_nothing(train, tmp_path):
    """A word of several tokens does not fit a budget of one, so such a batch has no target at all."""
    losses = curve(
        train(data=text.write_json_lines(tmp_path / "a.jsonl", ["mill"] * 5 + ["millers"]), batch_size=1), ["loss"]
    )
    assert sorted(loss > 0 for loss in losses) == [False] + [True] * 5 and all(map(math.isfinite, losses))
    with pytest.raises(InputError, match=r"b.jsonl: 25% of sequences have no word short enough.*`spanbert-fast vocab`"):
        train("other", data=text.write_json_lines(tmp_path / "b.jsonl", ["mill"] * 3 + ["millers"]))
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize("setting", [{"documents": "lines"}, {"precision": "float16"}, {"steps": 1e5}, {"data": []}])
def test_a_config_made_in_python_is_checked_too(setting):
    with pytest.raises(InputError, match=f"--{next(iter(setting))} is "):
        PretrainConfig(**setting)

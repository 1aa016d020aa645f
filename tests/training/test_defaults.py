"""What a pre-training run chooses, and what a resumed one keeps."""

import re
import signal
import tomllib

import pytest
from transformers import AutoConfig

import spanbert_fast as sf
from spanbert_fast import PretrainConfig
from spanbert_fast.pretraining import defaults
from spanbert_fast.pretraining.defaults import Sizes, corpus_defaults, fill_in, schedule_defaults
from tests.support import runs, text
from tests.support.models import small_config

PAPER_S = ["bert", "bert-1seq", "bert-spans", "bert-words", "bert-entities", "bert-noun-phrases", "spans-1seq"]
PAPER_S += ["spanbert", "spanbert-base", "spanbert-large"]


def recipe_of(folder):
    return tomllib.loads((folder / "resolved-recipe.toml").read_text())


@pytest.fixture
def long_text(tmp_path):
    (tmp_path / "long.txt").write_text(" ".join(text.documents(400)))
    return tmp_path / "long.txt"


@pytest.mark.parametrize(
    "model, tokens, length, hidden_size, ranks, expected",
    [
        ("trained", 300_000, 220, 128, 1, (24, 400, 1e-3)),
        ("trained", 300_000, 30, 256, 1, (200, 350, 5e-4)),  # A sentence is a document.
        ("trained", 300_000, 220, 768, 32, (32, 300, 1e-4)),
        ("trained", 10**9, 220, 1024, 8, (360, 13_000, 5e-5)),
        ("trained", 110, 36, 128, 2, (4, 15, 1e-3)),
        ("mini", 3_000_000, 500, 256, 1, (None, 3400, 5e-4)),
        ("base", 4 * 10**9, 500, 768, 8, (None, 250_000, 1e-4)),
    ],
)
def test_the_batch_the_steps_and_the_rate(model, tokens, length, hidden_size, ranks, expected):
    config = fill_in({"model": model, "data": "a.txt"}, None).config
    sizes = Sizes(tokens=tokens, sequences=tokens // length, hidden_size=hidden_size, ranks=ranks)
    chosen = schedule_defaults(config, sizes, chooses_batch=True)
    assert (chosen.get("batch_size"), chosen["steps"], chosen["lr"]) == expected


@pytest.mark.parametrize(
    "given, tokens, documents, expected",
    [
        ({}, 4_000, 1, (0, 64)),
        ({}, 300_000, 1, (0.05, 64)),
        ({}, 10**9, 10**6, (0.0003, 64)),
        ({}, 300_000, 10_000, (0.05, None)),
        ({"seq_len": 100}, 300_000, 1, (0.05, None)),
        ({"decay_share": 0.0, "val_data": "b.txt"}, 300_000, 1, (None, None)),
    ],
)
def test_the_held_out_share_and_the_short_sequences(given, tokens, documents, expected):
    chosen = corpus_defaults(fill_in({"model": "trained", "data": "a.txt", **given}, None).config, [tokens], documents)
    assert (chosen.get("val_share"), chosen.get("short_seq_len")) == expected


@pytest.mark.parametrize("recipe", PAPER_S)
def test_the_paper_s_recipes_stay_exact_for_a_trained_model(recipe):
    asked = PretrainConfig.from_recipe(recipe, model="trained", data="a.txt", seq_len=512)
    config = fill_in(asked.given(), None).config
    assert config == asked and corpus_defaults(config, [10**6], 1) == {}
    assert (config.span_selection, config.mask_rate, config.geometric_p, config.dropout) == (False, 0.15, 0.2, 0.1)


def test_a_setting_that_is_given_stands_even_at_the_flag_s_own_default(run, small_model, corpus_file, tmp_path):
    settings = {"model": small_model, "data": corpus_file, "steps": 1, "mask_rate": 0.15, "batch_size": 32}
    assert run("pretrain", *runs.flags(settings), "--no-count-bias", "--out", "flags")[0] == 0
    sf.pretrain(PretrainConfig(**settings, count_bias=False), out="object")
    by_flags, by_object = (recipe_of(tmp_path / name) for name in ("flags", "object"))
    assert by_flags == by_object
    assert [by_flags[name] for name in ("mask_rate", "batch_size", "count_bias", "span_selection")] == [
        0.15,
        32,
        False,
        True,
    ]


def test_a_model_and_a_file_are_enough(run, small_model, long_text, tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "_epochs", lambda *_: 4)
    status, _, err = run("pretrain", "--model", small_model, "--data", long_text, "--out", "run")
    recipe = recipe_of(tmp_path / "run")
    assert status == 0 and "warning" not in err and recipe["span_selection"] and recipe["val_share"] == 0.05
    chosen = " ".join(err.partition("Chosen")[2].split())
    assert "recipe adapt" in chosen and all(f"--{name} {recipe[name]}" in chosen for name in ("steps", "lr"))
    flags = {name: recipe[name] for name in ("val_share", "val_split", "seq_len", "mask_rate", "geometric_p")}
    start = float(re.search(r"The starting model: .* mlm_loss (\S+)", err)[1])
    best = min(line["val_mlm_loss"] for line in runs.metrics(tmp_path / "run") if "val_loss" in line)
    assert sf.evaluate("run/model", long_text, **flags)["mlm_loss"] == pytest.approx(best) and best < start


def test_a_run_without_dropout_leaves_the_model_s_own_in_its_config(train, tokenizer, tmp_path):
    sf.SpanBertForPreTraining(small_config(hidden_dropout_prob=0.2)).save_pretrained(tmp_path / "start")
    tokenizer.save_pretrained(tmp_path / "start")
    for steps in (1, 2):
        assert (
            AutoConfig.from_pretrained(train(model=tmp_path / "start", steps=steps) / "model").hidden_dropout_prob
            == 0.2
        )


@pytest.mark.parametrize("recipe", [[], ["--recipe", "adapt", "--seq-len", 64]], ids=["default", "named"])
def test_a_resumed_run_takes_the_rest_from_its_own_recipe_whatever_the_defaults_are_by_then(
    run, small_model, long_text, tmp_path, monkeypatch, recipe
):
    command = ["pretrain", "--model", small_model, "--data", long_text, *recipe]
    first = ["--steps", 6, "--seed", 5, "--log-every", 1]
    status, _, said = run(*command, *first, "--out", "whole")
    assert status == 0, said
    with monkeypatch.context() as patch:
        runs.before_step(patch, lambda step: step == 3 and signal.raise_signal(signal.SIGTERM))
        assert "Stopped by SIGTERM" in run(*command, *first, "--stop-after-minutes", 9, "--out", "parts")[2]
    monkeypatch.setattr(defaults, "_ADAPTING", {"mask_rate": 0.5, "sbo_weight": 2.0})
    monkeypatch.setattr(defaults, "_HELD_SHARE", 0.2)
    monkeypatch.setattr(defaults, "_TOKENS_IN_A_BATCH", 100)
    assert "--seed was 5 and is now 0" in run(*command, "--seed", 0, "--out", "parts")[2]
    assert "--span-selection was True" in run("pretrain", "--recipe", "spanbert", "--out", "parts")[2]
    assert "resumes after step 3" in run(*(command if recipe else command[:1]), "--out", "parts")[2]
    assert runs.curve(tmp_path / "parts") == runs.curve(tmp_path / "whole")
    assert recipe_of(tmp_path / "parts") == recipe_of(tmp_path / "whole")


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--recipe adapt", "goes on from a trained encoder. Name one with --model"),
        ("--recipe span-selection --data a.txt", "goes on from a trained encoder"),
        ("--model MODEL --data unknown.txt", "unknown.txt: 50% of the tokens are unknown to"),
        ("--model MODEL --data store --words spaces", "prepared with --words tokenizer, so --words spaces cannot"),
        ("--model MODEL --data store --documents line", "so --documents line cannot apply"),
        ("--model MODEL --data store --val-data a.txt --val-share 0.1", "two ways to choose"),
        ("--model MODEL --data store --recipe spanbert --question-share 0.5", "no effect without --span-selection"),
    ],
)
def test_what_would_teach_nothing_or_be_ignored_is_refused(run, small_model, tokenizer, tmp_path, flags, message):
    (tmp_path / "a.txt").write_text("the old mill")
    (tmp_path / "unknown.txt").write_text("mill โรงสี " * 50)
    sf.prepare(["the old mill"], "store", tokenizer=tokenizer)
    status, _, err = run("pretrain", *flags.replace("MODEL", str(small_model)).split(), "--out", "run")
    assert status == 2 and message in err and not (tmp_path / "run").exists()


def test_a_loss_s_weight_multiplies_its_gradient(train):
    """With a weight near 0, the gradient's norm is that of MLM alone."""

    def norm(name, **settings):
        return runs.metrics(train(name, steps=1, **settings))[0]["grad_norm"]

    alone = norm("alone", sbo=False)
    assert norm("light", sbo_weight=1e-6) == pytest.approx(alone, rel=1e-4) and norm("both") > 1.05 * alone
    selecting = {"span_selection": True, "mlm": False, "sbo": False}
    assert norm("thrice", selection_weight=3.0, **selecting) == pytest.approx(3 * norm("once", **selecting), rel=1e-4)


def test_a_run_that_was_killed_before_its_first_checkpoint_starts_again_as_itself(run, train, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        runs.before_step(patch, lambda step: 1 / 0)
        train("killed", steps=2, seed=7)
    before = recipe_of(tmp_path / "killed")
    assert run("pretrain", "--out", tmp_path / "killed")[0] == 0 and recipe_of(tmp_path / "killed") == before


def test_the_start_still_competes_when_a_resumed_run_validates_on_other_rows(train, long_text, monkeypatch):
    start = train("start", data=[long_text], steps=40, lr=3e-3) / "model"
    settings = {"model": start, "data": [long_text], "steps": 4, "lr": 1.0, "val_share": 0.2, "val_split": "passages"}
    with monkeypatch.context() as patch, pytest.raises(sf.RunStopped):
        runs.before_step(patch, lambda step: step == 2 and signal.raise_signal(signal.SIGTERM))
        train(**settings, val_rows=8)
    kept, started = runs.weights(train(**settings, val_rows=16)), runs.weights(start.parent)
    assert kept and all(weight.equal(started[name]) for name, weight in kept.items())


def test_a_given_way_to_hold_out_stays(train, tmp_path):
    text.write_json_lines(tmp_path / "many.jsonl", text.documents(2000))
    recipe = recipe_of(train(data=tmp_path / "many.jsonl", steps=1, val_split="documents", recipe=None))
    assert (recipe["val_share"], recipe["val_split"]) == (0.05, "documents")


def test_a_recipe_s_revision_does_not_go_with_another_model(tmp_path):
    (tmp_path / "r.toml").write_text('model = "a/b"\nrevision = "abc"\n')
    revisions = [PretrainConfig.from_recipe(tmp_path / "r.toml", model=name).revision for name in ("a/b", "a/c")]
    assert revisions == ["abc", None]

"""Going on from a trained model: the recipe adapt, its defaults, and what a run advises."""

import tomllib
from collections import Counter

import pytest
import torch

from spanbert_fast import PretrainConfig, SpanBertForPreTraining
from tests.support import runs, text
from tests.support.families import saved_model

TEXTS = ["the mill the the mill a"] * 12


def output_biases(model):
    network = SpanBertForPreTraining.from_pretrained(model)._network
    return network.mlm_head.bias.detach(), network.sbo_head.bias.detach()


@pytest.mark.parametrize("family, new_heads", [("ForMaskedLM", [1]), ("ForSequenceClassification", [0, 1])])
def test_only_a_new_head_starts_at_the_word_counts(train, tokenizer, tmp_path, family, new_heads):
    saved_model("bert", family, tmp_path / "start", tokenizer)
    data = text.write_json_lines(tmp_path / "a.jsonl", TEXTS)
    run = train(model=tmp_path / "start", data=data, count_bias=True, lr=0.0, steps=1)
    counts = Counter(token for line in TEXTS for token in tokenizer(line, add_special_tokens=False).input_ids)
    before, after = output_biases(tmp_path / "start"), output_biases(run / "model")
    expected = torch.tensor([counts[token] + 0.5 for token in range(len(after[0]))])
    for head in (0, 1):
        wanted = expected / expected.sum() if head in new_heads else before[head].softmax(0)
        torch.testing.assert_close(after[head].softmax(0), wanted)


def test_a_new_model_begins_near_the_loss_of_word_counts_and_a_resumed_one_keeps_its_bias(train, tokenizer, tmp_path):
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    new = {"model": "modern-tiny", "tokenizer": tmp_path / "tokenizer", "decay_share": 0.0, "warmup_steps": 0}
    new["data"] = text.write_json_lines(tmp_path / "a.jsonl", TEXTS)
    plain = runs.metrics(train("plain", steps=1, **new))[0]
    whole = train("whole", steps=4, count_bias=True, **new)
    first = runs.metrics(whole)[0]
    assert first["sbo_loss"] < first["unigram_entropy"] + 1 < plain["sbo_loss"] - 1
    train("parts", steps=2, count_bias=True, **new)
    assert runs.curve(train("parts", steps=4, count_bias=True, **new)) == runs.curve(whole)


@pytest.mark.parametrize(
    "recipe, lr, is_warned", [("adapt", 1e-3, False), ("bert", 5e-5, False), ("spanbert", 5e-5, True)]
)
def test_the_default_rate_and_the_advice(run, small_model, corpus_file, tmp_path, recipe, lr, is_warned):
    settings = {"model": small_model, "data": corpus_file, "steps": 1, "seq_len": 24, "batch_size": 2, "out": "run"}
    status, out, err = run("pretrain", "--recipe", recipe, *runs.flags(settings))
    assert status == 0 and tomllib.loads((tmp_path / "run/resolved-recipe.toml").read_text())["lr"] == lr
    assert ("recipe adapt prevents" in err) == is_warned
    assert f"compare qa --models {small_model} run/model" in out
    assert "pretrain --model run/model --data PATH" in out


def test_a_run_from_scratch_has_no_start_to_lose_or_to_compare_with(run):
    status, out, err = run("pretrain", "--steps", 1, "--batch-size", 2)
    assert status == 0 and "compare" not in out and "adapt" not in err


@pytest.mark.parametrize("recipe", ["adapt", "fast"])
def test_our_own_recipes_keep_both_objectives_of_the_paper(recipe):
    config = PretrainConfig.from_recipe(recipe)
    assert config.mlm and config.sbo and config.masking == "spans"

"""Real processes, started as users start them."""

import csv
import re
from pathlib import Path

import pytest

from spanbert_fast.data.tokenizer import load_tokenizer
from tests.support.needs import from_hub, real_data
from tests.support.runs import ROOT, curve, flags, metrics, python, torchrun
from tests.support.text import write_json_lines, write_rows


@pytest.mark.slow
def test_two_ranks_prepare_once_and_follow_one_rank_in_fp32_and_fp16(train, run_settings, tmp_path):
    settings, cache = (
        run_settings | {"steps": 20, "batch_size": 24, "micro_batch_size": 6},
        {"SPANBERT_FAST_CACHE": str(tmp_path / "cache")},
    )
    full = torchrun(2, *flags(settings | {"out": tmp_path / "fp32"}), **cache)
    half = torchrun(2, *flags(settings | {"out": tmp_path / "fp16", "precision": "fp16"}), **cache)
    assert (full.returncode, half.returncode) == (0, 0), full.stderr + half.stderr
    assert (full.stderr.count("Tokenising"), half.stderr.count("Tokenising")) == (1, 0)
    assert full.stderr.count("unigram entropy") == full.stdout.count("The model is in") == 1
    assert curve(tmp_path / "fp32") == pytest.approx(curve(train(steps=20, batch_size=24)), rel=1e-3)
    assert curve(tmp_path / "fp16") == pytest.approx(curve(tmp_path / "fp32"), rel=0.02)
    assert curve(tmp_path / "fp16") != curve(tmp_path / "fp32")


@pytest.mark.slow
def test_a_batch_that_cannot_be_split_is_refused_once(run_settings, tmp_path):
    result = torchrun(2, *flags(run_settings | {"batch_size": 7, "out": tmp_path / "run"}))
    assert result.stderr.count("error: --batch-size 7 cannot be split evenly over 2 ranks") == 1
    assert re.search(r"exitcode *: 2", result.stderr) and not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_demo_needs_no_data_and_no_network(tmp_path):
    result = torchrun(1, "--steps", 10, cwd=tmp_path, HF_HOME=str(tmp_path / "no-hub"))
    assert result.returncode == 0, result.stderr
    assert re.search(r"step 10/10  MLM \d\.\d+  SBO \d\.\d+ .* tokens/s .* left", result.stderr)
    assert "\x1b" not in result.stderr
    assert "The model is in runs/demo-tiny/model" in result.stdout
    assert metrics(tmp_path / "runs/demo-tiny")[-1]["mlm_loss"] < 8.1


@pytest.mark.slow
@pytest.mark.parametrize(
    "command, shown",
    [
        ("pretrain --help", "--batch-size"),
        ("search glue --help", "--lrs"),
        ("score coref --gold examples/coref.jsonl --pred examples/coref.jsonl", '"conll_f1": 100'),
        ("score relation --gold examples/relations.jsonl --pred examples/relations.jsonl", '"f1": 100'),
        ("score glue --gold examples/reviews.csv --label-column verdict --pred {predictions}", '"accuracy": 100'),
    ],
)
def test_help_and_score_do_not_import_torch(tmp_path, command, shown):
    gold = csv.DictReader((ROOT / "examples/reviews.csv").read_text("utf-8-sig").splitlines())
    predictions = write_rows(
        tmp_path / "a.jsonl", [{"id": n, "prediction": row["verdict"]} for n, row in enumerate(gold)]
    )
    result = python("-X", "importtime", "-m", "spanbert_fast", *command.format(predictions=predictions).split())
    assert result.returncode == 0 and shown in result.stdout and "tyro" in result.stderr
    assert not re.search(r"\| +torch$", result.stderr, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "missing, status, message",
    [("triton", 0, "The model is in"), ("spanbert_fast._native", 2, "error: the C++ extension cannot be loaded")],
)
def test_a_missing_compiled_part(run_settings, tmp_path, missing, status, message):
    program = f"import sys; sys.modules[{missing!r}] = None; from spanbert_fast.cli.main import main; main()"
    result = python("-c", program, "pretrain", *flags(run_settings | {"out": tmp_path}))
    assert result.returncode == status and message in result.stdout + result.stderr, result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_on_real_text_the_default_tokenizer_and_the_kernels_give_the_plain_path_s_metrics(
    train, unchecked_triton, capsys
):
    from_hub(load_tokenizer, "google-bert/bert-base-cased")
    settings = {"data": real_data("text/sotu"), "model": "tiny", "seq_len": 128, "batch_size": 2, "steps": 2}
    settings["optimizer"] = "torch"  # The interpreter would take minutes over the embeddings.
    fused, plain = (train(kernels, kernels=kernels, **settings) for kernels in ("triton", "torch"))
    assert curve(fused) == pytest.approx(curve(plain), rel=1e-4)
    assert "unigram entropy 6.68" in capsys.readouterr().err


@pytest.mark.slow
def test_the_all_reduce_and_the_vote_on_stopping_travel_during_the_last_pass_only(run_settings, tmp_path):
    settings = run_settings | {"steps": 2, "micro_batch_size": 2, "out": tmp_path}
    result = torchrun(2, *flags(settings), script=Path(__file__).with_name("count_all_reduces.py"))
    step = ["begin", "end", "vote", "begin", "all-reduce", "end"]
    assert result.stdout.splitlines()[-1].split() == step * 2, result.stderr


def test_two_ranks_resume_with_sharding_and_compression_and_follow_the_plain_run(train, run_settings, tmp_path):
    train(steps=4, warmup_steps=20)
    settings = run_settings | {"steps": 10, "warmup_steps": 20, "out": tmp_path / "run"}
    script = Path(__file__).with_name("note_savings.py")
    result = torchrun(2, *flags(settings), "--shard-optimizer", "--compress-gradients", script=script)
    assert result.returncode == 0 and "resumes after step 4" in result.stderr, result.stderr
    share, sent = result.stdout.splitlines()[-1].split(maxsplit=1)
    assert 0.4 < float(share) < 0.6 and sent == "torch.float16"
    assert metrics(tmp_path / "run")[-1]["loss_scale"] > 1  # Or small gradients would vanish in fp16.
    resumed, whole = (train(name, steps=20, warmup_steps=20) for name in ("run", "whole"))
    assert curve(resumed) == pytest.approx(curve(whole), rel=2e-3)


@pytest.mark.slow
def test_two_ranks_with_nothing_to_mask_follow_one_rank(train, run_settings, tmp_path):
    """A sequence of one word of three tokens has no span that fits its budget. In one step, both ranks get one."""
    corpus = write_json_lines(tmp_path / "corpus.jsonl", ["millers"] * 2 + ["the old mill " * 5] * 9)
    changes = {"data": corpus, "batch_size": 2, "steps": 11, "seed": 1}
    result = torchrun(2, *flags(run_settings | changes | {"out": tmp_path / "two"}))
    assert result.returncode == 0, result.stderr
    assert curve(tmp_path / "two", ["loss"]).count(0) == 1
    assert curve(tmp_path / "two") == pytest.approx(curve(train(**changes)), rel=1e-4)

"""`compare`: several models, each with the same search and seeds."""

import json
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import spanbert_fast as sf
from spanbert_fast.training.step import Stepper
from spanbert_fast.workflows.compare import against
from tests.qa.test_finetuning import write_questions
from tests.support import runs
from tests.support.tasks import MODELS, ROWS


@pytest.fixture
def settings(run, tmp_path):
    train, dev = (write_questions(tmp_path / f"{name}.jsonl", 24, seed) for seed, name in enumerate(["train", "dev"]))
    return {"train": train, "dev": dev, "seq_len": 64, "batch_size": 8, "epochs": 1, "lr": 2e-3, "precision": "fp32"}


@pytest.fixture
def models(run, small_model):
    return [str(small_model), str(shutil.copytree(small_model, "copy/model"))]


@pytest.mark.parametrize("seed", range(5))
def test_the_margin_is_that_of_welch_s_test(seed):
    random = np.random.default_rng(seed)
    scores, baseline = random.normal(30 + seed, 2, 2 + seed).tolist(), random.normal(30, 1, 3).tolist()
    ours, theirs = against(scores, baseline), stats.ttest_ind(scores, baseline, equal_var=False)
    interval = (ours["difference"] - ours["margin"], ours["difference"] + ours["margin"])
    assert interval == pytest.approx(theirs.confidence_interval()) and ours["beyond_noise"] == (theirs.pvalue < 0.05)


def test_the_margin_of_paired_scores_is_that_of_the_paired_test():
    scores, baseline = [32.0, 42.5, 21.8], [30.0, 40.0, 20.0]
    ours, (low, high) = against(scores, baseline, True), stats.ttest_rel(scores, baseline).confidence_interval()
    assert ours["margin"] == pytest.approx((high - low) / 2)
    assert ours["beyond_noise"] and not against(scores, baseline)["beyond_noise"]


def test_one_seed_gives_no_verdict_and_equal_scores_do_not_differ():
    assert against([31.0], [20.0]) == {"difference": 11.0, "margin": None, "beyond_noise": None}
    assert against([5.0, 5.0], [5.0, 5.0]) == {"difference": 0.0, "margin": 0.0, "beyond_noise": False}


@pytest.mark.slow
def test_the_scores_are_finetune_s_and_a_stopped_comparison_redoes_nothing(run, settings, models, monkeypatch):
    command, steps = ["compare", "qa", "--models", *models, "--seeds", 2, "--seed", 5, *runs.flags(settings)], []
    runs.before_step(
        monkeypatch, lambda step: (steps.append(step), len(steps) == 8 and signal.raise_signal(signal.SIGTERM))
    )
    status, out, err = run(*command)
    assert (status, out) == (75, "") and "copy/model, seed 5: Stopped by SIGTERM after step 2 of 3" in err
    first, second = json.loads(run(*command)[1])
    assert steps == [1, 2, 3] * 4

    alone = [sf.finetune("qa", model=models[0], seed=seed, out=f"alone-{seed}", **settings) for seed in (5, 6)]
    scores = [json.loads((folder / "dev-scores.json").read_text())["f1"] for folder in alone]
    assert [first["model"], second["model"]] == models and first["scores"] == second["scores"] == scores
    assert (first["mean"], first["std"]) == pytest.approx((np.mean(scores), np.std(scores, ddof=1)))
    assert (first["difference"], second["difference"], second["beyond_noise"]) == (None, 0, False)

    monkeypatch.setattr(Stepper, "__call__", None)  # From here on, nothing may be trained.
    again = sf.compare("qa", models=models[::-1], seeds=2, seed=5, out=Path(first["folders"][0]).parents[2], **settings)
    assert [result["folders"] for result in again] == [second["folders"], first["folders"]]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    header, _, row = run(*command)[1].strip().splitlines()
    assert header.split()[:3] == ["model", "f1", "std"] and row.endswith("within the noise")
    assert row.split()[:2] == ["copy/model", f"{first['mean']:.2f}"]


@pytest.mark.slow
def test_the_search_never_sees_dev_and_an_earlier_one_s_trials_do_not_count(run, small_model):
    rows = [{"text": f"the {('mill', 'river')[n % 2]} {'old ' * (n // 2)}", "label": "ab"[n % 2]} for n in range(32)]
    contrary = [row | {"label": "ba"[n % 2]} for n, row in enumerate(rows)]
    settings = {"models": [small_model], "train": rows, "dev": contrary, "dev_share": 0.25, "seeds": 1, "epochs": 15,
                "batch_size": 8, "val_every": 1000, "dropout": 0.0, "out": "out"}  # fmt: skip
    [result] = sf.compare("classify", lrs=[1e-9, 5e-3], **settings)
    assert (result["lr"], result["std"]) == (5e-3, None) and result["mean"] < 10
    assert sf.compare("classify", lrs=[1e-9], **settings)[0]["lr"] == 1e-9


@pytest.mark.slow
def test_a_better_model_is_called_so_and_is_scored_anew_when_it_or_the_validation_changes(run, small_model):
    rows = [{"text": f"the {('mill', 'river')[n % 2]} {'old ' * (n // 2)}", "label": "ab"[n % 2]} for n in range(32)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    trained = sf.finetune(
        "classify", model=small_model, train=rows, dev=rows, epochs=15, lr=5e-3, batch_size=8, out="a"
    )
    shutil.copytree(trained, "mine")
    settings = {"train": "rows.jsonl", "dev": "rows.jsonl", "lr": 0, "epochs": 1, "out": "out"}
    command = ["compare", "classify", "--models", small_model, "mine", *runs.flags(settings)]
    _, out, err = run(*command)
    start, mine = json.loads(out)
    assert mine["scores"] == [100] * 3 and start["mean"] < 70 and err.strip().endswith("  better")

    shutil.rmtree("mine")
    shutil.copytree(small_model, "mine")
    start_again, other = json.loads(run(*command)[1])
    assert start_again == start and other["scores"] == start["scores"]
    [rarer] = sf.compare("classify", models=[small_model], seeds=1, val_every=1000, **settings)
    assert rarer["folders"][0] not in start["folders"]


@pytest.mark.slow
@pytest.mark.parametrize("task, metric", [("coref", "conll_f1"), ("relation", "f1")])
def test_other_tasks_and_more_epochs_begin_anew(run, task, metric):
    results = [
        sf.compare(task, models=[MODELS[task]], train=ROWS[task], seeds=1, epochs=epochs, batch_size=1, out="out")[0]
        for epochs in (1, 2)
    ]
    assert results[0]["metric"] == metric and results[0]["folders"] != results[1]["folders"]
    assert results[0]["scores"] == [json.loads(Path(results[0]["folders"][0], "dev-scores.json").read_text())[metric]]


@pytest.mark.parametrize(
    "words, message",
    [
        ("qa --models A ./absent", "absent"),
        ("qa --models A tiny", "tiny is a size"),
        ("qa", "--models"),
        ("qa --models A --seeds 0", "--seeds is 0"),
        ("qa --models A --lrs 0", "--lrs is [0.0]"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(run, settings, small_model, words, message):
    arguments = [small_model if word == "A" else word for word in words.split()]
    status, _, err = run("compare", *arguments, "--train", settings["train"], "--out", "out")
    assert status == 2 and message in err and not Path("out").exists()

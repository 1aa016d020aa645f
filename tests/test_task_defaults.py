"""What fine-tuning chooses with no flags, and that each task then learns."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

import spanbert_fast as sf
from spanbert_fast.tasks import defaults
from spanbert_fast.tasks.defaults import EncoderSize, Statistics, choose
from spanbert_fast.training.verdict import Baseline
from spanbert_fast.workflows import search as searching
from tests.support import runs
from tests.support.documents import labelled
from tests.support.tasks import PADDING, rows_of
from tests.support.text import write_rows

TINY, MINILM, DISTIL = EncoderSize(128, 2, 512), EncoderSize(384, 6, 512), EncoderSize(768, 6, 512)
BASE, LARGE = EncoderSize(768, 12, 512), EncoderSize(1024, 24, 512)


def chosen(task, encoder, examples, labels=None, lengths=(40,), spans=(), given=None, start=None, ranks=1):
    data = Statistics(examples=examples, labels=labels or examples, text_lengths=lengths, span_lengths=spans)
    return {name: value for name, (value, _) in choose(task, given or {}, data, encoder, start or {}, ranks).items()}


@pytest.mark.parametrize(
    "task, encoder, data, expected",
    [
        # The paper's.
        ("qa", BASE, {"examples": 87_599, "lengths": [170], "spans": [3] * 99 + [45]},
         {"lr": 2e-5, "batch_size": 32, "epochs": 4, "seq_len": 512, "max_answer": 30, "stop_early": False}),
        ("relation", BASE, {"examples": 68_124}, {"lr": 2e-5, "batch_size": 32, "epochs": 10, "seq_len": 128}),
        ("classify", BASE, {"examples": 635, "lengths": [200], "given": {"task": "wnli"}},
         {"lr": 2e-5, "batch_size": 32, "epochs": 10, "seq_len": 128, "windows": False}),
        ("classify", LARGE, {"examples": 8551, "given": {"task": "cola"}}, {"lr": 2e-5, "epochs": 4}),
        ("coref", BASE, {"examples": 2802, "labels": 155_000, "given": {"head": "paper"}},
         {"lr": 2e-5, "head_lr": 1e-4, "seq_len": 384, "epochs": 20, "head_width": 3000, "max_span": 30}),
        ("coref", LARGE, {"examples": 2802, "labels": 155_000, "given": {"head": "paper"}},
         {"lr": 1e-5, "head_lr": 3e-4, "seq_len": 512, "batch_size": 1, "antecedents": 50}),
        # One rule for the rate.
        *((task, encoder, {"examples": 600}, {"lr": lr})
          for task in ("qa", "classify", "relation", "entities", "document-relations", "coref")
          for encoder, lr in ((TINY, 5e-4), (MINILM, 1e-4), (DISTIL, 5e-5), (BASE, 3e-5), (LARGE, 2e-5))),
        # Few examples.
        ("qa", TINY, {"examples": 100}, {"batch_size": 8, "epochs": 48, "dev_share": 0, "stop_early": True}),
        ("classify", TINY, {"examples": 600}, {"batch_size": 8, "epochs": 10, "dev_share": 0.1}),
        ("classify", TINY, {"examples": 4}, {"epochs": 200}),
        ("classify", TINY, {"examples": 100, "ranks": 3}, {"batch_size": 9}),
        ("entities", TINY, {"examples": 100, "labels": 600}, {"dev_share": 0.1}),
        # Lengths.
        ("classify", TINY, {"examples": 9000, "lengths": [300]}, {"seq_len": 512, "windows": True}),
        ("classify", TINY._replace(max_length=64), {"examples": 9000, "lengths": [3000]}, {"seq_len": 64}),
        ("qa", TINY, {"examples": 100, "lengths": [6000]}, {"batch_size": 8, "epochs": 48}),  # As for short ones.
        ("qa", TINY, {"examples": 32, "spans": [50]}, {"max_answer": 56}),
        ("coref", TINY, {"examples": 32, "spans": [2] * 9 + [100]}, {"max_span": 111}),
        ("entities", TINY, {"examples": 32, "spans": [14]}, {"max_span": 16}),
        # A model that does the task.
        ("entities", TINY, {"examples": 9, "start": {"max_span": 40, "language": "de"}},
         {"max_span": 40, "language": "de"}),
        ("coref", TINY, {"examples": 9, "spans": [99], "start": {"kind": "paper", "max_span": 4, "width": 8}},
         {"head": "paper", "max_span": 4, "head_width": 8}),
    ],
)  # fmt: skip
def test_the_table(task, encoder, data, expected):
    found = chosen(task, encoder, **data)
    assert {name: found[name] for name in expected} == expected


def test_what_is_given_is_not_chosen_and_the_rest_follows_it():
    found = chosen("classify", TINY, 600, given={"lr": 0.0, "epochs": 40, "dev": ["dev.csv"]})
    assert not found.keys() & {"lr", "epochs", "dev_share"} and (found["batch_size"], found["stop_early"]) == (
        32,
        False,
    )


@pytest.mark.parametrize(
    "task, metric",
    [("qa", "f1"), ("classify", "accuracy"), ("relation", "f1"), ("coref", "conll_f1"), ("entities", "f1")],
)
def test_with_no_flags_each_task_is_right_on_examples_that_it_has_not_seen(run, small_model, task, metric):
    for name, count, seed in (("train", 48, 0), ("test", 20, 1)):
        rows = labelled(count, 1, seed=seed) if task == "entities" else rows_of(task, count, seed)
        write_rows(Path(f"{name}.jsonl"), rows)
    status, out, err = run("finetune", task, "--model", small_model, "--train", "train.jsonl", "--out", "run")
    assert status == 0 and "Chosen     --lr 0.001: it suits 2 layers" in err and "warning" not in err
    assert json.loads(out)["training_scores"] and "**training scores**" in Path("run/model/README.md").read_text()
    run("predict", task, "--model", "run/model", "--input", "test.jsonl", "--out", "found.jsonl")
    assert json.loads(run("score", task, "--gold", "test.jsonl", "--pred", "found.jsonl")[1])[metric] > 85


def classifier(model, out, train=None, **settings):
    settings = {"lr": 5e-3, "dropout": 0.0, "batch_size": 8, "epochs": 8} | settings
    return sf.finetune("classify", model=model, train=train or rows_of("classify", 64, 0), out=out, **settings)


def scores_of(model):
    return json.loads((model / "dev-scores.json").read_text())


def test_a_run_ends_once_it_learns_nothing_more_and_is_then_finished(small_model, tmp_path, capsys):
    for _ in range(2):
        model = classifier(small_model, tmp_path, epochs=200, lr=1e-2, stop_early=True, log_every=2, val_every=40)
    assert scores_of(model)["step"] < 400 and scores_of(model)["accuracy"] == 100
    err = capsys.readouterr().err
    assert err.count("The training loss is next to nothing") == err.count("has already finished") == 1


def test_a_resumed_run_keeps_its_own_settings_whatever_the_defaults_are_by_then(run, small_model, monkeypatch):
    write_rows(Path("train.jsonl"), rows_of("classify", 16, 0))
    monkeypatch.setattr(defaults, "_FEWEST_STEPS", 24)
    command = ["finetune", "classify", "--model", small_model, "--train", "train.jsonl", "--log-every", 1]
    run(*command, "--out", "whole")
    assert run(*command, "--out", "parts", "--stop-after-minutes", 1e-6)[0] == 75
    monkeypatch.setattr(defaults, "_SMALLEST_BATCH", 2)
    assert run("finetune", "classify", "--out", "parts")[0] == 0
    assert runs.curve(Path("parts"), ["loss"]) == runs.curve(Path("whole"), ["loss"])


@pytest.mark.parametrize("hits, cases", [(0, 5), (7, 10), (60, 60), (300, 1000)])
def test_the_interval_is_wilson_s(hits, cases):
    interval = Baseline(metric="f1", scores_start=False, cases=cases).interval(100 * hits / cases)
    assert interval == pytest.approx(100 * np.array(binomtest(hits, cases).proportion_ci(method="wilson")), abs=0.06)


@pytest.mark.parametrize("dev_size, step", [(20, 64), (120, None)])
def test_a_step_is_chosen_only_on_enough_examples(small_model, tmp_path, dev_size, step):
    scores = scores_of(classifier(small_model, tmp_path, dev=rows_of("classify", dev_size, 1)))
    first_perfect = next(line["step"] for line in runs.metrics(tmp_path) if line.get("val_score") == 100)
    assert scores["step"] == (step or first_perfect) and first_perfect < 64 and 80 < scores["interval"][0] < 100


@pytest.fixture(scope="module")
def trained(small_model, tmp_path_factory):
    return classifier(small_model, tmp_path_factory.mktemp("start"))


@pytest.mark.parametrize("dev_size", [20, 120])
def test_a_start_that_is_better_stays_the_final_model(trained, tmp_path, capsys, dev_size):
    swapped = [row | {"label": "mill" if row["label"] == "river" else "river"} for row in rows_of("classify", 64, 2)]
    model = classifier(trained, tmp_path, swapped, dev=rows_of("classify", dev_size, 1))
    assert scores_of(model)["step"] == 0 and "the final model is the starting one" in capsys.readouterr().err
    assert (model / "model.safetensors").read_bytes() == (trained / "model.safetensors").read_bytes()


def test_known_labels_keep_their_weights_when_one_is_added_and_then_missing(trained, tmp_path):
    texts = [row["text"] for row in rows_of("classify", 6, 3)]

    def odds(model):
        results = sf.TextClassifier.from_pretrained(model, precision="fp32")(texts)
        return [result.probabilities["mill"] / result.probabilities["river"] for result in results]

    rows = rows_of("classify", 8, 0)
    added = classifier(trained, tmp_path / "a", [*rows, {"text": "a Hotel", "label": "house"}], lr=0.0, epochs=1)
    missing = classifier(added, tmp_path / "b", rows, lr=0.0, epochs=1)
    assert odds(added) == pytest.approx(odds(trained), rel=1e-4) and odds(missing) == pytest.approx(odds(added))
    assert list(json.loads((missing / "config.json").read_text())["label2id"]) == ["house", "mill", "river"]


@pytest.mark.parametrize("task, part", [("entities", "entities"), ("relation", "relations")])
def test_a_new_type_leaves_the_known_ones_as_they_were(request, tmp_path, task, part):
    start = request.getfixturevalue("entity_model" if task == "entities" else "relation_model")
    new = {
        "text": "stone and river",
        "entities": [{"start": 0, "end": 5, "label": "A"}, {"start": 10, "end": 15, "label": "WATER"}],
        "relations": [{"subject": 0, "object": 1, "label": "beside"}],
    }
    train, dev = [*labelled(64), new], labelled(10, seed=5)
    before = sf.score(task, dev, sf.predict(task, start, dev))["f1"]
    model = sf.finetune(task, model=start, train=train, dev=dev, out=tmp_path, lr=0.0, epochs=0.1)
    assert before > 80 and scores_of(model)["f1"] == pytest.approx(before, abs=5)


def test_a_text_is_read_whole_however_long(small_model, tmp_path):
    def rows(count, seed):
        random = np.random.default_rng(seed)
        things = ["mill", "river"] * (count // 2)
        return [{"text": " ".join([*random.choice(PADDING, 100), thing]), "label": thing} for thing in things]

    assert scores_of(classifier(small_model, tmp_path, rows(160, 0), dev=rows(20, 1), epochs=6))["accuracy"] > 85


def test_an_answer_of_any_length_can_be_given_and_any_occurrence_counts(small_model, tmp_path):
    answer = " ".join(["mill", *["turn"] * 38, "river"])
    rows = [{"question": "a", "context": f"{'a ' * n}{answer} and", "answers": [answer]} for n in range(8)]
    rows += [{"question": "the", "context": f"{'a ' * n}stone and stone", "answers": ["stone"]} for n in range(8)]
    model = sf.finetune("qa", model=small_model, train=rows, out=tmp_path, lr=5e-3, epochs=40, dropout=0.0)
    assert scores_of(model)["exact_match"] == 100 and runs.curve(tmp_path, ["loss"])[-1] < 0.15


def test_examples_that_are_in_dev_too_are_not_trained_on(small_model, tmp_path, capsys):
    rows = rows_of("classify", 16, 0)
    model = classifier(small_model, tmp_path, rows, dev=[*rows[:5], *rows_of("classify", 3, 1)], epochs=1)
    err = capsys.readouterr().err
    assert "5 training examples: it is in the dev data too" in err and "11 examples" in err
    assert "training_scores" not in scores_of(model)


def test_a_card_names_no_path(run, small_model):
    Path("client").mkdir()
    write_rows(Path("client/secret.jsonl"), rows_of("classify", 8, 0))
    run("finetune", "classify", "--model", small_model, "--train", "client/secret.jsonl", "--out", "a", "--epochs", 1)
    run(
        "pretrain",
        "--model",
        small_model,
        "--data",
        "client/secret.jsonl",
        "--out",
        "b",
        "--steps",
        1,
        "--no-span-selection",
    )
    for file in [*Path("a/model").iterdir(), *Path("b/model").iterdir()]:
        assert not any(path.encode() in file.read_bytes() for path in ("secret", str(small_model))), file
    assert "# train: 8 examples (" in Path("a/model/README.md").read_text()


@pytest.mark.parametrize(
    "best, tried", [(1e-3, [2.5e-4, 4e-3]), (8e-3, [2.5e-4, 1.6e-2]), (1, [2.5e-4, 3.2e-2]), (2.5e-4, [1.25e-4, 4e-3])]
)
def test_a_search_is_centred_on_the_default_and_grows_at_an_end_that_wins(
    small_model, tmp_path, monkeypatch, best, tried
):
    def finetune(task, config):
        config.out.joinpath("model").mkdir(parents=True)
        config.out.joinpath("model/dev-scores.json").write_text(json.dumps({"score": -abs(np.log(config.lr / best))}))
        return config.out / "model"

    monkeypatch.setattr(searching, "run_finetuning", finetune)
    trials = sf.search("classify", model=small_model, train=rows_of("classify", 16, 0), out=tmp_path).trials
    assert [trials[0].lr, trials[-1].lr] == tried and {trial.batch_size for trial in trials} == {8}


@pytest.mark.parametrize(
    "stage, expected",
    [
        ({"model_labelled": 100}, (5e-4, 32, 100)),
        ({"model_labelled": 9000}, (5e-4, 32, 6)),
        ({"model_labelled": 10**7}, (5e-4, 32, 1)),
        ({"follow_a_teacher": True}, (1e-4, 8, 5)),
    ],
)
def test_a_student_repeats_a_little_text_and_then_learns_the_true_labels_gently(stage, expected):
    found = choose("classify", {}, Statistics(examples=200, labels=200, text_lengths=[40], **stage), TINY, {})
    assert tuple(found[name].value for name in ("lr", "batch_size", "epochs")) == expected
    assert not found["stop_early"].value


@pytest.mark.parametrize("examples, epochs", [(9000, 3), (24_000, 1)])
def test_a_larger_student_takes_fewer_passes_but_600_steps(examples, epochs):
    data = Statistics(examples=200, labels=200, text_lengths=[40], model_labelled=examples)
    assert choose("classify", {}, data, EncoderSize(384, 6, 512), {})["epochs"].value == epochs

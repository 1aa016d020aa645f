"""GLUE and users' tables through their commands, and the search."""

import csv
import json
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, BertForSequenceClassification

from spanbert_fast import InputError, TextClassifier
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.formats.glue import GLUE
from spanbert_fast.formats.labelled_texts import Texts
from spanbert_fast.model import batch
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.saved import read_model
from spanbert_fast.tasks.classification.decoding import Output
from spanbert_fast.tasks.classification.encoding import TextsEncoder
from spanbert_fast.tasks.classification.head import ClassifierNetwork
from spanbert_fast.tasks.training import SequenceSamples
from tests.support import text
from tests.support.models import scrambled, small_config
from tests.support.needs import real_data
from tests.support.runs import before_step, flags, torchrun, weights

KINDS = {"Paris": "=city", "Hotel": "inn", "MASK": "-1"}


def write_table(path, count, seed=0):
    random = np.random.default_rng(seed)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["key", "text", "more", "label", "price"])
        for number in range(count):
            word, padding = list(KINDS)[number % 3], " ".join(random.choice(text.STEMS[:10], 4))
            writer.writerow([f"+{number}", f"{padding} {word}", padding, KINDS[word], 250_000 + 50_000 * (number % 3)])
    return path


@pytest.fixture
def settings(small_model, tmp_path):
    return {
        "model": small_model,
        "train": write_table(tmp_path / "train.csv", 192),
        "dev": write_table(tmp_path / "dev.csv", 30, 1),
        "epochs": 1,
        "val_every": 999,
        "precision": "fp32",
        "out": "run",
    }


@pytest.fixture
def finetune(run, settings):
    def finetune(**changes):
        status, out, finetune.said = run("finetune", "glue", *flags(settings | {"lr": 5e-3} | changes))
        assert status == 0, finetune.said
        return json.loads(out)

    return finetune


@pytest.mark.parametrize("labels, has_padding", [(["a", "b", "c"], False), (None, True)])
def test_rows_loss_and_gradients_are_those_of_transformers(tokenizer, tmp_path, monkeypatch, labels, has_padding):
    monkeypatch.setattr(batch, "wants_few_shapes", lambda _: has_padding)
    bert = small_config(num_labels=3 if labels else 1)
    theirs = scrambled(BertForSequenceClassification(bert))
    theirs.save_pretrained(tmp_path)
    ours = ClassifierNetwork(spec_of(bert), Output(labels or ())).load_for_training(read_model(str(tmp_path)))
    pairs = [
        ("old " * a + "mill", "a " * b + "river")
        for a, b in [(0, 1), (20, 1), (1, 20), (9, 9), (9, 12), (12, 9), (3, 4)]
    ]
    targets = [n % 3 if labels else n / 2 for n in range(len(pairs))]
    rows = TextsEncoder(TextEncoder(tokenizer), 12).sequences([Texts("", pair) for pair in pairs])
    inputs = tokenizer(
        *map(list, zip(*pairs, strict=True)), truncation=True, max_length=12, padding=True, return_tensors="pt"
    )
    assert [row.ids.tolist() for row in rows] == [ids[ids > 0].tolist() for ids in inputs.input_ids]
    loss = ours(SequenceSamples(rows, targets, ours.spec).micro_batch(range(len(rows)), torch.device("cpu")).inputs)[
        0
    ] / len(rows)
    torch.testing.assert_close(loss, their_loss := theirs(**inputs, labels=torch.tensor(targets)).loss)
    torch.testing.assert_close(
        torch.autograd.grad(loss, [ours.encoder.embeddings.types.weight, ours.pooler.weight]),
        torch.autograd.grad(
            their_loss, [theirs.bert.embeddings.token_type_embeddings.weight, theirs.bert.pooler.dense.weight]
        ),
        rtol=1e-3,
        atol=1e-5,
    )


def test_a_table_of_labels_from_end_to_end(finetune, run, tmp_path):
    assert finetune(epochs=15, pair_column="MORE")["accuracy"] == 100
    (tmp_path / "train.csv").unlink()
    for out in ("a.jsonl", "a.tsv", "a.csv"):
        assert (
            run("predict", "glue", "--model", "run/model", "--input", "dev.csv", "--id-column", "key", "--out", out)[0]
            == 0
        )
        figures = json.loads(run("score", "glue", "--gold", "dev.csv", "--id-column", "key", "--pred", out)[1])
        assert figures == {"accuracy": 100, "macro_f1": 100, "score": 100}
    header, first, *_ = csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert header == ["id", "file", "text", "pair", "prediction", "probability"] and (first[0], first[4]) == (
        "'+0",
        "'=city",
    )
    assert "is not in the gold data" in run("score", "glue", "--gold", "dev.csv", "--pred", "a.csv")[2]

    classifier, texts = (
        TextClassifier.from_pretrained("run/model", device="cpu", precision="fp32"),
        ["the old Hotel", "Paris", "a a a a MASK"],
    )
    model, loading = AutoModelForSequenceClassification.from_pretrained("run/model", output_loading_info=True)
    assert not any(loading.values())
    shares = model(
        **AutoTokenizer.from_pretrained("run/model")(texts, ["a mill"] * 3, padding=True, return_tensors="pt")
    ).logits.softmax(1)
    for ours, theirs in zip(classifier(texts, "a mill"), shares.tolist(), strict=True):
        assert ours.probabilities == pytest.approx(
            dict(zip(model.config.id2label.values(), theirs, strict=True)), abs=1e-5
        )
        assert ours.label == model.config.id2label[np.argmax(theirs)]
    assert classifier("the old a and Hotel", "the old a and").label == "inn" and classifier([], []) == []
    with pytest.raises(InputError, match="trained on pairs"):
        classifier("Paris")


def test_large_numbers_are_learned_and_come_back_in_their_units(finetune):
    assert finetune(epochs=15, number_column="price")["pearson"] > 95
    assert TextClassifier.from_pretrained("run/model")("the old a and MASK").label == pytest.approx(350_000, rel=0.05)


@pytest.mark.parametrize("changes", [{}, {"number_column": "price"}])
def test_the_head_of_a_two_class_model_is_replaced_and_one_for_these_labels_is_kept(
    finetune, tokenizer, tmp_path, changes
):
    scrambled(BertForSequenceClassification(small_config())).save_pretrained("two")
    tokenizer.save_pretrained("two")
    finetune(model="two", **changes)
    assert "two has a classification head for other labels or settings" in finetune.said
    assert len(weights(tmp_path / "run")["classifier.bias"]) == (1 if changes else 3)
    finetune(model="run/model", out="again", **changes)
    assert "untrained" not in finetune.said


def test_a_dev_label_never_seen_in_training_is_named(finetune, tmp_path):
    (tmp_path / "odd.csv").write_text("text,label\nHotel,inn\nmill,Barn\n")
    finetune(dev="odd.csv")
    assert "never seen in training, which must count as wrong. The first is 'Barn', at odd.csv: line 3" in finetune.said


@pytest.mark.slow
@pytest.mark.parametrize("task", GLUE.values(), ids=GLUE)
def test_each_glue_folder_from_end_to_end(run, small_model, task):
    folder = real_data(f"glue/{task.name}")
    status, out, err = run(
        "finetune",
        "glue",
        "--model",
        small_model,
        "--train",
        folder,
        "--max-examples",
        32,
        "--epochs",
        1,
        "--out",
        "run",
    )
    assert status == 0 and f"Task       {task.name}:" in err
    best = json.loads(out)
    assert run("predict", "glue", "--model", "run/model", "--input", folder, "--out", "submission")[0] == 0
    for part, end in task.parts:
        assert (
            run("predict", "glue", "--model", "run/model", "--input", folder / f"dev{part}.tsv", "--out", "a.jsonl")[0]
            == 0
        )
        figures = json.loads(run("score", "glue", "--gold", folder / f"dev{part}.tsv", "--pred", "a.jsonl")[1])
        assert [figures[name] for name in task.metrics] == pytest.approx(
            [best[name + part] for name in task.metrics], abs=0.1
        )
        header, *rows = (line.split("\t") for line in Path(f"submission/{task.name}{end}.tsv").read_text().splitlines())
        tests = (folder / f"test{part}.tsv").read_text().strip().split("\n")[1:]
        assert header == ["index", "prediction"] and [row[0] for row in rows] == [line.split("\t")[0] for line in tests]
        assert all(label in task.labels if task.labels else 0 <= float(label) <= 5 for _, label in rows)


@pytest.mark.slow
def test_a_search_is_stopped_and_resumed_and_picks_on_dev(run, settings, finetune, monkeypatch, tmp_path):
    command = [
        "search",
        "glue",
        *flags(settings | {"epochs": 8, "out": "grid"}),
        "--lrs",
        1e-9,
        5e-3,
        1e30,
        "--batch-sizes",
        32,
    ]
    steps = []
    before_step(
        monkeypatch, lambda step: (steps.append(step), len(steps) == 60 and signal.raise_signal(signal.SIGTERM))
    )
    status, out, err = run(*command)
    assert (status, out) == (75, "") and "Trial 2 of 3: Stopped by SIGTERM after step 12" in err
    status, out, _ = run(*command)
    assert steps[:96] == [*range(1, 49)] * 2
    header, *rows, _ = (line.split() for line in out.splitlines())
    assert status == 0 and header == ["lr", "batch", "step", "accuracy", "macro_f1", "score"]
    assert [row[0] for row in rows] == ["1e-09", "0.005", "1e+30"] and [rows[1][-1], rows[2][-1]] == [
        "best",
        "diverged",
    ]
    finetune(epochs=8, batch_size=32)
    torch.testing.assert_close(weights(tmp_path / "grid"), weights(tmp_path / "run"))
    # A later search in the folder keeps the finished trials in the running, and must be of the same data.
    assert "0.005" in run(*command[:-6], "--lrs", 1e-9, "--batch-sizes", 32)[1]
    torch.testing.assert_close(weights(tmp_path / "grid"), weights(tmp_path / "run"))
    assert "--train was" in run(*command[:-6], "--lrs", 1e-4, "--max-examples", 50)[2]
    assert "--lrs is [-1.0]" in run(*command[:-6], "--lrs", -1)[2] and run(*command, "--lr=1")[0] == 2
    assert "holds a run" in run("search", "glue", *flags(settings))[2]


@pytest.mark.slow
def test_a_search_on_two_ranks(settings, tmp_path):
    arguments = ["spanbert_fast", "search", "glue", *flags(settings), "--lrs", 1e-3, 2e-3, "--batch-sizes", 64]
    done = torchrun(2, *arguments, script="-m", cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.count("0.002") == 1, done.stderr

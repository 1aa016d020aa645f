"""A run that starts from a trained model: what it is worth beside it, and added tokens."""

import json
import re
import signal
from pathlib import Path

import pytest
from safetensors.torch import load_file
from transformers import AutoModelForMaskedLM, AutoTokenizer

from spanbert_fast import InputError, QuestionAnswerer
from tests.support import text
from tests.support.runs import before_step, flags
from tests.support.tasks import MODELS, ROWS
from tests.support.text import write_rows


@pytest.fixture
def classify(run, small_model, tmp_path):
    """The label is the text's last word, or in `wrong` the other one."""
    for name, labels in (("right", "ab"), ("wrong", "ba")):
        write_rows(
            tmp_path / f"{name}.jsonl",
            [{"text": f"the {('mill', 'river')[n % 2]}", "label": labels[n % 2]} for n in range(32)],
        )
    settings = {
        "model": small_model,
        "train": "right.jsonl",
        "dev": "right.jsonl",
        "lr": 5e-3,
        "epochs": 20,
        "val_every": 40,
        "batch_size": 8,
        "dropout": 0.0,
    }
    return lambda out, **changes: run("finetune", "glue", *flags(settings | changes | {"out": out}))[1:]


@pytest.mark.slow
def test_a_run_that_ends_below_its_start_says_so_even_after_resuming(classify, monkeypatch):
    out, err = classify("first")
    assert json.loads(out)["score"] == 100 and not re.search("starting|warning", out + err)
    with monkeypatch.context() as patch:
        before_step(patch, lambda step: step == 3 and signal.raise_signal(signal.SIGTERM))
        assert (
            "The starting model: validation  accuracy 100"
            in classify("next", model="first/model", train="wrong.jsonl")[1]
        )
    out, err = classify("next", model="first/model", train="wrong.jsonl")
    assert json.loads(out)["starting_score"] == 100 and "the best so far" not in err
    assert "below the starting model's 100" in err and re.search("is the starting one.*learning rate below 0.005", err)
    assert "warning" not in classify("same", model="first/model")[1]


@pytest.mark.slow
def test_a_model_that_only_guesses_is_called_that(classify):
    said = re.search(
        r"no better than chance.*guessing can score ([\d.]+)\. Check the labels", classify("run", lr=0, epochs=1)[1]
    )
    assert 50 < float(said[1]) < 65  # One label for all would score 41.7, and a fair coin 50 give or take 9.
    write_rows(Path("one.jsonl"), [{"text": "a mill", "label": "a"}])
    err = classify("one", dev="one.jsonl")[1]
    assert "on dev; with 95% confidence, about" in err and "no better than chance" not in err


@pytest.mark.slow
def test_more_pre_training_is_judged_by_mlm_and_not_by_the_sum_that_a_new_head_joins(train, corpus_file, capsys):
    first = train("first", steps=60, sbo=False) / "model"
    train("better", model=first, steps=30, val_data=corpus_file, lr=1e-3)
    err = capsys.readouterr().err
    assert err.count("The starting model: validation") == 1 and "worse" not in err
    train("worse", model=first, steps=3, val_data=corpus_file, lr=0.3)
    assert "no step improved on the starting model's mlm_loss" in capsys.readouterr().err


@pytest.fixture
def larger(tmp_path):
    tokenizer = text.tokenizer()
    tokenizer.add_tokens(["millrace", "weir"])
    tokenizer.save_pretrained(tmp_path / "larger")
    return tmp_path / "larger"


def test_added_tokens_grow_the_embedding_and_both_heads(train, small_model, larger, tmp_path, capsys):
    corpus = text.write_json_lines(tmp_path / "corpus.jsonl", ["the millrace and the old weir turn the mill"] * 8)
    model = train(data=corpus, tokenizer=larger, lr=0.0, steps=2) / "model"
    assert "2 added tokens that the model" in (err := capsys.readouterr().err) and "grows from 26 to 28." in err
    train(data=corpus, tokenizer=larger, lr=0.0, steps=4)
    assert "grows" not in capsys.readouterr().err
    name = "bert.embeddings.word_embeddings.weight"
    before, after = (load_file(folder / "model.safetensors")[name] for folder in (small_model, model))
    assert after[:26].equal(before) and not after[26].equal(after[27])
    inputs = AutoTokenizer.from_pretrained(model)("weir", return_tensors="pt")
    assert inputs.input_ids[0, 1] == 27 and AutoModelForMaskedLM.from_pretrained(model)(**inputs).logits.shape[2] == 28


@pytest.mark.slow
@pytest.mark.parametrize("task", MODELS)
def test_every_task_takes_added_tokens(run, small_model, larger, tmp_path, task):
    data = write_rows(tmp_path / "a.jsonl", ROWS[task])
    status, _, err = run(
        "finetune", task, *flags({"model": small_model, "tokenizer": larger, "train": data, "epochs": 1, "out": "run"})
    )
    assert status == 0 and "grows from 26 to 28" in err
    settings = json.loads(Path("run/model/config.json").read_text())
    assert min(settings["spanbert_fast_task"].get("markers", {"": 28}).values()) == 28 <= settings["vocab_size"]
    assert run("predict", task, "--model", "run/model", "--input", data)[0] == 0


def test_added_tokens_are_refused_where_nothing_would_train_them_or_markers_have_their_ids(run, larger, tmp_path):
    with pytest.raises(InputError, match="2 added tokens.*first train it"):
        QuestionAnswerer.from_pretrained(MODELS["qa"], tokenizer=larger)
    data = write_rows(tmp_path / "a.jsonl", ROWS["relation"])
    err = run("finetune", "relation", "--model", MODELS["relation"], "--tokenizer", larger, "--train", data)[2]
    assert "markers have those ids" in err

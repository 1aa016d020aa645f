"""`classify`: text files, and several labels for a text."""

import csv
import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn import metrics, preprocessing
from transformers import AutoModelForSequenceClassification, AutoTokenizer, BertForSequenceClassification, BertModel

from spanbert_fast import InputError, TextClassifier, finetune, predict, score
from spanbert_fast.formats.labelled_texts import columns_of, read_labelled
from spanbert_fast.model.saved import read_model
from spanbert_fast.tasks.classification.config import ClassifyConfig
from spanbert_fast.tasks.classification.decoding import Output
from spanbert_fast.tasks.classification.head import ClassifierNetwork
from tests.support.models import scrambled, small_config
from tests.support.needs import real_data
from tests.support.tasks import MODELS, ROWS
from tests.support.text import write_rows

WORDS = ("Hotel", "Paris", "river")
SETS = [list(words) for size in range(4) for words in combinations(WORDS, size)]
TAGGED = [{"text": " ".join(["the", *words, "mill"]), "label": words} for words in SETS]


def labels_in(tmp_path, cells, **settings):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text", "label"], *(["a text", cell] for cell in cells)])
    config = ClassifyConfig(**settings)
    return [example.label for example in read_labelled(tmp_path / "a.csv", columns_of(config), config)]


def test_several_labels_from_end_to_end(run, tokenizer):
    torch.manual_seed(0)
    for part in (BertModel(small_config(initializer_range=0.1)), tokenizer):
        part.save_pretrained("start")
    data = write_rows(Path("a.jsonl"), TAGGED)
    model = finetune(
        "classify", model="start", train=TAGGED * 4, dev=data, epochs=40, batch_size=8, lr=5e-3, val_every=999
    )
    assert json.loads((model / "dev-scores.json").read_text())["micro_f1"] == 100
    for out in ("out.jsonl", "out.csv"):
        assert run("predict", "classify", "--model", model, "--input", data, "--out", out)[0] == 0
        printed = json.loads(run("score", "classify", "--gold", data, "--pred", out)[1])
        assert printed == {"micro_f1": 100, "macro_f1": 100, "score": 100}
    texts = [row["text"] for row in TAGGED]
    results = TextClassifier.from_pretrained(model, device="cpu", precision="fp32")(texts)
    assert [sorted(result.label) for result in results] == SETS
    theirs = AutoModelForSequenceClassification.from_pretrained(model)
    chances = theirs(**AutoTokenizer.from_pretrained(model)(texts, padding=True, return_tensors="pt")).logits.sigmoid()
    assert theirs.config.problem_type == "multi_label_classification"
    torch.testing.assert_close(torch.tensor([[r.probabilities[word] for word in WORDS] for r in results]), chances)
    assert [len(record["prediction"]) for record in predict("classify", model, data, threshold=0)] == [3] * len(SETS)


def test_the_loss_is_that_of_transformers(tmp_path):
    theirs = scrambled(BertForSequenceClassification(small_config(num_labels=3)))
    theirs.save_pretrained(tmp_path)
    targets = torch.tensor([[True, False, True], [False, False, False]])
    output = theirs(torch.arange(10).view(2, 5), labels=targets.float())
    ours = ClassifierNetwork(read_model(tmp_path).spec, Output(WORDS, 0.5))
    torch.testing.assert_close(ours.loss(output.logits, targets) / 2, output.loss)


def test_the_metrics_are_scikit_learn_s():
    gold, predicted = ([SETS[n] for n in side] for side in np.random.default_rng(0).integers(len(SETS), size=(2, 99)))
    ours = score(
        "classify",
        [{"label": labels} for labels in gold],
        [{"id": number, "prediction": labels} for number, labels in enumerate(predicted)],
    )
    matrices = list(map(preprocessing.MultiLabelBinarizer().fit_transform, (gold, predicted)))
    for average in ("micro", "macro"):
        assert ours[f"{average}_f1"] == pytest.approx(100 * metrics.f1_score(*matrices, average=average))


@pytest.mark.parametrize(
    "cells, settings",
    [
        (['["late", "it\'s"]', '["late"]', "[]"], {}),
        (["['late', \"it's\", 'late']", "late", ""], {}),
        (["['late'\n \"it's\"]", "['late']", "[]"], {}),  # As NumPy prints it, and so a dataset's `to_csv`.
        (["late| it's", "late|", ""], {"label_separator": "|"}),
    ],
)
def test_lists_as_a_table_holds_them(tmp_path, capsys, cells, settings):
    assert labels_in(tmp_path, cells, **settings) == [("it's", "late"), ("late",), ()]
    assert ("read as a text that has no label" in capsys.readouterr().err) == (cells[-1] == "" and not settings)


def test_brackets_alone_make_no_list_and_flags_name_no_labels(tmp_path):
    assert labels_in(tmp_path, ["[deleted]", "a|b"]) == ["[deleted]", "a|b"]
    assert labels_in(tmp_path, ["[0, 1]", "[1]"]) == [("0", "1"), ("1",)]
    with pytest.raises(InputError, match="line 2: .*a 0 or a 1 for each label"):
        labels_in(tmp_path, ["[0, 1, 0]", "[1, 1, 0]"])


def test_labels_that_look_joined_are_named(run, small_model):
    Path("a.csv").write_text("text,label\na,late\nthe,late|cold\nold,cold\n")
    assert (
        "add --label-separator '|'"
        in run("finetune", "classify", "--model", small_model, "--train", "a.csv", "--dev", "a.csv")[2]
    )


def test_a_real_file_with_several_labels(run, small_model):
    data = real_data("faults/multi_label.jsonl")
    status, out, err = run(
        "finetune", "classify", "--model", small_model, "--train", data, "--dev", data, "--epochs", 1
    )
    assert status == 0 and "2: 'cold', 'late'" in err and "micro_f1" in json.loads(out)


def test_a_run_of_either_name_resumes_and_predicts_under_the_other(run, small_model):
    data = write_rows(Path("a.jsonl"), ROWS["glue"])
    flags = ["--model", small_model, "--train", data, "--epochs", 1, "--out", "run"]
    assert run("finetune", "classify", *flags)[0] == 0 and "already finished" in run("finetune", "glue", *flags)[2]
    assert run("predict", "glue", "--model", "run/model", "--input", data)[0] == 0


def test_a_text_file_is_one_text_or_one_on_each_line_unless_it_is_a_table(tmp_path):
    classifier = TextClassifier.from_pretrained(MODELS["glue"], precision="fp32")

    def predicted(content, **settings):
        (tmp_path / "a.txt").write_bytes(content.encode())
        found = predict("classify", MODELS["glue"], tmp_path / "a.txt", precision="fp32", **settings)
        return [(record["id"], record["prediction"]) for record in found]

    whole, first, second = (
        pytest.approx(r.label) for r in classifier(["old, text, mill Paris", "old, text, mill", "Paris"])
    )
    assert predicted("\ufeffold, text, mill\r\n\r\nParis\r\n") == [("0", whole)]
    assert predicted("old, text, mill\n\nParis\n", documents="line") == [("0", first), ("2", second)]
    assert predicted("n\ttext\n1\told, text, mill\n2\tParis\n") == [("0", first), ("1", second)]

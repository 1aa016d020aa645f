"""Scores and predictions that would be wrong, and input that is too large."""

import json
import shutil
from itertools import chain
from pathlib import Path

import pytest

import spanbert_fast as sf
from spanbert_fast import InputError
from spanbert_fast.io import hub, inputs, json_files, json_stream, limits
from spanbert_fast.workflows.result_cache import identity_of
from spanbert_fast.workflows.tasks import task_named
from tests.support.tasks import MODELS, ROWS
from tests.support.text import write_rows

THAI = "โรงสีเก่าอยู่ริมแม่น้ำ"


@pytest.mark.parametrize("task", ["qa", "coref", "relation", "glue"])
def test_predictions_for_a_shuffled_copy_are_matched_by_their_texts(run, task):
    rows = [{name: value for name, value in row.items() if name not in ("id", "doc_key")} for row in ROWS[task]]
    if task == "qa":
        rows = [row | {"question": row["context"], "answers": [row["context"].split()[2]]} for row in rows]
    answers = {
        "qa": lambda row: {"question": row["question"], "answer": row["answers"][0]},
        "glue": lambda row: {"text": row["text"], "prediction": row["label"]},
    }.get(task, dict)
    first = 0 if task == "glue" else 1
    shuffled = [answers(row) | ({} if task == "coref" else {"id": str(n)}) for n, row in enumerate(rows[::-1], first)]
    write_rows(Path("gold.jsonl"), rows)
    write_rows(Path("pred.jsonl"), shuffled)
    scores = json.loads(run("score", task, "--gold", "gold.jsonl", "--pred", "pred.jsonl")[1])
    assert scores[{"coref": "conll_f1", "glue": "accuracy"}.get(task, "f1")] == 100
    Path("pred.jsonl").write_text(Path("pred.jsonl").read_text().replace("Hotel", "Paris"))
    status, _, err = run("score", task, "--gold", "gold.jsonl", "--pred", "pred.jsonl")
    assert status == 2 and "its text is not that of the gold example" in err


def test_predictions_for_another_table_are_matched_by_their_texts_in_any_columns(run):
    Path("gold.csv").write_text("premise,claim,label\nthe mill,turns,a\nthe mill,rests,b\n")
    rows = [{"id": "0", "pair": "rests", "prediction": "b"}, {"id": "1", "pair": "turns", "prediction": "a"}]
    command = ["score", "classify", "--gold", "gold.csv", "--pred", "p.jsonl"]
    write_rows(Path("p.jsonl"), [row | {"file": "b.csv", "text": "the mill"} for row in rows])
    assert json.loads(run(*command)[1])["accuracy"] == 100
    write_rows(Path("p.jsonl"), [row | {"file": "b.csv", "text": "the inn"} for row in rows])
    assert "only the rows' numbers could match them" in run(*command)[2]


def test_pairs_in_one_sentence_and_like_questions_on_two_passages_are_told_apart():
    pairs = [("owns", [0, 3], [9, 13]), ("of", [9, 13], [0, 3])]
    gold = [{"text": "Ida owns Acme", "subject": a, "object": b, "relation": label} for label, a, b in pairs]
    assert sf.score("relation", gold, gold[::-1])["f1"] == 100
    gold = [{"question": "Who?", "context": f"{name} mills.", "answers": [name]} for name in ("Ida", "Tom")]
    answers = [{"question": "Who?", "answer": name, "start": 0, "end": 3} for name in ("Tom", "Ida")]
    with pytest.raises(InputError, match="its answer is not in the passage"):
        sf.score("qa", gold, [answer | {"id": str(n)} for n, answer in enumerate(answers, 1)])


def test_a_label_that_may_mean_no_relation_must_be_named():
    gold = [{"id": str(n), "relation": "keine" if n > 3 else "in"} for n in range(40)]
    with pytest.raises(InputError, match="90% of the examples have the label 'keine'"):
        sf.score("relation", gold, gold)
    assert sf.score("relation", gold, [row | {"relation": "keine"} for row in gold], negative_label="keine")["f1"] == 0


@pytest.mark.parametrize("negative", ["NA", "no_relation", "None", "NO-RELATION", "Other"])
def test_to_predict_no_relation_everywhere_scores_nothing(negative):
    gold = [{"id": str(n), "relation": negative if n else "in"} for n in range(10)]
    assert sf.score("relation", gold, [row | {"relation": negative} for row in gold])["f1"] == 0


def test_chinese_answers_are_scored_by_their_longest_common_run():
    gold = [{"id": "1", "question": "磨坊在哪里", "context": "磨坊在老河口村", "answers": ["老河口村"]}]
    assert sf.score("qa", gold, {"1": "在老河村"})["f1"] == 50


def test_text_that_the_vocabulary_lacks_is_refused_in_training_and_marked_in_prediction(run, small_model, capsys):
    write_rows(Path("a.jsonl"), [{"text": THAI, "label": "a"}, {"text": "the mill", "label": "b"}])
    status, _, err = run("finetune", "classify", "--model", small_model, "--train", "a.jsonl")
    assert status == 2 and "is unknown to the vocabulary" in err
    for task, flags in (("glue", []), ("coref", []), ("qa", ["--question", "a"])):
        _, out, err = run("predict", task, "--model", MODELS[task], "--input", "a.jsonl", *flags)
        assert [json.loads(line).get("unknown_share", 0) > 0.9 for line in out.splitlines()] == [True, False]
        assert "means nothing. The first is at a.jsonl: line 1" in err
    sf.TextClassifier.from_pretrained(MODELS["glue"])(THAI)
    assert "means nothing" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["qa", "coref"])
def test_offsets_count_a_file_s_own_line_ends(run, task):
    Path("a.txt").write_bytes((text := "\r\n\r\nold river .\r\nand stone .\r\nslow river .").encode())
    flags = ["--question", "a mill", "--null-threshold", "inf"] * (task == "qa")
    record = json.loads(run("predict", task, "--model", MODELS[task], "--input", "a.txt", *flags)[1])
    found = [record | {"text": record["answer"]}] if task == "qa" else [*chain(*record["mentions"])]
    assert found and all(text[span["start"] : span["end"]] == span["text"] for span in found)


def test_a_repeated_list_is_joined(run):
    for name in "abc":
        Path(f"{name}.txt").write_text("the mill")
    _, out, err = run("predict", "classify", "--input", "a.txt", "b.txt", "--model", MODELS["glue"], "--input=c.txt")
    assert [json.loads(line)["file"] for line in out.splitlines()] == ["a.txt", "b.txt", "c.txt"] and not err


def test_a_folder_s_labelled_records_are_predicted_on_and_its_earlier_results_are_not(run, entity_model):
    Path("in").mkdir()
    Path("in/a.txt").write_text("the mill")
    write_rows(Path("in/b.jsonl"), [{"id": "b", "text": "the river", "entities": []}])
    for out in ("in/first.jsonl", "in/second.jsonl"):
        run("predict", "entities", "--model", entity_model, "--input", "in", "--out", out)
        assert [json.loads(line)["id"] for line in Path(out).read_text().splitlines()] == ["in/a.txt", "b"]


@pytest.fixture
def on_the_hub(entity_model, tmp_path, monkeypatch):
    """A hub with one model, whose newest commit is the last of the list."""
    commits = ["a" * 40]

    def download(name, file, revision=None, **_):
        folder = tmp_path / "snapshots" / (revision or commits[-1])
        if not folder.exists():
            shutil.copytree(entity_model, folder)
        if not (folder / file).exists():
            raise hub.EntryNotFoundError(file)
        return folder / file

    monkeypatch.setattr(hub, "hf_hub_download", download)
    return commits


def test_a_hub_model_is_read_from_one_commit_and_its_checksum_is_checked(on_the_hub, tmp_path):
    from spanbert_fast.model.saved import read_model

    config = task_named("entities").predict_config(model="us/tagger", input="a.txt")
    saved, identity = read_model("us/tagger"), identity_of(config)
    on_the_hub.append("b" * 40)
    assert saved.revision == "a" * 40 and saved.tensors() and identity_of(config) != identity
    weights = tmp_path / "snapshots" / ("a" * 40) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    with pytest.raises(InputError, match=r"has changed since it was written.* delete checksums.json"):
        saved.tensors()


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("a.txt", "mill " * 5000, "a text is longer than the limit of 20,000"),
        ("a.jsonl", json.dumps({"text": "mill " * 5000}), "line 1: a text is longer"),
        ("a.json", json.dumps([{"text": "mill " * 5000}]), "record 1: a text is longer"),
        ("a.jsonl", json.dumps({"text": "a", "more": [[]] * 50_000}), "line 1: the record has more than the limit"),
        ("a.json", json.dumps([{"text": "a", "more": [[]] * 50_000}]), "record 1: the record has more than the limit"),
    ],
    ids=range(5),
)
def test_a_record_past_a_limit_is_refused(run, entity_model, monkeypatch, name, content, cause):
    for module in (limits, inputs, json_files, json_stream):
        monkeypatch.setattr(module, "LONGEST_TEXT", 20_000)
    monkeypatch.setattr(limits, "MOST_VALUES", 10_000)
    Path(name).write_text(content)
    status, _, err = run("predict", "entities", "--model", entity_model, "--input", name)
    assert status == 2 and cause in err
    with pytest.raises(InputError, match="a text is longer"):
        sf.EntityTagger.from_pretrained(entity_model)("mill " * 5000)


@pytest.mark.parametrize("first, score", [(["a"], 100), (["a", "b"], 80)])
def test_doccano_s_empty_list_is_no_label_only_where_texts_may_have_several(first, score):
    gold = [{"text": "x", "label": first, "Comments": []}, {"text": "y", "label": [], "Comments": []}]
    predicted = [{"id": "0", "prediction": first}, {"id": "1", "prediction": ["a"]}]
    assert sf.score("classify", gold, predicted[: len(first)])["micro_f1"] == score

"""Files that label different types, and adding a type to a trained model."""

import json
import shutil
import signal
from pathlib import Path

import pytest

import spanbert_fast as sf
from spanbert_fast.formats.reading import LabelledConfig, documents_in
from tests.support import runs
from tests.support.documents import SETTINGS, labelled
from tests.support.tasks import rows_of
from tests.support.text import write_rows

UNSEEN = labelled(20, 1, seed=9)


def only(records, *types):
    return [
        {"id": r["id"], "text": r["text"], "entities": [e for e in r["entities"] if e["label"] in types]}
        for r in records
    ]


def f1_by_type(model):
    scores = sf.score("entities", UNSEEN, sf.predict("entities", model, UNSEEN))
    return {label: row["f1"] for label, row in scores["types"].items()}


def types_in(tmp_path, config=LabelledConfig(), **files):  # noqa: B008
    paths = [write_rows(tmp_path / f"{name}.jsonl", records) for name, records in files.items()]
    documents = documents_in(paths, "entities", config)
    return len(documents), {Path(d.source).stem: d.complete and d.complete.types for d in documents}


def test_a_type_is_unlabelled_only_where_its_absence_is_implausible(tmp_path):
    mills, water = only(labelled(30), "MILL"), only(labelled(30), "WATER")  # The same texts, with the same ids.
    assert types_in(tmp_path, a=mills, b=water) == (60, {"a": ("MILL",), "b": ("WATER",)})
    assert types_in(tmp_path, LabelledConfig(absent_labels="negative"), a=mills, b=water)[0] == 30
    assert types_in(tmp_path, a=[r | {"complete": {}} for r in mills], b=water)[1] == {"a": None, "b": ("WATER",)}
    with_a_slip = [*only(labelled(1, 1, seed=3), "MILL", "WATER"), *only(labelled(200, seed=4), "MILL")]
    assert types_in(tmp_path, a=with_a_slip, b=water)[1] == {"a": ("MILL",), "b": ("WATER",)}
    both = only(labelled(30), "MILL", "WATER")  # A member's export has every task, opened or not.
    assert types_in(tmp_path, a=both, b=[*mills[:1], *only(labelled(30)[1:])]) == (30, {"a": None})
    names = [[{"text": "0 1 2 3 4 5", "entities": [[n, n + 1, label] for n in range(0, 12, 2)]}] for label in "AB"]
    assert types_in(tmp_path, a=names[0], b=names[1])[1]["a"] == ("A",), "each file has one document"
    files = [write_rows(tmp_path / f"{number}.jsonl", records) for number, records in enumerate([mills, water])]
    assert sf.score("entities", files, both)["f1"] == 100
    others = labelled(30, seed=1)
    with_a_rare_type = [*only(others[:1], "MILL", "WATER"), *only(others[1:], "MILL")]
    assert types_in(tmp_path, a=mills, b=with_a_rare_type) == (60, {"a": None, "b": None})


def test_two_files_train_one_model_for_both_types_and_dev_judges_its_own(run, small_model):
    for name, label, seed in (("mills", "MILL", 0), ("water", "WATER", 1), ("dev", "MILL", 2)):
        write_rows(Path(f"{name}.jsonl"), only(labelled(40, 1, seed=seed), label))
    flags = ["--train", "mills.jsonl", "water.jsonl", "--dev", "dev.jsonl", "--epochs", 6, *runs.flags(SETTINGS)]
    status, out, err = run("finetune", "entities", "--model", small_model, *flags, "--out", "run")
    assert status == 0 and "it has no 'WATER'" in err and "mills.jsonl" in err and json.loads(out)["precision"] > 90
    scores = f1_by_type("run/model")
    assert scores["MILL"] > 90 and scores["WATER"] > 90


def with_a_new_type(count, seed):
    records = [{"text": record["text"]} for record in labelled(count, 1, seed=seed)]
    for record in records:
        start = record["text"].find("slow")
        record["entities"] = [{"start": start, "end": start + 4, "label": "PACE"}] * (start >= 0)
    return records


@pytest.mark.parametrize("raw", [None, [{"text": record["text"]} for record in labelled(60, 1, seed=5)]])
def test_a_model_keeps_its_types_when_it_learns_a_new_one(entity_model, tmp_path, raw):
    more = {"unlabelled": raw, "unlabelled_epochs": 4} if raw else {}
    settings = {"model": entity_model, "train": with_a_new_type(48, 1), "dev": with_a_new_type(10, 2), "epochs": 8}
    model = sf.finetune("entities", out=tmp_path / "run", **SETTINGS | {"lr": 2e-3}, **settings, **more)
    before, after = f1_by_type(entity_model), f1_by_type(model)
    assert all(after[label] > score - 10 for label, score in before.items()) and min(before.values()) > 70
    assert "PACE" in [entity.label for entity in sf.EntityTagger.from_pretrained(model)("turn slow and grind").entities]
    if raw:
        assert '"WATER"' in (tmp_path / "run/model-labelled.jsonl").read_text()


def test_a_stray_label_erases_no_type_and_a_nested_model_stays_nested(entity_model, run):
    records = [record for record in with_a_new_type(200, 1) if "Hotel" not in record["text"]]
    records.append({"text": "river", "entities": [{"start": 0, "end": 5, "label": "WATER"}]})
    flags = ["--model", entity_model, "--train", write_rows(Path("new.jsonl"), records), "--epochs", 1, "--lr", 1e-3]
    status, _, err = run("finetune", "entities", *flags, "--out", "run")
    assert status == 0 and "Kept       'CITY', 'MILL', 'WATER'" in err and "hardly any 'HOUSE'" in err
    assert len(sf.EntityTagger.from_pretrained("run/model")("turn Hotel Paris and river.").entities) == 3
    assert "already finished" in run("finetune", "entities", *flags, "--out", "run")[2]


def test_old_types_that_no_text_has_are_not_forgotten_unasked(entity_model, tmp_path):
    train = [{"text": f"slow{' turn' * n}", "entities": [{"start": 0, "end": 4, "label": "PACE"}]} for n in range(8)]
    settings = {"model": entity_model, "train": train, "epochs": 1, "out": tmp_path}
    with pytest.raises(sf.InputError, match="would forget that"):
        sf.finetune("entities", **settings)
    model = sf.finetune("entities", **settings, keep_labels=False)
    assert sf.EntityTagger.from_pretrained(model)._label_names == ["PACE"]


def test_a_run_that_keeps_types_resumes_without_their_teacher(entity_model, tmp_path, monkeypatch):
    start = shutil.copytree(entity_model, tmp_path / "start")
    settings = SETTINGS | {"model": start, "train": with_a_new_type(16, 1), "epochs": 2, "batch_size": 8}
    whole = sf.finetune("entities", **settings, out=tmp_path / "whole")
    with monkeypatch.context() as patch, pytest.raises(sf.RunStopped):
        runs.before_step(patch, lambda step: step == 2 and signal.raise_signal(signal.SIGTERM))
        sf.finetune("entities", **settings, out=tmp_path / "run")
    shutil.rmtree(start)
    resumed = sf.finetune("entities", **settings, out=tmp_path / "run")
    assert (resumed / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


def test_a_relation_model_keeps_its_label_and_its_pairs(relation_model, tmp_path):
    records = labelled(48, seed=1)
    for record in records:
        marks = record["entities"]
        inside = [at for at in range(1, len(marks)) if marks[at - 1]["label"] == "HOUSE"]
        record["relations"] = [{"subject": at - 1, "object": at, "label": "in"} for at in inside]
    model = sf.finetune(
        "relation", model=relation_model, train=records, out=tmp_path, **SETTINGS | {"lr": 2e-3}, epochs=5
    )
    for gold, label in ((UNSEEN, "by"), (records, "in")):
        assert sf.score("relation", gold, sf.predict("relation", model, gold))["relations"][label]["f1"] > 80


def judged_for(label, count, seed):
    """Half of the texts have a mill, and the others a river."""
    return [row | {"label": [label] * (row["label"] == label)} for row in rows_of("classify", count, seed)]


def test_several_labels_come_from_separate_files_or_one_after_the_other(small_model, tmp_path):
    mills, rivers = (write_rows(tmp_path / f"{t}.jsonl", judged_for(t, 48, n)) for n, t in enumerate(["mill", "river"]))
    unseen = [row | {"label": [row["label"]]} for row in rows_of("classify", 20, 5)]
    settings = SETTINGS | {"epochs": 15, "batch_size": 8}
    both = sf.finetune("classify", model=small_model, train=[mills, rivers], out=tmp_path / "both", **settings)
    assert sf.TextClassifier.from_pretrained(both)(unseen[0]["text"]).probabilities["mill"] > 0.8, "and not a half"
    later = sf.finetune("classify", model=both, train=rivers, out=tmp_path / "later", **settings | {"epochs": 5})
    for model in (both, later):
        assert sf.score("classify", unseen, sf.predict("classify", model, unseen))["micro_f1"] > 90


def test_files_that_are_sorted_by_label_are_complete_and_a_row_may_say_that_it_is_not(tmp_path):
    files = [
        write_rows(tmp_path / f"{t}.jsonl", [{"text": f"{t}{n}", "label": [t, t * 2][: 1 + n % 2]} for n in range(20)])
        for t in "ab"
    ]
    found = [{"id": str(n), "file": str(file), "prediction": ["a", "bb"]} for file in files for n in range(20)]
    assert sf.score("classify", files, found)["micro_f1"] == pytest.approx(100 * 2 * 30 / (60 + 80))
    gold = [{"text": "t", "label": ["a"], "complete": {"types": ["a"]}}]
    assert sf.score("classify", gold, [{"id": "0", "prediction": ["a", "b"]}])["micro_f1"] == 100

"""`predict --to-label`."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import spanbert_fast as sf
from spanbert_fast.analysis import picking
from spanbert_fast.documents.document import Document
from spanbert_fast.formats.labelling_tools import Suggestion
from spanbert_fast.formats.questions import read_questions
from spanbert_fast.formats.reading import documents_in
from spanbert_fast.io.data_report import DataReport
from spanbert_fast.tasks.classification.config import ClassifyConfig
from spanbert_fast.tasks.classification.training import ClassifierTraining
from tests.support.documents import labelled
from tests.support.tasks import MODELS, ROWS, rows_of
from tests.support.text import write_rows


def picked(count, *texts):
    suggestions = (Suggestion(Document(text=text), doubts) for text, doubts in texts)
    return [suggestion.document.text for suggestion in picking.most_worth_labelling(suggestions, count)]


def test_the_picks_are_uncertain_short_and_unlike_each_other(monkeypatch):
    texts = [
        ("sure", {}),
        ("a", {"a": 1}),
        ("a", {"a": 1}),
        ("a again", {"a": 1}),
        ("b", {"b": 0.5}),
        ("c " * 60, {"c": 1}),
    ]
    assert picked(3, *texts) == ["a", "b", "c " * 60]
    assert sorted(picked(9, *texts)) == sorted({text for text, _ in texts})
    monkeypatch.setattr(picking, "_SMALLEST_POOL", 1)
    assert picked(1, *((str(n), {str(n): 1 - abs(n - 50) / 100}) for n in range(100))) == ["50"]


def submitted(path):
    """Label Studio's export, after someone has accepted the suggestions of all tasks but the last."""
    tasks = json.loads(Path(path).read_text())
    for number, task in enumerate(tasks):
        task |= {"id": number, "annotations": [{"result": task["predictions"][0]["result"]}] * (task is not tasks[-1])}
    return write_rows(Path("export.json"), tasks)


def marks(document):
    entities = [(entity.start, entity.end, entity.label) for entity in document.entities]
    return sorted(entities), sorted(
        (entities[r.subject], entities[r.object], r.label) for r in document.relations or ()
    )


@pytest.mark.parametrize("task, part", [("entities", "entities"), ("relation", "relations")])
def test_the_suggestions_are_the_predictions_and_come_back_from_both_tools(run, request, task, part):
    model = request.getfixturevalue("entity_model" if task == "entities" else "relation_model")
    records = labelled(30, seed=1)
    for record in records:  # doccano counts an emoji as two.
        record["text"] = f"\N{GRINNING FACE} {record['text']}"
        record["entities"] = [e | {"start": e["start"] + 2, "end": e["end"] + 2} for e in record["entities"]]
    write_rows(Path("raw.jsonl"), records)
    usual = {r["text"]: marks(Document.from_dict(r)) for r in sf.predict(task, model, records)}
    command = ["predict", task, "--model", model, "--input", "raw.jsonl", "--to-label", 8, "--out"]
    status, _, err = run(*command, "next.json")
    interface = ElementTree.fromstring(err[err.index("<View>") : err.index("</View>") + 7])
    assert status == 0 and "MILL" in [label.get("value") for label in interface.find("Labels[@name='label']")]
    assert run(*command, "next.jsonl")[0] == 0
    first = json.loads(Path("next.jsonl").read_text().splitlines()[0])
    start = first["label"][0][0] if task == "entities" else first["entities"][0]["start_offset"]
    assert start == usual[first["text"]][0][0][0] + 1
    for file, count in ((submitted("next.json"), 7), (Path("next.jsonl"), 8)):
        documents = [document for document in documents_in([file], part) if document.entities]
        assert len(documents) == count and all(marks(document) == usual[document.text] for document in documents)


def test_a_long_text_is_offered_in_passages(run, entity_model):
    lines = [record["text"].strip() for record in labelled(80, 1)]
    Path("raw.txt").write_text("\n".join(lines))
    status, out, _ = run("predict", "entities", "--model", entity_model, "--input", "raw.txt", "--to-label", 5)
    texts = [json.loads(line)["text"] for line in out.splitlines()]
    assert status == 0 and len(texts) == 5 and all(text.endswith(".") and len(text) < 200 for text in texts)


def test_labels_and_answers_come_back_too_whatever_the_columns_are_called(run, mill_or_river):
    sf.predict("glue", mill_or_river, rows_of("classify", 6, 0), to_label=3, out="next.json")
    sf.predict("glue", mill_or_river, rows_of("classify", 6, 0), to_label=3, out="next.jsonl")
    usual = {
        record["text"]: record["prediction"] for record in sf.predict("glue", mill_or_river, rows_of("classify", 6, 0))
    }
    from_doccano = [json.loads(line) | {"Comments": []} for line in Path("next.jsonl").read_text().splitlines()]
    Path("first.csv").write_text("review,verdict\na stone,river\n")
    usual["a stone"], config = "river", ClassifyConfig(text_column="review", label_column="verdict")
    for file, count in ((submitted("next.json"), 2), (write_rows(Path("export.jsonl"), from_doccano), 3)):
        examples = ClassifierTraining.read(config, [Path("first.csv"), file], False, DataReport())
        assert len(examples) == 1 + count and all(e.label == usual[e.texts[0]] for e in examples)
    sf.predict("qa", MODELS["qa"], ROWS["qa"], null_threshold=1e9, to_label=3, out="next.json")
    answers = {
        row["context"]: r["answer"]
        for row, r in zip(ROWS["qa"], sf.predict("qa", MODELS["qa"], ROWS["qa"], null_threshold=1e9), strict=True)
    }
    *done, last = read_questions(submitted("next.json"))
    assert last.answers is None and [q.answers for q in done] == [(answers[q.passage],) for q in done] != []


@pytest.mark.parametrize(
    "task, out, message",
    [
        ("qa", "a.jsonl", "for Label Studio"),
        ("qa", "a.csv", "writes .json"),
        ("glue", "a.json", "predicts a number"),
        ("relation", "a.json", "whole documents"),
    ],
)
def test_what_no_tool_could_import_is_refused(tmp_path, task, out, message):
    with pytest.raises(sf.InputError, match=message):
        sf.predict(task, MODELS[task], ROWS[task], to_label=2, out=tmp_path / out)

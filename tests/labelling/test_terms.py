"""`finetune entities --terms`."""

import json
from pathlib import Path

import pytest

import spanbert_fast as sf
from spanbert_fast.formats.terms import TermMatcher, read_terms
from spanbert_fast.io.data_report import DataReport
from tests.support import runs
from tests.support.documents import SETTINGS, labelled
from tests.support.text import write_rows

LIST = """Term;Type
renal failure;ill
acute renal failure;Ill
5-FU;Drug
NO;Drug
Aspirin;Drug
Bill;Person
Ann;Person
北京;Place
Ménière's;Ill
cold;Ill
cold;Place
"""


@pytest.mark.parametrize(
    "text, expected",
    [
        ("Acute renal\r\nfailure, or renal failures", [("Acute renal\r\nfailure", "ILL")]),
        ("5 - FU and 5-FU, not 15-FU", [("5 - FU", "Drug"), ("5-FU", "Drug")]),
        ("no NO in İİ aspirin", [("NO", "Drug"), ("aspirin", "Drug")]),
        ("Bill paid the bill in the cold", [("Bill", "Person")]),
        ("renal\n\nfailure or Me\u0301nie\u0300re\u2019s", [("Me\u0301nie\u0300re\u2019s", "ILL")]),
        ("我在北京住", [("北京", "Place")]),
    ],
)
def test_terms_are_found_as_whole_words_and_the_longest_first(tmp_path, text, expected):
    (tmp_path / "terms.csv").write_text(LIST, "utf-8-sig")
    matcher = TermMatcher(read_terms(tmp_path / "terms.csv", "utf-8-sig", ["ILL"], report := DataReport()))
    matcher.learn_case(["We gave Bill some aspirin."])
    assert [(entity.text, entity.label) for entity in matcher(text)] == expected
    assert all(text[entity.start : entity.end] == entity.text for entity in matcher(text))
    assert "'ILL' and 'Place'" in report.totals()[0].what


@pytest.fixture
def teach(run, small_model):
    def teach(terms, *flags):
        Path("terms.csv").write_text(terms)
        write_rows(Path("raw.jsonl"), [{"text": record["text"]} for record in labelled(120, 1)])
        given = {"model": small_model, "terms": "terms.csv", "unlabelled": "raw.jsonl", "out": "run", "epochs": 5}
        return run("finetune", "entities", *runs.flags(SETTINGS | given | {"unlabelled_epochs": 12}), *flags)

    return teach


def test_a_list_alone_trains_a_model_that_needs_no_list(teach):
    status, _, err = teach("term,type\nold mill,MILL\nmills,MILL\nriver,WATER\nwindmill,MILL\n")
    assert status == 0 and "3 of the 4 occur" in err, err
    unseen = labelled(20, 1, seed=4)
    scores = sf.score("entities", unseen, sf.predict("entities", "run/model", unseen))["types"]
    assert scores["MILL"]["f1"] > 90 and scores["WATER"]["f1"] > 90
    assert "a list of terms" in Path("run/model/README.md").read_text()
    status, _, err = teach("term,type\nriver,WATER\n")
    assert status == 2 and "--terms was" in err


def test_a_list_adds_its_type_to_those_of_the_labels(teach):
    train = [
        r | {"entities": [e for e in r["entities"] if e["label"] == "MILL"], "relations": []}
        for r in labelled(40, 1, seed=3)
    ]
    status, _, err = teach("term,type\nriver,WATER\n", "--train", write_rows(Path("train.jsonl"), train))
    assert status == 0 and not json.loads(Path("run/stages.json").read_text())[0]["is_final"], err
    found = sf.EntityTagger.from_pretrained("run/model")("slow mills and river grind turn.").entities
    assert [(entity.text, entity.label) for entity in found] == [("mills", "MILL"), ("river", "WATER")]


@pytest.mark.parametrize(
    "terms, message",
    [
        ("river,WATER\nmills,MILL\n", "terms.csv: no line is a header with the columns"),
        ("term,type\nriver,WATER\nmills,\n", "terms.csv: line 3: its term or its type is empty"),
        ("term,type\n", "terms.csv: it has no terms"),
        ("term,type\nriver,WATER\nAnn,PER\n", "has none of its terms of the type 'PER'"),
    ],
)
def test_a_faulty_list_is_named_before_any_training(teach, terms, message):
    status, _, err = teach(terms)
    assert status == 2 and message in err and "Stage" not in err

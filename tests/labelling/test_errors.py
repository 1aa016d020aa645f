"""`score --errors`."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanbert_fast as sf
from spanbert_fast.analysis.errors import find_errors
from spanbert_fast.documents.comparison import Compared
from spanbert_fast.documents.document import Document, Entity
from spanbert_fast.tasks.entities.task import score
from tests.support.needs import unavailable
from tests.support.text import write_rows

TEXT = "It rained. Ann Lee took aspirin in Cold Hill for a fever. Bob did not."


def mark(words, label, score=None, text=TEXT):
    start = text.index(words)
    return {"start": start, "end": start + len(words), "label": label} | ({"score": score} if score else {})


@pytest.fixture
def errors(tmp_path):
    def errors(task, /, gold, predicted, *fields, **settings):
        scores = sf.score(task, gold, predicted, errors=tmp_path / "errors.jsonl", **settings)
        assert scores == sf.score(task, gold, predicted, **settings)
        records = map(json.loads, (tmp_path / "errors.jsonl").read_text().splitlines())
        return [tuple(record[name] for name in ("kind", "gold", "predicted", *fields)) for record in records]

    return errors


def test_each_kind_of_entity_error_is_listed_with_the_surest_first(errors):
    gold = [mark("Ann Lee", "PER"), mark("aspirin", "DRUG"), mark("Cold Hill", "LOC"), mark("fever", "ILL")]
    found = [
        mark("Ann", "PER", 0.6),
        mark("aspirin", "DRUG", 1),
        mark("Cold Hill", "ILL", 0.9),
        mark("Bob", "PER", 0.7),
    ]
    sentence = "Ann Lee took aspirin in Cold Hill for a fever."
    sides = ([{"text": TEXT, "entities": entities}] for entities in (gold, found))
    assert errors("entities", *sides, "score", "context") == [
        ("type", "Cold Hill", "Cold Hill", 0.9, sentence),
        ("spurious", None, "Bob", 0.7, "Bob did not."),
        ("boundary", "Ann Lee", "Ann", 0.6, sentence),
        ("missed", "fever", None, None, sentence),
    ]


def test_what_is_not_labelled_has_no_errors(errors):
    gold = {"text": TEXT, "entities": [mark("fever", "ILL")], "complete": {"types": ["ILL"], "ranges": [[10, 57]]}}
    found = [mark("rained", "ILL"), mark("aspirin", "DRUG"), mark("Cold", "ILL"), mark("fever", "ILL")]
    assert errors("entities", [gold], [{"text": TEXT, "entities": found}]) == [("spurious", None, "Cold")]


ENTITIES = st.sets(st.tuples(st.integers(0, 12), st.integers(1, 5), st.sampled_from("AB")), max_size=8)


@given(ENTITIES, ENTITIES)
def test_the_errors_add_up_to_the_score(gold, predicted):
    sides = [
        Document(text="x" * 20, entities=[Entity(start, start + length, "x" * length, t) for start, length, t in side])
        for side in (gold, predicted)
    ]
    found = find_errors("entities", [Compared(*sides)]).errors
    assert sum(bool(error.gold) for error in found) == len(gold - predicted)
    assert sum(bool(error.predicted) for error in found) == len(predicted - gold)
    assert (score(sides[:1], sides[1:])["f1"] == 100) == (bool(gold) and not found)


def test_relations_in_documents(errors):
    entities = [mark("Ann Lee", "PER"), mark("aspirin", "DRUG"), mark("Cold Hill", "LOC"), mark("fever", "ILL")]
    gold = [(0, 1, "takes"), (1, 3, "treats"), (0, 2, "in"), (0, 3, "has")]
    found = [(0, 1, "sells", 0.9), (3, 1, "treats", 0.8), (4, 2, "in", 0.7), (2, 3, "causes", 0.6)]
    sides = (
        [
            {
                "text": TEXT,
                "entities": marks,
                "relations": [dict(zip(("subject", "object", "label", "score"), r, strict=False)) for r in side],
            }
        ]
        for marks, side in ((entities, gold), ([*entities, mark("Ann", "PER")], found))
    )
    assert errors("relation", *sides) == [
        ("type", "Ann Lee (PER) → aspirin (DRUG)", "Ann Lee (PER) → aspirin (DRUG)"),
        ("link", "aspirin (DRUG) → fever (ILL)", "fever (ILL) → aspirin (DRUG)"),
        ("boundary", "Ann Lee (PER) → Cold Hill (LOC)", "Ann (PER) → Cold Hill (LOC)"),
        ("spurious", None, "Cold Hill (LOC) → fever (ILL)"),
        ("missed", "Ann Lee (PER) → fever (ILL)", None),
    ]


def test_single_pairs(errors):
    pair = {"text": TEXT, "subject": "Bob", "object": "fever"}
    labels = [("has", "has"), ("has", "no_relation"), ("no_relation", "has"), ("has", "fears")]
    gold = [pair | {"id": str(n), "relation": label} for n, (label, _) in enumerate(labels)]
    found = [
        pair | {"id": str(n), "relation": label, "probabilities": {"has": 0.1, label: 0.5 + n / 10}}
        for n, (_, label) in enumerate(labels)
    ]
    assert errors("relation", gold, found, "score") == [
        ("missed", "has", None, 0.9),
        ("type", "has", "fears", 0.8),
        ("spurious", None, "has", 0.7),
    ]


def test_answers_are_judged_as_by_exact_match(errors):
    cases = [
        (["Bob", "Ann Lee"], "ann lee."),
        (["Bob", "Ann Lee"], "Lee"),
        (["Bob"], "fever"),
        (["Bob"], ""),
        ([], "Bob"),
    ]
    gold = [{"id": str(n), "question": f"Who {n}?", "context": TEXT, "answers": a} for n, (a, _) in enumerate(cases)]
    found = [{"id": str(n), "answer": answer, "score": 1 - n / 10} for n, (_, answer) in enumerate(cases)]
    assert errors("qa", gold, found, "question") == [
        ("boundary", "Ann Lee", "Lee", "Who 1?"),
        ("spurious", "Bob", "fever", "Who 2?"),
        ("missed", "Bob", None, "Who 3?"),
        ("spurious", None, "Bob", "Who 4?"),
    ]


def test_a_wrong_link_is_one_error(errors):
    words = {
        "doc_key": "a",
        "sentences": [["Ann", "met", "Sue", "."], ["She", "liked", "her", "old", "dog", "and", "she", "fed", "it"]],
    }
    gold = [[[0, 0], [4, 4], [10, 10]], [[2, 2], [6, 6]], [[6, 8], [12, 12]]]
    found = [[[0, 0], [6, 6]], [[2, 2]], [[4, 4], [10, 10]], [[7, 8]], [[1, 1]]]
    assert Counter(errors("coref", [words | {"clusters": gold}], [words | {"clusters": found}])) == Counter(
        [
            ("link", "her → Sue", "her → Ann"),
            ("link", "She → Ann", "She"),
            ("boundary", "her old dog", "old dog"),
            ("missed", "it", None),
            ("spurious", None, "met"),
        ]
    )


@pytest.mark.parametrize(
    "gold, found, settings, expected",
    [
        (["a", "b", "a"], ["a", "a", "b"], {}, [("type", "b", "a", "t1", 0.8), ("type", "a", "b", "t2", 0.3)]),
        (
            [["a", "b"], [], ["b"]],
            [["a"], ["a"], ["b"]],
            {},
            [("spurious", None, "a", "t1", 0.8), ("missed", "b", None, "t0", 0.7)],
        ),
        (
            [1, 5, 3],
            [1.2, 3.5, 0],
            {"number_column": "label"},
            [("type", "3", "0", "t2", None), ("type", "5", "3.5", "t1", None)],
        ),
    ],
)
def test_labels_and_numbers(errors, gold, found, settings, expected):
    rows = [{"text": f"t{n}", "label": label} for n, label in enumerate(gold)]
    records = [
        {"id": str(n), "text": f"t{n}", "prediction": label, "probabilities": {"a": 0.8, "b": 0.3}}
        for n, label in enumerate(found)
    ]
    assert errors("classify", rows, records, "context", "score", **settings) == expected


def test_what_the_score_counts_for_lack_of_a_prediction_or_a_readable_label_is_listed(errors, tmp_path):
    gold = [{"id": name, "question": "Who?", "context": TEXT, "answers": []} for name in "ab"]
    assert errors("qa", gold, [{"id": "a", "answer": ""}]) == [("missed", "(no answer)", None)]
    (tmp_path / "a.txt").write_text(TEXT)
    (tmp_path / "a.ann").write_text("T1\tPER 58 61\tBob\nT2\tPER 11 14;19 23\tAnn took\n")
    right = {"text": TEXT, "entities": [mark("Bob", "PER")]}
    assert errors("entities", tmp_path / "a.ann", [right]) == [("missed", "(it cannot be read)", None)]


def test_official_files_give_contexts_and_directions(errors, tmp_path):
    (tmp_path / "dev.tsv").write_text("sentence\tlabel\na fine film\t1\n")
    found = errors("classify", tmp_path / "dev.tsv", [{"id": "0", "prediction": "0"}], "context", task="sst-2")
    assert found == [("type", "1", "0", "a fine film")]
    sides = ([{"id": "1", "relation": f"Cause-Effect({ends})"}] for ends in ("e1,e2", "e2,e1"))
    assert errors("relation", *sides) == [("link", "Cause-Effect(e1,e2)", "Cause-Effect(e2,e1)")]


def test_a_table_of_errors_holds_no_formula_and_no_data_is_overwritten(run):
    Path("gold").mkdir()
    for path, label in ((Path("gold/a.jsonl"), "=A1"), (Path("found.jsonl"), "B")):
        write_rows(path, [{"text": "=1+1 is two", "entities": [{"start": 0, "end": 4, "label": label}]}])
    command = ["score", "entities", "--gold", "gold", "--pred", "found.jsonl", "--errors"]
    assert "Wrote 1 error to e.csv: 1 type" in run(*command, "e.csv")[2]
    [row] = csv.DictReader(Path("e.csv").read_text("utf-8-sig").splitlines())
    assert (row["gold"], row["gold_label"], row["context"]) == ("'=1+1", "'=A1", "'=1+1 is two")
    before = Path("found.jsonl").read_bytes()
    for name, message in {"found.jsonl": "is the input", "gold/a.jsonl": "among the data", "e.xlsx": ".html"}.items():
        status, _, err = run(*command, name)
        assert status == 2 and f"--errors {name}" in err and message in err
    assert Path("found.jsonl").read_bytes() == before


@pytest.mark.slow
def test_in_a_browser_the_page_filters_10_000_errors_and_loads_nothing_else(tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        unavailable("needs chromium on the PATH")
    evil = '</style><img src=x onerror="document.title=1">'
    text = f"Ann saw {evil} in Selby."
    gold = {"text": text, "entities": [mark("Ann", "PER", text=text), mark("Selby", "LOC", text=text)]}
    found = {"text": text, "entities": [mark("Ann", evil, 0.9, text)]}
    rare = {"text": "Bob ran.", "entities": [{"start": 0, "end": 3, "label": "PER"}]}
    sf.score("entities", [gold] * 5000 + [rare], [found] * 5000 + [rare], errors=tmp_path / "errors.html")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=chromium, args=flags).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "errors.html").as_uri())

        def table(name):
            return page.eval_on_selector_all(f"#{name} tr", "rows => rows.map(r => [...r.cells].map(c => c.innerText))")

        def shown():
            script = "rows => rows.filter(r => getComputedStyle(r).display != 'none').map(r => r.classList[1])"
            return Counter(page.eval_on_selector_all(".error", script))

        assert table("counts")[::4] == [["", "missed", "type"], ["all", "5,000", "5,000"]]
        assert table("confusion")[0] == ["", evil, "LOC", "PER", "none"]
        assert table("confusion")[2:4] == [["LOC", "0", "0", "0", "5,000"], ["PER", "5,000", "0", "1", "0"]]
        assert shown() == {"type": 5000, "missed": 5000} and text in page.inner_text(".error")
        drawn = "rows => rows.filter(r => r.checkVisibility({contentVisibilityAuto: true})).length"
        assert 0 < page.eval_on_selector_all(".error", drawn) <= 500, "only what is in sight is laid out"
        page.get_by_text("LOC 5,000").click()
        assert shown() == {"missed": 5000}
        page.click("#type")
        assert not shown()
        page.get_by_text("PER 5,000").click()
        assert shown() == {"type": 5000}
        assert len(requests) == 1 and page.title() == "Errors" and not page.query_selector("img, script")

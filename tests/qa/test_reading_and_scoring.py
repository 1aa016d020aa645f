import gzip
import json

import datasets
import pytest

from spanbert_fast import InputError
from spanbert_fast.formats.questions import GivenAnswer, Question, read_questions
from spanbert_fast.tasks.qa.scoring import best_threshold, score
from spanbert_fast.tasks.qa.targets import locate
from tests.support.needs import real_data
from tests.support.runs import ROOT, python

PASSAGE = "\ufeffAnn met Bo. Bo left."
FLAT = {"id": "7", "question": "Who?", "context": PASSAGE, "answers": {"text": ["Bo"], "answer_start": [9]}}
NESTED = {"context": PASSAGE, "qas": [{"id": 7, "question": "Who?", "answers": [{"text": "Bo", "answer_start": 9}]}]}
SQUAD = {"version": "1.1", "data": [{"title": "", "paragraphs": [NESTED]}]}
DETECTED = {"qid": "7", "id": "x", "question": "Who?", "answers": ["Bo"]}
MRQA = {
    "context": PASSAGE,
    "qas": [DETECTED | {"detected_answers": [{"text": "Bo", "char_spans": [[13, 14], [9, 10]]}]}],
}
MRQA_ROW = DETECTED | {
    "context": PASSAGE,
    "detected_answers": {"text": ["Bo"], "char_spans": [{"start": [9], "end": [10]}]},
}


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.json", json.dumps(SQUAD)),
        ("a.jsonl", "\ufeff\r\n" + json.dumps(SQUAD, indent=1, ensure_ascii=False).replace("\n", "\r\n")),
        ("a.json", json.dumps(FLAT) + "\n\n"),
        ("a.json", json.dumps([FLAT], indent=2)),
        ("a.json", json.dumps({"data": [FLAT]})),
        ("a.jsonl.gz", '{"header": {}}\n' + json.dumps(MRQA)),
        ("a.jsonl", json.dumps(MRQA_ROW)),
    ],
    ids=range(7),
)
def test_every_format_gives_the_same_question(tmp_path, name, content):
    (tmp_path / name).write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
    [question] = list(read_questions(tmp_path / name))
    assert (question.id, question.text, question.passage, question.answers) == ("7", "Who?", PASSAGE, ("Bo",))
    assert locate(question) == ([(9, 11)], None)


def test_what_hugging_face_datasets_writes(tmp_path):
    rows = [FLAT, FLAT | {"id": "8", "answers": {"text": [], "answer_start": []}}, FLAT | {"id": "9", "answers": None}]
    datasets.Dataset.from_list(rows).to_json(tmp_path / "a.json")
    assert [question.answers for question in list(read_questions(tmp_path / "a.json"))] == [("Bo",), (), None]


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "a.json: it holds no question"),
        (json.dumps(FLAT) + "\n{oops", "line 2, column 2: not valid JSON"),
        ('{\n"data": [\n', "line 3, column 1: not valid JSON"),
        ('{"text": "a"}', r"line 1: this has only the fields \['text'\]"),
        (json.dumps(FLAT | {"context": None}), "line 1: the field 'context' is missing"),
        (
            json.dumps(SQUAD).replace('"question"', '"query"'),
            "article 1, paragraph 1, question 1: the field 'question'",
        ),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_by_place(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(InputError, match=message):
        list(read_questions(tmp_path / "a.json"))


@pytest.mark.parametrize(
    "mark, expected, problem",
    [
        (GivenAnswer("long- term", 2), "long-term", "differs"),
        (GivenAnswer("long- term", 2, 11), "long-term", "differs"),
        (GivenAnswer("plan", 14), "plan", "not at its offset"),
        (GivenAnswer("plan", None), "plan", "no answer_start"),
        (GivenAnswer("a", None), "A", "no answer_start"),
        (GivenAnswer("gte", None), None, "left out"),
        (GivenAnswer("lan", 9), None, "left out"),
        (GivenAnswer("short", 2), None, "left out"),
        (GivenAnswer(" ", 1), None, "left out"),
    ],
)
def test_a_faulty_answer_is_mended_or_left_out_and_never_passes_for_a_good_one(mark, expected, problem):
    passage = "A long-term plan."
    spans, found = locate(Question("1", "What?", passage, (mark.text,), (mark,)))
    assert (passage[slice(*spans[0])] if spans else None) == expected and problem in found


@pytest.mark.parametrize(
    "changes, answers, marks",
    [
        ({"answers": {"text": ["Bo"], "answer_start": [start]}}, ("Bo",), (GivenAnswer("Bo", None),))
        for start in (-1, float("nan"))
    ]
    + [({"answers": broken}, None, ()) for broken in ({}, {"text": [None], "answer_start": [None]})]
    + [({"is_impossible": True}, ("Bo",), ()), ({"answers": [], "is_impossible": False}, None, ())],
)
def test_odd_answers_never_stop_the_reading_nor_pass_for_no_answer(tmp_path, changes, answers, marks):
    (tmp_path / "a.json").write_text(
        json.dumps(FLAT | changes) + "\n" + json.dumps({"version": "1.1", "data": [FLAT | {"answers": []}]})
    )
    odd, empty_in_version_1 = list(read_questions(tmp_path / "a.json"))
    assert (odd.answers, odd.marks, empty_in_version_1.answers) == (answers, marks, None)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["squad1", "squad2"])
def test_the_official_figures(run, version):
    official = json.loads(real_data(f"qa/{version}/scores.json").read_text())
    for name, expected in official["scores"].items():
        gold, predicted = (real_data(f"qa/{version}/{file}") for file in (official["data"], name))
        status, out, err = run("score", "qa", "--gold", gold, "--pred", predicted)
        assert status == 0 and {key: json.loads(out)[key] for key in expected} == pytest.approx(expected, abs=1e-9)
        assert ("13 questions with no prediction, scored 0; 28 unknown" in err) == ("logreg" in name)


def asked(*answers):
    return [Question(str(number), "?", "", own) for number, own in enumerate(answers)]


def test_the_rules_of_each_version_and_of_characters():
    assert score(asked(("The mill, old",), ("the",)), ["an old Mill!", ""], "words") == {
        "exact_match": 50,
        "f1": 50,
        "total": 2,
    }
    assert score(asked(("the",), ()), ["", "a"], "words")["f1"] == 100
    chinese = asked(("《北京》大学 MIT",))
    assert [score(chinese, ["北京。mit"], unit)["f1"] for unit in ("words", "characters")] == [0, 50]


def test_the_threshold_is_the_best_of_all():
    questions, spans, leads = asked(("x",), (), ("x",), ("x y",), (), ()), ["x"] * 6, [-3, -1, 0, 2, 2, float("inf")]

    def f1(threshold):
        return score(questions, ["x" * (lead <= threshold) for lead in leads], "words")["f1"]

    assert f1(best_threshold(questions, spans, leads, "words")) == max(f1(tenths / 10) for tenths in range(-50, 50))


@pytest.mark.parametrize(
    "gold, predicted, message",
    [([FLAT], {"8": "Bo"}, "none of the ids"), ([FLAT], {"7": 3}, "the answer to '7' is not a text"),
     ([FLAT, FLAT], {"7": "Bo"}, "record 2: the id '7' is also that of"),
     ([FLAT | {"answers": None}], {}, "no readable answers")],
)  # fmt: skip
def test_score_refuses_by_name(run, tmp_path, gold, predicted, message):
    (tmp_path / "gold").write_text(json.dumps(gold))
    (tmp_path / "pred").write_text(json.dumps(predicted))
    status, _, err = run("score", "qa", "--gold", "gold", "--pred", "pred")
    assert status == 2 and message in err


def test_score_does_not_import_torch(tmp_path):
    (tmp_path / "pred").write_text('{"id": "q1", "answer": "1821"}')
    flags = ["--gold", ROOT / "examples/questions.jsonl", "--pred", tmp_path / "pred"]
    result = python("-X", "importtime", "-m", "spanbert_fast", "score", "qa", *flags)
    assert json.loads(result.stdout)["f1"] == 100 / 16 and " torch\n" not in result.stderr

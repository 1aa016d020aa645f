"""Each command reads a file as what it is, or refuses it by name."""

import json
from pathlib import Path

import pytest
from transformers import BertForSequenceClassification

from spanbert_fast import InputError, TextClassifier
from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.sources import read_files
from spanbert_fast.formats.labelled_texts import Columns, read_labelled, read_texts
from spanbert_fast.formats.pairs import relations_of
from spanbert_fast.formats.tables import TableConfig
from spanbert_fast.io import json_stream
from tests.support.models import scrambled, small_config
from tests.support.tasks import MODELS, ROWS
from tests.support.text import write_rows


@pytest.mark.slow
@pytest.mark.parametrize("task", MODELS)
def test_a_json_list_and_parquet_are_read_as_json_lines_are(run, small_model, tmp_path, task):
    results = []
    for suffix in ("jsonl", "json", "parquet"):
        data = write_rows(tmp_path / f"rows.{suffix}", ROWS[task])
        status, best, err = run(
            "finetune", task, "--model", small_model, "--train", data, "--dev", data, "--epochs", 1, "--out", "run"
        )
        assert status == 0 and ("already finished" in err) == bool(results), err  # So the examples are the same.
        predicted = run("predict", task, "--model", "run/model", "--input", data)[1]
        answers = write_rows(tmp_path / f"answers.{suffix}", [json.loads(line) for line in predicted.splitlines()])
        predicted = predicted.replace(data.name, "")
        results.append((best, predicted, run("score", task, "--gold", data, "--pred", answers)[:2]))
    assert results[0] == results[1] == results[2] and results[0][2][0] == 0


@pytest.mark.parametrize("task", MODELS)
@pytest.mark.parametrize("name", ["a.xlsx", "a.pdf", "a.arrow"])
def test_a_format_that_is_not_read_is_named_with_those_that_are(run, tmp_path, task, name):
    (tmp_path / name).write_bytes(b"\xff\x00")
    status, _, err = run("predict", task, "--model", MODELS[task], "--input", name)
    assert status == 2 and f"{Path(name).suffix} files are not read" in err and "Parquet" in err


@pytest.mark.parametrize(
    "task, name, content, cause",
    [
        ("qa", "a.csv", "question,context\nWho?,Ann", "or Parquet: it begins 'question,context'"),
        ("relation", "a.csv", "text,subject\nAnn ran,Ann", "none of SemEval's tags"),
        ("relation", "a.jsonl", '{"tokens": ["a"], "links": []}', "only the fields ['tokens', 'links']"),
        ("relation", "a.jsonl", '{"token": ["[CLS]", "a", "b", "[SEP]"], "subj_start": 1}', "in word pieces"),
        ("coref", "a.csv", "id,text\n1,Ann ran.", "this is a table"),
        ("coref", "a.jsonl", '{"words": ["a"], "clusters": []}', "only the fields ['words', 'clusters']"),
        ("coref", "a.jsonl", '{"sentences": [["[CLS]", "She", "ran", "[SEP]"]]}', "word pieces, such as '[CLS]'"),
        ("coref", "a.jsonl", '{"sentences": [["Мель", "##ник", "откр", "##ыл"]]}', "word pieces, such as '##ник'"),
        ("coref", "a.conll", "#begin document a\nmill\t-\n##er\t-\n##s\t-\n#end document", "word pieces"),
    ],
)
def test_another_layout_is_refused_by_its_true_cause(run, tmp_path, task, name, content, cause):
    (tmp_path / name).write_text(content)
    status, _, err = run("predict", task, "--model", MODELS[task], "--input", name)
    assert status == 2 and name in err and cause in err


@pytest.mark.parametrize(
    "task, name, content, warning",
    [
        ("coref", "a.jsonl", '{"sentences": [["Join", "##linux", "now"]]}', "1 document: what looks like"),
        ("qa", "a.jsonl", '{"text": null}', None),
        ("qa", "a.jsonl", '{"text": "the mill", "data": "2020-01-01"}', None),
    ],
)
def test_what_may_well_be_text_is_read_and_doubted_aloud(run, tmp_path, task, name, content, warning):
    (tmp_path / name).write_text(content)
    status, out, err = run(
        "predict", task, "--model", MODELS[task], "--input", name, *["--question=a"] * (task == "qa")
    )
    assert status == 0 and out and (warning in err if warning else not err)


def test_a_glue_task_refuses_several_labels_for_a_text(run, small_model, tmp_path):
    data = write_rows(tmp_path / "a.jsonl", [{"sentence": "late and cold", "label": ["late", "cold"]}])
    assert (
        "gives a text one label"
        in run("finetune", "classify", "--task", "cola", "--model", small_model, "--train", data)[2]
    )


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
def test_a_question_is_asked_of_each_row(run, tmp_path, suffix):
    texts = {"a": 'the "old"\nmill', "b": "Paris Hotel", "c": "a slow river"}
    data = write_rows(tmp_path / f"docs.{suffix}", [{"id": name, "text": text} for name, text in texts.items()])
    command = ["predict", "qa", "--model", MODELS["qa"], "--input", data, "--null-threshold", "inf", "--question", "a"]
    rows = [json.loads(line) for line in run(*command)[1].splitlines()]
    assert [row["id"] for row in rows] == list(texts)
    assert all(row["answer"] == texts[row["id"]][row["start"] : row["end"]] != "" for row in rows)
    ids = [json.loads(line)["id"] for line in run(*command, "--question", "the")[1].splitlines()]
    assert ids == ["a-1", "a-2", "b-1", "b-2", "c-1", "c-2"]


@pytest.mark.parametrize(
    "name, content, cause",
    [("a.jsonl", json.dumps(ROWS["qa"][0]), "questions of its own"),
     ("a.jsonl", '{"body": "x"}', "['body'], and no text"),
     ("a.tsv", "id\ttext\n1\tx", "this is a table"), ("a.txt", "a\0b\0", "NUL")],
)  # fmt: skip
def test_a_question_is_not_asked_of_what_is_no_text(run, tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    status, _, err = run("predict", "qa", "--model", MODELS["qa"], "--input", name, "--question", "a")
    assert status == 2 and cause in err


def texts_in(path):
    return "".join("|" if part is None else part for part in read_files([path], TextConfig()))


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("at_once", [1, 7, 1 << 16])
def test_a_corpus_may_be_json_lists_or_objects_over_several_lines(tmp_path, monkeypatch, indent, at_once):
    monkeypatch.setattr(json_stream, "_CHARACTERS_AT_ONCE", at_once)
    rows = [{"text": 'a "b" ]', "n": -1.5e3, "ok": False}, {"text": "\U0001f600 c", "more": [{}, None]}]
    (path := tmp_path / "a.json").write_text("\n".join(json.dumps(own, indent=indent) for own in (rows, [], rows[0])))
    assert texts_in(path) == 'a "b" ]|\U0001f600 c|a "b" ]|'


@pytest.mark.parametrize(
    "content, cause",
    [('[\n{"text": "a"},\n{"text": "b"}\n', "line 4, column \\d+: not valid JSON .The list never ends"),
     ('[\n{"text": "a"}\n{"text": "b"}]', "line 3, column \\d+: not valid JSON .Expecting ','"),
     ('[\n{"text": "a"},\n{"text": "b', "line 3, column \\d+: not valid JSON .Unterminated"),
     ('[{"text": "a"}, "b"]', "record 2: the row is not an object"),
     ('{\n"data": []\n}', "record 1: there is no field 'text'")],
)  # fmt: skip
def test_a_fault_in_a_corpus_s_list_has_its_place(tmp_path, content, cause):
    (path := tmp_path / "a.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        texts_in(path)


def test_rows_of_a_corpus_with_no_text_are_counted(tmp_path, capsys):
    assert texts_in(write_rows(tmp_path / "a.jsonl", [{"text": "a"}, {"text": None}, {"text": " "}])) == "a|"
    assert "2 rows: left out, having no text" in capsys.readouterr().err


def test_a_table_in_a_corpus_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,text\n1,a")
    with pytest.raises(InputError, match="this is a table"):
        texts_in(path)


ROWS_BELOW = "a,x,1\nb,y,2\nc,x,3\nd,y,4\n"


@pytest.mark.parametrize(
    "table, texts, warning",
    [
        ("text\nhello\nText\nlast\n", ["hello", "Text", "last"], None),
        ("text\nhello\ntext\n", ["hello", "text"], "the same as the header. The first is at a.csv: line 3"),
        ("text\na\n\nb\n\n", ["a", "b"], "1 line: passed over, being blank"),
        ("text,label\na,x\nText,Label\nb,y\n", ["a", "b"], "joined. The first is at a.csv: line 3"),
        ("My reviews\n\ntext,label\na,x\n", ["a"], "1 line: passed over, being above the header"),
        (f"text,label,price\n(words),[class],(EUR)\n{ROWS_BELOW}", list("abcd"), "units or types"),
        (f"text,label,price\n,,EUR\n{ROWS_BELOW}", list("abcd"), "units or types"),
        (f"text,label,price\nstring,category,float\n{ROWS_BELOW}", list("abcd"), "units or types"),
        ("text,label\na,x\n,\nb,y\n,\n", ["a", "b"], "1 line: passed over, being blank"),
        (f"text,kind,price\n[deleted],,\n{ROWS_BELOW}", ["[deleted]", *"abcd"], "may give the columns' units"),
        (f"text,kind,price\nwords,x,USD\n{ROWS_BELOW}", ["words", *"abcd"], "may give the columns' units"),
        (f"text,label,price\n[deleted],x,NA\n{ROWS_BELOW}", ["[deleted]", *"abcd"], None),
        (f"text,label,price\n(laughs),x,5\n{ROWS_BELOW}", ["(laughs)", *"abcd"], None),
        (
            f"text,label,price\nthe review,good or bad,5\n{ROWS_BELOW}",
            ["the review", *"abcd"],
            "only the first has its label",
        ),
    ],
)
def test_no_line_of_a_table_is_dropped_or_learned_without_a_word(tmp_path, monkeypatch, capsys, table, texts, warning):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text(table)
    read = read_labelled if "label" in table else read_texts
    examples = list(
        read(Path("a.csv"), Columns(("text",), "label" if "label" in table else None, False), TableConfig())
    )
    err = capsys.readouterr().err
    assert [example.texts[0] for example in examples] == texts and (warning in err if warning else not err)


def test_whole_numbers_are_read_however_they_are_written(run, tmp_path):
    tacred = {"token": ["a", "b"], "subj_start": 0.0, "subj_end": 0.0, "obj_start": 1.0, "obj_end": 1.0}
    characters = {"text": "a b", "subject": [0.0, 1.0], "object": [2.0, 3.0]}
    for relation in list(relations_of([("", tacred), ("", characters)])):
        assert repr([(end.start, end.end) for end in relation.entities]) == "[(0, 1), (2, 3)]"
    with pytest.raises(InputError, match=r"\[0.5, 1\]"):
        list(relations_of([("", characters | {"subject": [0.5, 1]})]))
    gold = write_rows(tmp_path / "gold.jsonl", ROWS["coref"][:1])
    floats = write_rows(tmp_path / "floats.jsonl", [ROWS["coref"][0] | {"clusters": [[[0.0, 0.0], [2.0, 2.0]]]}])
    assert json.loads(run("score", "coref", "--gold", gold, "--pred", floats)[1])["conll_f1"] == 100
    phrases = write_rows(tmp_path / "phrases.jsonl", [{"text": "a b", "phrases": [[2.0, 3.0]]}])
    assert next(read_files([phrases], TextConfig())).tolist() == [[2, 3]]


@pytest.mark.parametrize(
    "folder, written", [("MNLI", ["AX.tsv", "MNLI-m.tsv", "MNLI-mm.tsv"]), ("diagnostic", ["AX.tsv"])]
)
def test_an_mnli_model_writes_the_diagnostic_file_of_a_submission(run, tokenizer, tmp_path, folder, written):
    labels = ("entailment", "neutral", "contradiction")
    config = small_config(
        id2label=dict(enumerate(labels)),
        spanbert_fast_task={"name": "glue", "task": "mnli", "columns": ["sentence1", "sentence2"]},
    )
    scrambled(BertForSequenceClassification(config)).save_pretrained("model")
    tokenizer.save_pretrained("model")
    rows = 'index\tsentence1\tsentence2\n0\t"the mill\ta river\n1\told\tstone\n'
    for name in ("MNLI/test_matched.tsv", "MNLI/test_mismatched.tsv", "diagnostic/diagnostic.tsv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(rows)
    assert run("predict", "glue", "--model", "model", "--input", folder, "--out", "out")[0] == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == written
    first, second = (
        own.label for own in TextClassifier.from_pretrained("model")(['"the mill', "old"], ["a river", "stone"])
    )
    assert (tmp_path / "out/AX.tsv").read_text() == f"index\tprediction\n0\t{first}\n1\t{second}\n"
    (tmp_path / "diagnostic/diagnostic.tsv").unlink()
    assert "also needs AX.tsv" in run("predict", "glue", "--model", "model", "--input", "MNLI", "--out", "out")[2]


@pytest.mark.parametrize("task", ["coref", "qa"])
def test_a_web_page_is_not_read_with_its_tags(run, tmp_path, task):
    (tmp_path / "a.html").write_text("<p>the mill</p>")
    question = ["--question=a"] * (task == "qa")
    status, out, err = run("predict", task, "--model", MODELS[task], "--input", "a.html", *question)
    assert status == 2 and not out and "a.html: this is marked up" in err

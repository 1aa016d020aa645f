"""Reading GLUE's files and users' tables, writing tables, and the metrics."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from spanbert_fast import InputError
from spanbert_fast.formats.glue import GLUE
from spanbert_fast.formats.labelled_texts import Columns, Texts, columns_of, read_labelled, read_texts
from spanbert_fast.formats.tables import TableConfig, as_written, table_lines
from spanbert_fast.tasks.classification.config import ClassifyConfig
from spanbert_fast.tasks.classification.scoring import score
from spanbert_fast.tasks.labels import labels_of, with_one_spelling
from tests.support.needs import real_data

ROWS = [('He said "no", twice;\nthen left', "bad"), ("Fine", "1"), ("", "good")]


def saved(delimiter=",", header=("text", "label"), above=(), between=(), **options):
    buffer = io.StringIO()
    rows = [*above, header, *(own for row in ROWS for own in (row, *between))]
    csv.writer(buffer, delimiter=delimiter, **options).writerows(rows)
    return buffer.getvalue()


def read(tmp_path, content, name="a.csv", is_number=False, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    found = read_labelled(tmp_path / name, Columns(("text",), "label", is_number), TableConfig(**options))
    return [(*own.texts, own.label) for own in found]


@pytest.mark.parametrize(
    "content, name, options",
    [
        (saved(lineterminator="\n"), "a.csv", {}),
        ("\ufeff" + saved(quoting=csv.QUOTE_ALL), "a.csv", {}),
        (saved(between=[[], ["", ""], [" ", "", ""]]), "a.csv", {}),
        (saved(above=[['Our "text" survey, label it', ""], []]), "a.csv", {}),
        (saved(header=[" TEXT", "Label\u00a0", ""]), "a.CSV", {}),
        ("sep=;\n" + saved(";"), "a.csv", {}),
        (saved(";", above=[["Reviews, May"]]), "a.csv", {}),
        (saved("\t"), "a.tsv", {}),
        (saved("\t").encode("utf-16"), "a.txt", {"encoding": "utf-16"}),
        (saved("^"), "a.csv", {"delimiter": "^"}),
        (saved(between=[["text", "label"]]), "a.csv", {}),
        ("\n".join(json.dumps({"Text": a, "label": 1 if b == "1" else b}) for a, b in ROWS), "a.jsonl", {}),
    ],
)
def test_a_table_as_people_save_it(tmp_path, content, name, options):
    assert read(tmp_path, content, name, **options) == ROWS[:2]  # The last has no text.


@pytest.mark.parametrize(
    "content, name, message",
    [
        (saved("^"), "a.csv", r"no 'text' or 'label' among 'text\^label'.*--delimiter"),
        (saved(header=["review", "label"]), "a.csv", "no 'text' among 'review', 'label'.*--text-column"),
        ("text,label\nfine, really,good\n", "a.csv", "line 2: it has 3 cells.*--delimiter"),
        ('text,label\n"a\nb",good\nbare\n', "a.csv", "line 4: the column 'label' is empty"),
        ('text,label\nok,good\n"open,bad\nnext,good\n', "a.csv", "line 3: a quotation mark opens"),
        (
            'text\tlabel\n"open\tbad\nclosed"\tgood\n',
            "a.tsv",
            "line 2: a quotation mark joins 2 whole rows.*--no-quoting",
        ),
        ("text,label,text\na,b,c\n", "a.csv", "line 1: 2 columns are named 'text'"),
        ("text,label\n", "a.csv", "no rows"),
        ("", "a.csv", "it is empty"),
        (b"text,label\ncaf\xe9,good", "a.csv", "line 2: byte 14 .*--encoding"),
        ("PK", "a.xlsx", "Save the table as CSV"),
        ('{"text": "a", "label": {"b": 1}}', "a.jsonl", "line 1: the column 'label' is empty, or is not one value"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, name, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(tmp_path, content, name)


def test_quotation_marks_can_be_text(tmp_path):
    assert read(tmp_path, 'text\tlabel\n"open\tbad\nclosed"\tgood\n', "a.tsv", quoting=False) == [
        ('"open', "bad"),
        ('closed"', "good"),
    ]


@pytest.mark.parametrize(
    "cells, numbers",
    [
        ("3,5 1,250 -2", [3.5, 1.25, -2]),
        ("1e3 .5", [1000, 0.5]),
        ("1,250 2", None),
        ("1,5 2.5", None),
        ("nan 1", None),
        ("5% 1", None),
    ],
)
def test_numbers(tmp_path, cells, numbers):
    content = "text;label\n" + "".join(f"a;{cell}\n" for cell in cells.split())
    if numbers:
        assert [number for _, number in read(tmp_path, content, is_number=True)] == numbers
    else:
        with pytest.raises(InputError, match="line 2: the column 'label' has .* not plainly a number"):
            read(tmp_path, content, is_number=True)


@pytest.mark.parametrize(
    "rows, is_number, cause",
    [
        ("a,2\nb,3.5\nc,4\nAll,9.5", True, "line 5: its 'label' is the sum of the rows above"),
        ("a,2\nSubtotal,2\nb,3", True, "line 3: this row, 'Subtotal', is a total"),
        ("a,good\nb,bad\nTOTAL,2", False, "line 4: this row, 'TOTAL', is a total"),
    ],
)
def test_a_row_of_totals_is_refused(tmp_path, rows, is_number, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, f"text,label\n{rows}\n", is_number=is_number)
    read(tmp_path, "text,label\ntotal,good\nb,good\nc,bad\n")


@pytest.mark.parametrize("usual, stray", [("bad", "Bad"), ("bad", "bad."), ("1", "1.0"), ("bad", "ｂａｄ")])
def test_a_label_in_another_spelling_is_the_same_label(capsys, usual, stray):
    examples = [Texts("", (), label, place=f"line {n}") for n, label in enumerate([usual, stray, usual, "good"])]
    assert labels_of(with_one_spelling(examples, (), None)) == [usual, "good"]
    assert capsys.readouterr().err == f"warning: 1 label: {stray!r} is read as {usual!r}. The first is at line 1.\n"
    assert labels_of(with_one_spelling(examples[:1] + examples[3:], ["GOOD"], None)) == sorted([usual, "GOOD"])


def test_text_written_to_a_table_stays_text():
    cells = ["=1+1", "+1", "-x", "@a", " =1", "\tx", "'=1", "-1", "'tis", "a;=1", -0.5]
    [written] = csv.reader(io.StringIO(b"".join(table_lines([cells], ",")).decode("utf-8-sig")))
    assert written == ["'=1+1", "'+1", "'-x", "'@a", "' =1", "'\tx", "''=1", "-1", "'tis", "a;=1", "-0.5"]
    assert list(map(as_written, written)) == list(map(str, cells))


@pytest.mark.parametrize(
    "task, train, dev",
    [
        ("cola", 8551, 1043),
        ("sst-2", 12000, 872),
        ("mrpc", 50, 50),
        ("sts-b", 5749, 1500),
        ("qqp", 9, 9),
        ("mnli", 6, 5),
        ("qnli", 5, 500),
        ("rte", 2490, 277),
        ("wnli", 635, 71),
    ],
)
def test_no_row_of_an_official_file_is_lost(task, train, dev):
    folder, columns = real_data(f"glue/{GLUE[task].name}"), columns_of(ClassifyConfig(task=task))
    files = [folder / "train.tsv", next(folder.glob("dev*.tsv"))]
    assert [len(read_labelled(file, columns, TableConfig())) for file in files] == [train, dev]


def test_official_fields_are_unquoted_and_a_broken_line_is_joined(tmp_path):
    (tmp_path / "dev.tsv").write_text('id\tquestion1\tquestion2\tis_duplicate\n8\t"Why\nnot?\t\t0\n9\ta"\tb\t1\n')
    found = read_labelled(tmp_path / "dev.tsv", columns_of(ClassifyConfig(task="qqp")), TableConfig())
    assert found == [Texts("8", ('"Why not?', ""), "0"), Texts("9", ('a"', "b"), "1")]


@pytest.mark.parametrize(
    "name, values, theirs",
    [
        ("accuracy", list("abc"), metrics.accuracy_score),
        ("f1", list("01"), lambda *sides: metrics.f1_score(*sides, pos_label="1")),
        ("macro_f1", list("abc"), lambda *sides: metrics.f1_score(*sides, average="macro")),
        ("matthews", list("01"), metrics.matthews_corrcoef),
        ("pearson", [0, 0.4, 2, 5], lambda *sides: stats.pearsonr(*sides)[0]),
        ("spearman", [0, 0.4, 2, 5], lambda *sides: stats.spearmanr(*sides)[0]),
    ],
)
def test_the_metrics_are_scikit_learn_s_and_scipy_s(name, values, theirs):
    gold, predicted = np.random.default_rng(0).choice(values, (2, 99)).tolist()
    examples = [Texts("", (), label) for label in gold]
    assert score(examples, predicted, [name])[name] == pytest.approx(100 * theirs(gold, predicted))
    if name in ("matthews", "pearson", "spearman"):
        assert score(examples, [values[1]] * 99, [name])[name] == 0


def test_a_point_between_thousands_is_refused_with_semicolons(tmp_path):
    with pytest.raises(InputError, match="line 2: .*'1.250', which is not plainly a number"):
        read(tmp_path, "text;label\na;1.250\nb;980\n", is_number=True)
    assert read(tmp_path, "text;label\na;1.250\nb;0.5\n", is_number=True) == [("a", 1.25), ("b", 0.5)]


def test_rows_that_a_quotation_mark_may_have_joined_and_empty_texts_are_named(tmp_path, capsys):
    read(tmp_path, 'text,label\n"Best,good\nawful,bad\nsize 5",bad\n,good\n')
    said = capsys.readouterr().err
    assert "1 line: a quotation mark joins" in said and "line 2." in said
    assert "1 row: left out, having no text" in said


def test_a_title_that_is_the_column_s_name(tmp_path):
    (tmp_path / "a.csv").write_text("Review,\n\nreview,verdict\nfine,good\n")
    assert list(read_texts(tmp_path / "a.csv", Columns(("review",), None, False), TableConfig())) == [
        Texts("0", ("fine",))
    ]


def test_only_qqp_s_lines_are_joined(tmp_path):
    (tmp_path / "a.tsv").write_text("sentence\tlabel\nawful\nlovely\t1\n")
    with pytest.raises(InputError, match="line 2: this row does not have the 2 cells"):
        read_labelled(tmp_path / "a.tsv", columns_of(ClassifyConfig(task="sst-2")), TableConfig())
    (tmp_path / "a.tsv").write_text("id\tquestion1\tquestion2\n0\ta\tb\nc\n1\td\te\n")
    found = list(
        read_texts(tmp_path / "a.tsv", replace(columns_of(ClassifyConfig(task="qqp")), target=None), TableConfig())
    )
    assert found == [Texts("0", ("a", "b c")), Texts("1", ("d", "e"))]


def test_score_notices_ids_and_labels_that_mean_something_else(run, tmp_path):
    (tmp_path / "gold.csv").write_text("n,label\n1,fine\n0,Bad\n")
    (tmp_path / "pred").write_text('{"id": "1", "prediction": "good"}\n{"id": "0", "prediction": "bad"}\n')
    assert "the same --id-column" in run("score", "glue", "--gold", "gold.csv", "--pred", "pred")[2]
    _, out, err = run("score", "glue", "--gold", "gold.csv", "--pred", "pred", "--id-column", "n")
    assert json.loads(out)["accuracy"] == 50 and "lacks: 'good'" in err

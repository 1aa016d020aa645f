"""Results as rows: in CSV, in Parquet and in a data frame."""

from pathlib import Path

import pandas
import pyarrow.parquet
import pytest

import spanbert_fast as sf
from spanbert_fast.io import parquet_files
from tests.support.documents import labelled
from tests.support.tasks import MODELS, ROWS
from tests.support.text import write_rows


def read(path):
    return pyarrow.parquet.read_table(path).to_pylist()


def test_a_row_has_its_span_its_ends_and_its_sentence():
    text = "It rained.  Ann owns\nthe mill. She left."
    entities = [{"start": 12, "end": 15, "label": "PER", "score": 0.9}, {"start": 21, "end": 29, "label": "FAC"}]
    relations, clusters = [{"subject": 1, "object": 0, "label": "of"}], [[[12, 15], [31, 34]]]
    frame = pandas.DataFrame(
        sf.rows(
            [
                {
                    "id": "a",
                    "text": text.replace("\n", " "),
                    "entities": entities,
                    "relations": relations,
                    "clusters": clusters,
                }
            ]
        )
    )
    assert frame[["kind", "start", "text", "label", "sentence"]].to_numpy().tolist() == [
        ["entity", 12, "Ann", "PER", "Ann owns the mill."],
        ["relation", 12, "Ann owns the mill", "of", "Ann owns the mill."],
        ["mention", 12, "Ann", "Ann", "Ann owns the mill."],
        ["entity", 21, "the mill", "FAC", "Ann owns the mill."],
        ["mention", 31, "She", "Ann", "She left."],
    ]
    assert list(frame.loc[1, ["subject", "subject_label", "object", "object_end"]]) == ["the mill", "FAC", "Ann", 15]


def test_csv_parquet_and_python_give_the_same_rows(run, entity_model, relation_model, monkeypatch):
    monkeypatch.setattr(parquet_files, "_ROWS_IN_A_GROUP", 7)
    records = [{"id": f"={row['id']}", "text": row["text"]} for row in labelled(6, seed=1)]
    write_rows(Path("texts.jsonl"), records)
    for name in ("found.csv", "found.parquet"):
        flags = ["--entities", entity_model, "--relations", relation_model, "--input", "texts.jsonl", "--out", name]
        assert run("extract", *flags)[0] == 0
    documents = sf.Extractor.from_pretrained(entity_model, relation_model)(records)
    rows = sf.rows(documents)
    assert len(rows) == sum(len(d.entities) + len(d.relations) for d in documents) and len(rows) > 20
    assert read("found.parquet") == rows and {row["kind"] for row in rows} == {"entity", "relation"}
    expected = pandas.DataFrame([row | {"id": f"'{row['id']}"} for row in rows])
    pandas.testing.assert_frame_equal(pandas.read_csv("found.csv"), expected, check_dtype=False)
    sf.predict("relation", relation_model, [document.to_dict() for document in documents], out="relations.parquet")
    assert read("relations.parquet") == [row for row in rows if row["kind"] == "relation"]


def test_a_table_with_no_rows_has_its_columns_and_is_no_input_later(run, entity_model):
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("")
    assert run("predict", "entities", "--model", entity_model, "--input", "notes", "--out", "none.parquet")[0] == 0
    assert {"id", "start", "end", "text", "label", "score", "sentence"} < set(pandas.read_parquet("none.parquet"))
    Path("notes/a.txt").write_text("the old mill")
    for name in ("notes/first.parquet", "second.parquet"):
        assert run("predict", "entities", "--model", entity_model, "--input", "notes", "--out", name)[0] == 0
    assert read("second.parquet") == read("notes/first.parquet") != []


@pytest.mark.parametrize(
    "task, column, field",
    [("qa", "answer", "answer"), ("glue", "prediction", "prediction"), ("relation", "label", "relation")],
)
def test_the_other_tasks_have_a_row_for_each_result(tmp_path, task, column, field):
    sf.predict(task, MODELS[task], ROWS[task], out=tmp_path / "found.parquet")
    records = sf.predict(task, MODELS[task], ROWS[task])
    assert [row[column] for row in read(tmp_path / "found.parquet")] == [record[field] for record in records]


def test_coreference_has_a_row_for_each_mention(tmp_path):
    sf.predict("coref", MODELS["coref"], ROWS["coref"], out=tmp_path / "found.parquet")
    records = sf.predict("coref", MODELS["coref"], ROWS["coref"])
    expected = [(r["doc_key"], n) for r in records for n, cluster in enumerate(r["clusters"]) for _ in cluster]
    assert sorted((row["id"], row["cluster"]) for row in read(tmp_path / "found.parquet")) == expected != []

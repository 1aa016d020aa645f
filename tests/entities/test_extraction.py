"""Relations on whole documents, and `extract`."""

import json
from itertools import count, islice
from pathlib import Path

import pytest
import sentencex

import spanbert_fast as sf
from tests.support.documents import SETTINGS, labelled, spans, trained
from tests.support.tasks import MODELS, ROWS
from tests.support.text import write_rows


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_relations_are_found_among_given_and_among_predicted_entities(entity_model, relation_model):
    gold = labelled(2, sentences=40, seed=1)
    given = sf.predict("relation", relation_model, gold)
    assert sf.score("relation", gold, given)["f1"] > 97 and list(map(spans, given)) == list(map(spans, gold))
    extractor = sf.Extractor.from_pretrained(entities=entity_model, relations=relation_model)
    found = [document.to_dict() for document in extractor([record["text"] for record in gold])]
    assert sf.score("relation", gold, found)["f1"] > 95


def test_a_relation_s_score_by_hand():
    def document(types, *relations):
        entities = [{"start": 2 * at, "end": 2 * at + 1, "label": label} for at, label in enumerate(types)]
        rows = [dict(zip(("subject", "object", "label"), row, strict=True)) for row in relations]
        return [{"text": "a b c", "entities": entities, "relations": rows}]

    gold = document("AAA", (0, 1, "r"), (1, 2, "r"), (0, 2, "s"))
    scores = sf.score("relation", gold, document("AAB", (0, 1, "r"), (1, 0, "r"), (1, 2, "r"), (0, 2, "r")))
    assert (scores["precision"], scores["recall"]) == pytest.approx((25, 100 / 3))
    assert scores["f1_without_types"] == pytest.approx(400 / 7) and scores["relations"]["s"]["gold"] == 1


def test_no_pair_is_related_beyond_the_stated_distance(small_model, tmp_path, capsys):
    model = trained("relation", small_model, tmp_path, labelled(32), max_distance=1, epochs=1)
    assert "too far apart for --max-distance" in capsys.readouterr().err
    text = "river turn mills and slow river river"
    ends = [(0, 5, "WATER"), (11, 16, "MILL"), (26, 31, "WATER"), (32, 37, "NEW")]
    record = {"text": text, "entities": [{"start": a, "end": b, "label": label} for a, b, label in ends]}
    [found] = sf.predict("relation", model, [record], threshold=0, skip_unknown_types=True)
    assert [(relation["subject"], relation["object"]) for relation in found["relations"]] == [(1, 0)]


def test_extract_reads_a_folder_and_its_output_can_be_trained_on(entity_model, relation_model, small_model, run):
    text = "turn old mill and river.\r\n\r\nslow Hotel Paris.\r\n"
    Path("notes").mkdir()
    Path("notes/a.txt").write_bytes(text.encode())
    Path("notes/empty.txt").touch()
    command = ["extract", "--entities", entity_model, "--relations", relation_model, "--input", "notes"]
    for _ in range(2):  # The first output is no input to the second run.
        assert run(*command, "--coref", MODELS["coref"], "--out", "notes/found.jsonl")[0] == 0
        record, empty = lines(Path("notes/found.jsonl").read_text())
    assert empty == {"id": "notes/empty.txt", "text": "", "entities": [], "relations": [], "clusters": []}
    assert (record["id"], record["text"]) == ("notes/a.txt", text)
    assert [entity["text"] for entity in record["entities"]] == ["old mill", "river", "Hotel Paris", "Paris"]
    assert all(text[entity["start"] : entity["end"]] == entity["text"] for entity in record["entities"])
    assert [(r["subject"], r["object"], r["label"]) for r in record["relations"]] == [(0, 1, "by")]
    clusters = sf.CoreferenceResolver.from_pretrained(MODELS["coref"])(text)
    assert record["clusters"] == [[{"start": m.start, "end": m.end, "text": m.text} for m in c] for c in clusters]
    for task in ("entities", "relation"):
        data = ["--train", "notes/found.jsonl", "--dev", "notes/found.jsonl"]
        assert run("finetune", task, "--model", small_model, *data, "--epochs", 1)[0] == 0
    assert run(*command, "--out", "page.html")[0] == 0 and "HOUSE" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.jsonl", {"text": "the mill turns.", "words": ["mill"], "tags": ["news"]}, "the mill turns."),
        (
            "a.jsonl",
            {"text": "(a)  mill.", "tokens": ["(", "a", ")", "mill", "."], "ner_tags": ["O"] * 5},
            "(a)  mill.",
        ),
        ("a.jsonl", {"text": "a mill", "annotations": [{"start": "2020-01-01", "end": "2020-02-01"}]}, "a mill"),
        ("a.jsonl", {"text": "café"}, "café"),
        ("a.txt", "red O\nblue O\ngreen A\n", None),
        ("a.txt", '{"level": "info"} was printed in the café.', None),
    ],
)
def test_a_record_has_its_input_s_own_text(name, content, text, entity_model, run):
    Path(name).write_bytes(json.dumps(content, ensure_ascii=False).encode() if text else content.encode("cp1252"))
    status, out, err = run("extract", "--entities", entity_model, "--input", name, "--encoding", "cp1252")
    assert status == 0 and [record["text"] for record in lines(out)] == [text or content], err


def test_an_earlier_output_or_a_readme_is_input_only_if_nothing_else_is(entity_model, relation_model, run):
    Path("in").mkdir()
    Path("in/README.md").write_text("What is here.")
    write_rows(Path("in/rows.jsonl"), [{"id": "own", "text": "turn mills and river."}])
    for out in ("in/found.jsonl", "in/found.jsonl", "again.jsonl"):
        assert run("extract", "--entities", entity_model, "--input", "in", "--out", out)[0] == 0
        assert [record["id"] for record in lines(Path(out).read_text())] == ["own"]
    Path("in/rows.jsonl").unlink()
    for command in (["predict", "entities", "--model", entity_model], ["extract", "--relations", relation_model]):
        assert [record["id"] for record in lines(run(*command, "--input", "in")[1])] == ["own"]


def test_documents_may_come_as_a_stream_and_have_a_subject(relation_model):
    gold = [record | {"subject": "Re: the mill"} for record in labelled(6)]
    assert sf.score("relation", gold, sf.predict("relation", relation_model, iter(gold)))["f1"] == 100


def test_a_part_with_no_model_is_left_out(entity_model, relation_model):
    [record] = labelled(1)
    for models, parts in (
        ({"entities": entity_model}, {"entities"}),
        ({"relations": relation_model}, {"entities", "relations"}),
        ({"coref": MODELS["coref"]}, {"clusters"}),
    ):
        assert sf.Extractor.from_pretrained(**models)(record).to_dict().keys() == {"id", "text", *parts}


def test_an_endless_stream_is_read_a_group_at_a_time(entity_model, relation_model):
    extractor, read = sf.Extractor.from_pretrained(entity_model, relation_model), count()
    results = extractor.predict(f"mills river {'turn ' * 60}" for _ in read)
    assert len(list(islice(results, 3))) == 3 and next(read) < 10_000


@pytest.mark.parametrize("label", ["by", "by(e1,e2)"])
def test_a_model_of_single_pairs_runs_on_documents(label, small_model, entity_model, tmp_path):
    other = "by(e2,e1)" if "(" in label else "no_relation"
    rows = [
        {"text": f"{one} {verb} {two}.", "subject": one, "object": two, "relation": name}
        for verb in ("turn", "slow")
        for one, two, name in (("mills", "river", label), ("river", "mills", other))
    ]
    rows += [
        row
        | {"subject": row["object"], "object": row["subject"], "relation": other if row["relation"] == label else label}
        for row in rows
    ]
    model = sf.finetune(
        "relation", model=small_model, train=rows, dev=rows, out=tmp_path, batch_size=8, epochs=60, **SETTINGS
    )
    if "(" in label:
        with pytest.raises(sf.InputError, match="no label that means no relation"):
            sf.Extractor.from_pretrained(entity_model, model)
        rows.append({"text": "Paris and stone.", "subject": "Paris", "object": "stone", "relation": "Other"})
        model = sf.finetune("relation", model=model, train=rows, out=tmp_path / "more", epochs=10, **SETTINGS)
    found = sf.Extractor.from_pretrained(entity_model, model)("river turn mills.\n\nmills slow river.")
    assert [(r.subject, r.object, r.label) for r in found.relations] == [(1, 0, "by"), (2, 3, "by")]


def test_the_two_forms_are_told_apart_in_messages(relation_model, small_model, run):
    pairs, documents = write_rows(Path("pairs.jsonl"), ROWS["relation"]), write_rows(Path("all.jsonl"), labelled(4))
    Path("a.txt").write_text("the mill")
    finetune = ["finetune", "relation", "--model", small_model, "--train"]
    for command, cause in (
        (["predict", "relation", "--model", relation_model, "--input", pairs], "whole documents with their 'entities'"),
        (["extract", "--relations", relation_model, "--entity-threshold", 0, "--input", "a.txt"], "no such model"),
        (["extract", "--relations", relation_model, "--input", "a.txt"], "a.txt: no entities are marked"),
        (["extract", "--input", "a.txt"], "name at least one model"),
        (["extract", "--entities", relation_model, "--input", "a.txt"], "no entity head"),
        ([*finetune, pairs, "--max-distance", 5], "--max-distance is for whole documents"),
        ([*finetune, documents, "--entities", "masks"], "--entities is for single pairs"),
        ([*finetune, documents, "--max-distance", 50], "more than half of a window"),
    ):
        status, _, err = run(*command)
        assert status == 2 and cause in err, err


def test_a_type_that_the_relation_model_never_saw_stops_it_unless_it_is_skipped(run, relation_model):
    [record] = labelled(1)
    record["entities"][0]["label"] = "BARN"
    write_rows(Path("a.jsonl"), [record])
    command = ["predict", "relation", "--model", relation_model, "--input", "a.jsonl"]
    status, _, err = run(*command)
    assert status == 2 and "never saw an entity of the type 'BARN', only 'CITY'" in err
    assert run(*command, "--skip-unknown-types")[0] == 0


def test_a_model_keeps_the_language_that_it_was_trained_with(small_model, tmp_path, monkeypatch):
    languages, split = set(), sentencex.get_sentence_boundaries
    monkeypatch.setattr(
        sentencex, "get_sentence_boundaries", lambda code, text: languages.add(code) or split(code, text)
    )
    first = trained("relation", small_model, tmp_path / "a", labelled(16), epochs=1, language="de")
    sf.predict("relation", trained("relation", first, tmp_path / "b", labelled(16), epochs=1), labelled(2))
    assert languages == {"de"}

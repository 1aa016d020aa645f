"""Files that would give wrong labels if they were taken at their word."""

import json
from pathlib import Path

import pytest
import torch

import spanbert_fast as sf
from spanbert_fast import InputError
from spanbert_fast.documents.document import UNLABELLED, Complete
from spanbert_fast.formats.reading import LabelledConfig, documents_in, read_documents
from spanbert_fast.io.sources import Records
from spanbert_fast.model.spans import span_loss
from tests.support.documents import labelled, trained
from tests.support.needs import real_data
from tests.support.text import write_rows

TEXT = "Ida Marsh walks to Thorne ."
RIGHT = [("Ida Marsh", "PER"), ("Thorne", "LOC")]
WORDS, TAGS = TEXT.split(), ["B-PER", "I-PER", "O", "O", "B-LOC", "O"]
SPANS = [{"start": 0, "end": 9, "label": "PER"}, {"start": 19, "end": 25, "label": "LOC"}]
IN_LABEL_STUDIO = [{"start": s["start"], "end": s["end"], "labels": [s["label"]]} for s in SPANS]
WRONG = [{"start": 10, "end": 15, "label": "LOC", "labels": ["LOC"]}]


def lines(pattern, tags=TAGS):
    rows = enumerate(zip(WORDS, tags, strict=True), start=1)
    return "".join(pattern.format(n=n, word=word, lemma=word.lower(), tag=tag) + "\n" for n, (word, tag) in rows)


def read(tmp_path, name, content, **settings):
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return documents_in([tmp_path / name], "entities", LabelledConfig(**settings))


def found(document):
    return [(entity.text, entity.label) for entity in document.entities]


FILES = {
    "ids.tsv": lines("s7\t{word}\t{tag}"),
    "numbers.tsv": lines("1-{n}\t{word}\t{lemma}\t{tag}"),
    "chunks.conll": lines("{word} {lemma} NN I-NC {tag}"),
    "header.tsv": "Word\tNER\n" + lines("{word}\t{tag}"),
    "commas.csv": "sentence_id,token,tag\n" + lines("4,{word},{tag}"),
    "semicolons.csv": "word;tag\n" + lines("{word};{tag}"),
    "spaced commas.csv": lines("{word}, {tag}"),
    "features.conll": lines("{word} {tag} Case=Nom,Acc"),
    "index.tsv": "\tsentence\tword\ttag\n" + lines("{n}\t0\t{word}\t{tag}"),
    "lemma first.tsv": "lemma\tword\tclass\n" + lines("{lemma}\t{word}\t{tag}"),
    "dashes.tsv": lines("{word}\t{tag}\t-"),
    "comment.conll": "# U-boat crews\n" + lines("{word} {tag}"),
    "stale label.jsonl": {
        "text": TEXT,
        "label": [[10, 15, "LOC"]],
        "entities": [{"start_offset": s["start"], "end_offset": s["end"], "label": s["label"]} for s in SPANS],
    },
    "hashed.jsonl": {"text": TEXT, "entities": SPANS, "_input_hash": 7},
    "suffixes.tsv": lines("{word}\t{tag}", ["PER_B", "PER_E", "O", "O", "LOC-S", "O"]),
    "outside.conll": lines("{word} {tag}", ["B-PER", "I-PER", "B-O", "I-O", "B-LOC", "O"]),
    "strings.jsonl": {"text": TEXT, "entities": [{**s, "start": str(s["start"]), "end": str(s["end"])} for s in SPANS]},
    "included.jsonl": {"text": TEXT, "entities": [{**span, "end": span["end"] - 1} for span in SPANS]},
    "spacy.jsonl": [TEXT, {"entities": [list(span.values()) for span in SPANS]}],
    "spacy.json": [[TEXT, {"entities": [list(span.values()) for span in SPANS]}]],
    "prodigy.jsonl": {"text": TEXT, "spans": SPANS, "tokens": [{"text": "Ida", "id": 0}], "answer": "accept"},
    "doccano.jsonl": {"text": TEXT, "entities": WRONG, "label": [list(span.values()) for span in SPANS]},
    "min.json": [{"text": TEXT, "hints": WRONG, "id": 1, "ner": IN_LABEL_STUDIO, "annotator": 1, "annotation_id": 1}],
    "storage.json": {
        "id": 5,
        "task": {"id": 1, "data": {"text": TEXT}},
        "result": [{"type": "labels", "to_name": "text", "value": value} for value in IN_LABEL_STUDIO],
    },
    "pubtator.txt": "7|t|Ida Marsh walks\n7|a|to Thorne .\n7\t0\t9\tIda Marsh\tPER\tX1\n7\t19\t25\tThorne\tLOC\tX2\n\n",
}


@pytest.mark.parametrize("name", FILES)
def test_each_layout_gives_the_same_entities(tmp_path, name):
    [document] = read(tmp_path, name, FILES[name])
    assert (document.text, found(document)) == (TEXT, RIGHT)


@pytest.mark.parametrize(
    "name, content, text, entities",
    [
        ("a.conll", "-DOCSTART- -X- O\na -X- _ O\nhead -X- _ B-Job Title\ncook -X- _ I-Job Title\n",
         "a head cook", [("head cook", "Job Title")]),
        ("a.conll", "# a note\nin O\n#Thorne LOC\nnow O\n", "in #Thorne now", [("#Thorne", "LOC")]),
        ("a.tsv", '""""\tO\nIda\tB-PER\n","\tO\n"x"\tO\n', '" Ida , "x"', [("Ida", "PER")]),
        ("a.tsv", "Ida\tPARTY_B\nMarsh\tPARTY_B\npays\tO\nus\tO\nto\tO\nthe\tO\nTom\tPARTY_A\n",
         "Ida Marsh pays us to the Tom", [("Ida Marsh", "PARTY_B"), ("Tom", "PARTY_A")]),
        ("a.conll", "srv1 NN B-HOST\n10:02 CD O\n404 CD O\nfails VBZ O\n", "srv1 10:02 404 fails", [("srv1", "HOST")]),
        ("a.csv", 'Ida,B-PER\n",",O\n,,O\nno,O\n', "Ida , , no", [("Ida", "PER")]),
        # In UTF-8's bytes, this one slip would fall on other words.
        ("a.jsonl", {"text": "Họ đã đến phố Hàng Bạc hôm qua", "label": [[17, 27, "LOC"]]}, None, None),
    ],
)  # fmt: skip
def test_odd_words_and_tags(tmp_path, name, content, text, entities):
    [document] = read(tmp_path, name, content)
    if text is None:
        assert [entity.start for entity in document.entities] == [17]
    else:
        assert (document.text, found(document)) == (text, entities)


def test_a_column_of_ids_parts_sentences_where_no_line_is_empty(tmp_path):
    rows = "Sentence #,Word,Tag\nS1,Ida,B-PER\n,walks,O\n,on,O\nS2,Thorne,B-LOC\n,waits,O\n,now,O\n"
    assert [document.text for document in read(tmp_path, "a.csv", rows)] == ["Ida walks on", "Thorne waits now"]


def test_the_ids_of_sentences_count_before_those_of_documents(tmp_path):
    rows = "doc,word,tag,sentence\n" + lines("d1,{word},{tag},1") + lines("d1,{word},{tag},2")
    assert [document.text for document in read(tmp_path, "a.csv", rows)] == [TEXT, TEXT]


def test_a_storage_s_newest_annotation_of_a_task_counts(tmp_path):
    for number, kept in ((9, 1), (10, 2)):
        annotation = FILES["storage.json"] | {"id": number, "result": FILES["storage.json"]["result"][-kept:]}
        (tmp_path / str(19 - number)).write_text(json.dumps(annotation))
    assert list(map(found, documents_in([tmp_path], "entities"))) == [RIGHT[1:]]


def test_several_columns_of_entities_need_a_flag(tmp_path):
    inner = ["O", "B-FAMILY", "O", "O", "O", "O"]
    content = "word\touter\tinner\n" + lines("{word}\t{tag}", [f"{a}\t{b}" for a, b in zip(TAGS, inner, strict=True)])
    with pytest.raises(InputError, match=r"column 2 has LOC, PER; column 3 has FAMILY.* --tag-column 2"):
        read(tmp_path, "a.tsv", content.partition("\n")[2])
    assert found(read(tmp_path, "a.tsv", content, tag_column="inner")[0]) == [("Marsh", "FAMILY")]
    assert read(tmp_path, "a.tsv", lines("{word}\t{lemma}\t{tag}"), word_column="2")[0].text == TEXT.lower()
    with pytest.raises(InputError, match="no column '9'. Give --tag-column a number from 1 to 3"):
        read(tmp_path, "a.tsv", content, tag_column="9")


def test_a_text_that_only_looks_like_tags_is_predicted_on_as_text(tmp_path):
    (tmp_path / "a.txt").write_text(text := "Ida O\nTom O\nUna AB\nWim O\nZoe B-pos\n")
    assert [document.text for document in read_documents(tmp_path / "a.txt", is_labelled=False)] == [text]


def test_prodigy_s_relations_and_tasks_that_were_not_accepted():
    relations = [{"head": 1, "child": 4, "head_span": SPANS[0], "child_span": SPANS[1], "label": "visits"}]
    rows = [
        {"text": TEXT, "spans": SPANS[:1], "relations": relations, "answer": answer} for answer in ("accept", "reject")
    ]
    accepted, rejected = documents_in([Records("train", rows)], "relations")
    assert found(accepted) == RIGHT and accepted.relations[0].to_dict() == {
        "subject": 0,
        "object": 1,
        "label": "visits",
    }
    assert rejected.complete == UNLABELLED and not rejected.entities


def test_a_task_that_holds_its_text_s_path_is_refused(tmp_path):
    task = {"data": {"text": "/data/upload/2/notes.txt"}, "annotations": [{"result": []}]}
    with pytest.raises(InputError, match="holds the path of its text"):
        read(tmp_path, "a.json", [task])


def test_a_text_that_is_exported_for_each_member_counts_once(tmp_path):
    for name, labels in (("admin", []), ("ida", [[0, 9, "PER"]]), ("tom", [])):
        write_rows(tmp_path / f"{name}.jsonl", [{"id": 1, "text": TEXT, "label": labels}])
    assert list(map(found, documents_in([tmp_path], "entities"))) == [RIGHT[:1]]


def test_a_folder_with_two_kinds_of_file_is_refused(tmp_path):
    for name in ("a.jsonl", "README.txt", "dataset_info.json"):
        write_rows(tmp_path / name, [{"text": TEXT, "entities": SPANS}])
    assert len(documents_in([tmp_path], "entities")) == 1
    (tmp_path / "b.tsv").write_text(FILES["ids.tsv"])
    with pytest.raises(InputError, match="several kinds, such as a.jsonl and b.tsv"):
        documents_in([tmp_path], "entities")


def test_the_tag_for_unknown_leaves_its_words_unlabelled():
    row = {"tokens": WORDS, "ner_tags": ["B-PER", "L-PER", "O", "-", "-", "O"]}
    [document] = documents_in([Records("train", [row])], "entities")
    assert found(document) == RIGHT[:1] and not document.complete.has_span(19, 25) and document.complete.has_span(0, 15)
    assert sf.score("entities", [row], [{"text": TEXT, "entities": SPANS}])["f1"] == 100


def test_a_span_that_cannot_be_read_is_missed_and_its_place_is_unlabelled(tmp_path):
    (tmp_path / "a.txt").write_text(TEXT)
    (tmp_path / "a.ann").write_text("T1\tPER 0 9\tIda Marsh\nT2\tLOC 10 15;19 25\twalks Thorne\n")
    scores = sf.score("entities", tmp_path, [{"text": TEXT, "entities": SPANS}])
    assert (scores["precision"], scores["recall"]) == (100, 50)


@pytest.mark.parametrize(
    "complete, precision",
    [(None, 100 / 3), ({}, 100 / 3), ({"types": ["PER"]}, 100), ({"types": ["LOC"]}, 100 / 3),
     ({"ranges": [[0, 12], [12, 20]]}, 50), ({"ranges": []}, 100)],
)  # fmt: skip
def test_outside_complete_a_prediction_is_neither_right_nor_wrong(complete, precision):
    gold = {"text": TEXT, "entities": SPANS[:1], "complete": complete}
    scores = sf.score("entities", [gold], [{"text": TEXT, "entities": SPANS + WRONG}])
    assert (scores["precision"], scores["recall"]) == pytest.approx((precision, 100))
    document = sf.Document.from_dict(gold)
    assert sf.Document.from_dict(document.to_dict()) == document


@pytest.mark.parametrize("complete", [True, {"type": ["A"]}, {"ranges": [[3]]}, {"ranges": [[5, 2]]}, {"types": "A"}])
def test_a_misshapen_complete_is_refused(complete):
    with pytest.raises(InputError, match="record 1: the field 'complete'"):
        documents_in([Records("train", [{"text": TEXT, "entities": SPANS, "complete": complete}])], "entities")


def test_the_loss_of_a_set_of_labels_is_that_of_their_summed_probabilities():
    logits = torch.randn(4, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    allowed, p = torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1]]).bool(), logits.softmax(1)
    expected = -(p[0, 1] * (p[1, 0] + p[1, 2]) * p[3, 0]).log()
    assert span_loss(logits, torch.tensor([1, 3, -1, 0]), allowed).item() == pytest.approx(expected.item())


@pytest.mark.parametrize("by", ["types", "ranges"])
def test_what_is_unlabelled_is_not_learned_as_no_entity(small_model, tmp_path, by):
    records = labelled(96, nested=False)
    for record in records[16:]:
        cut = record["text"].index(" ", 8)
        kept = [e for e in record["entities"] if (e["label"] == "MILL" if by == "types" else e["end"] <= cut)]
        record |= {"entities": kept, "relations": [], "complete": {by: ["MILL"] if by == "types" else [[0, cut]]}}
    unseen = labelled(20, nested=False, seed=1)

    def recall(name, rows):
        model = trained("entities", small_model, tmp_path / name, rows)
        return sf.score("entities", unseen, sf.predict("entities", model, unseen))["recall"]

    assert recall("with", records) > 75 and recall("without", [row | {"complete": {}} for row in records]) < 55


def unlabelled_among(records):
    return [document.complete == UNLABELLED for document in documents_in([Records("train", records)], "entities")]


def test_texts_that_nobody_opened_are_told_from_true_negatives(tmp_path):
    records = [{"text": record["text"], "entities": record["entities"]} for record in labelled(60)]
    unopened = [record | {"entities": []} for record in records[12:]]
    assert unlabelled_among(records[:12] + unopened) == [False] * 12 + [True] * 48
    negatives = [{"text": "turn and grind , slow and turns . " * 3, "entities": []}] * 48
    vouched = [record | {"complete": {}} for record in unopened]
    assert not any(unlabelled_among(records[:12] + negatives) + unlabelled_among(records[:12] + vouched))
    for number, record in enumerate(records[:12] + unopened):
        marks = (f"T{n}\t{e['label']} {e['start']} {e['end']}\n" for n, e in enumerate(record["entities"]))
        (tmp_path / f"{number:02}.txt").write_text(record["text"])
        (tmp_path / f"{number:02}.ann").write_text("".join(marks))
    assert [d.complete for d in documents_in([tmp_path], "entities")] == [None] * 12 + [Complete(ranges=())] * 48


def test_a_run_of_empty_texts_is_judged_by_its_names_or_else_refused():
    def rows(name_of):
        texts = [f"we met {name_of(number)} there" for number in range(60)]
        spans = [[{"start": 7, "end": len(text) - 6, "label": "PER"}] for text in texts[:40]] + [[]] * 20
        return [{"text": text, "entities": marks} for text, marks in zip(texts, spans, strict=True)]

    assert unlabelled_among(rows(lambda number: f"Ab{number:02}")) == [False] * 40 + [True] * 20
    unclear = [Records("train", rows(lambda number: f"ab{number:02}"))]
    with pytest.raises(InputError, match="record 41: from here, 20 texts in a row have no entity"):
        documents_in(unclear, "entities")
    for choice, count in (("negative", 0), ("unlabelled", 20)):
        documents = documents_in(unclear, "entities", LabelledConfig(empty_texts=choice))
        assert sum(document.complete == UNLABELLED for document in documents) == count


@pytest.mark.parametrize("name", ["wnut17/wnut17train.conll", "wnut17/emerging.dev.conll", "bc5cdr/train.tsv"])
def test_real_sentences_with_no_entity_still_train(name):
    records = [document.to_dict() for document in documents_in([real_data(f"entities/{name}")], "entities")]
    assert not any(unlabelled_among(records)) and not any(unlabelled_among(records[:300]))


def test_a_run_that_would_lose_much_of_its_data_refuses_and_lists_it(run, small_model):
    records = labelled(20)
    write_rows(Path("a.jsonl"), records[:4] + [{"text": record["text"]} for record in records[4:]])
    command = ["finetune", "entities", "--model", small_model, "--train", "a.jsonl", "--out", "run", "--epochs", 1]
    status, _, err = run(*command)
    assert status == 2 and "16 of its 20 examples are left out" in err and not Path("run/model").exists()
    findings = json.loads(Path("run/data-report.json").read_text())["findings"]
    assert [finding["location"] for finding in findings] == [f"a.jsonl: line {number}" for number in range(5, 21)]
    assert run(*command, "--max-left-out", err.rpartition("--max-left-out ")[2].strip(".\n"))[0] == 0

"""The exports of doccano, Label Studio, Hugging Face and spaCy, and the JSON of the relation field."""

import json
from importlib import import_module

import pytest

from spanbert_fast.documents.document import UNLABELLED
from spanbert_fast.documents.words import word_clusters
from spanbert_fast.formats.coreference import read_annotated
from spanbert_fast.formats.labelled_texts import Columns, read_labelled, read_texts
from spanbert_fast.formats.pairs import read_relations
from spanbert_fast.formats.questions import read_questions
from spanbert_fast.formats.reading import as_document, documents_in, holds_documents
from spanbert_fast.formats.tables import TableConfig
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import Records, as_names
from spanbert_fast.tasks.labels import label_of
from tests.documents.test_reading import entities, read, relations, saved
from tests.support.needs import real_data, unavailable

TEXT = "The miller owns the mill ."
WORDS = TEXT.split()
ENTITIES, OWNS = [("The miller", "PER"), ("the mill", "FAC")], ("The miller", "owns", "the mill")


def extra(name):
    try:
        return import_module(name)
    except ImportError:
        unavailable(f"needs {name}")


def region(key, start, end, label, text=TEXT):
    value = {"start": start, "end": end, "text": text[start:end], "labels": [label]}
    return {"id": key, "from_name": "label", "to_name": "text", "type": "labels", "value": value}


def choice(*chosen, name="topic"):
    return {"from_name": name, "to_name": "text", "type": "choices", "value": {"choices": list(chosen)}}


def task(*results, **data):
    return {"id": 7, "data": data or {"text": TEXT}, "annotations": [{"result": list(results)}], "predictions": []}


def flat(number=7, **fields):
    return {"id": number, "text": TEXT, "annotator": 1, "annotation_id": 1, **fields}


MILLER, MILL = region("a", 0, 10, "PER"), region("b", 16, 24, "FAC")
ARROW = {"type": "relation", "from_id": "b", "to_id": "a", "direction": "left", "labels": ["owns"]}
LAYOUTS = {
    "doccano": {
        "text": TEXT,
        "entities": [
            {"id": 9, "start_offset": 16, "end_offset": 24, "label": "FAC"},
            {"id": 0, "start_offset": 0, "end_offset": 11, "label": "PER"},
        ],
        "relations": [{"id": 1, "from_id": 0, "to_id": 9, "type": "owns"}],
    },
    "Label Studio": task(MILL, ARROW, MILLER, body=TEXT),
    "SpERT": {
        "tokens": WORDS,
        "entities": [{"type": "FAC", "start": 3, "end": 5}, {"type": "PER", "start": 0, "end": 2}],
        "relations": [{"type": "owns", "head": 1, "tail": 0}],
    },
    "DyGIE": {
        "doc_key": "a",
        "sentences": [["Look", "!"], WORDS],
        "ner": [[], [[2, 3, "PER"], [5, 6, "FAC"]]],
        "relations": [[], [[2, 3, 5, 6, "owns"]]],
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_entities_and_relations(tmp_path, caplog, layout):
    path = saved(tmp_path / "a.json", json.dumps([LAYOUTS[layout]], indent=2))
    (document,) = documents_in([tmp_path], "relations")
    assert (entities(document), relations(document)) == (ENTITIES, [OWNS])
    assert holds_documents([path]) and not caplog.text


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_value_in_any_place_gives_a_traceback(layout):
    def damaged(value):
        yield from (None, "x", -1, 10**30, [], [[]], {"a": 1})
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            for other in damaged(value[key]):
                copy = value.copy()
                copy[key] = other
                yield copy

    refused = 0
    for record in damaged(LAYOUTS[layout]):
        try:
            read(Records("train", [record]))
        except InputError as error:
            refused += str(error).startswith("train: record 1: ")
    assert refused > 40


def test_doccano_s_own_examples():
    folder = real_data("entities/exports/doccano")
    assert entities(read(folder / "export_sequence_labeling.jsonl")[0]) == [("EU", "ORG"), ("German", "MISC")]
    for name in ("export_relation_extraction", "import_relation_extraction_example"):
        assert relations(read(folder / f"{name}.jsonl")[0])[0] == ("Google", "foundedAt", "September 4, 1998")


def test_offsets_in_utf16_units_are_recounted(caplog):
    text = "\U0001f33e\U0001f33e the mill grinds"
    quoted = {**MILL, "value": {**MILL["value"], "start": 5, "end": 13}}
    for record in ({"text": text, "label": [[5, 13, "FAC"]]}, task(quoted, text=text)):
        assert entities(as_document(record, "input")) == [("the mill", "FAC")]
    assert caplog.text.count("counted in UTF-16 units") == 2


def test_label_studio_s_annotation_is_chosen(caplog):
    older, newer = {"result": [MILLER], "created_at": "2024-01-01"}, {"result": [MILL], "created_at": "2024-02-01"}
    cancelled = {"result": [], "created_at": "2024-03-01", "was_cancelled": True}
    lists = [[newer, older, cancelled], [{**older, "ground_truth": True}, newer], [cancelled], [{"result": []}]]
    tasks = [{**task(), "annotations": items, "predictions": [older]} for items in lists]
    found = documents_in([Records("train", tasks)], "entities")
    assert [entities(document) for document in found] == [ENTITIES[1:], ENTITIES[:1], [], []]
    assert [document.complete for document in found] == [None, None, UNLABELLED, None]
    assert "2 cases: an annotation is left out" in caplog.text and "record 3" in caplog.text


def test_label_studio_s_json_min():
    rows = [flat(ner=[MILL["value"]]), flat(ner=[MILLER["value"]]), flat(8), flat(9, annotation_id=None)]
    *found, unopened = documents_in([Records("train", rows)], "entities")
    assert unopened.complete == UNLABELLED
    assert [(item.id, entities(item), item.relations) for item in found] == [("7", ENTITIES[1:], None), ("8", [], None)]


def test_dygie_s_events_and_clusters():
    record = {**LAYOUTS["DyGIE"], "events": [[], [[[4, "Own"], [2, 3, "Owner"]]]], "clusters": [[[2, 3], [5, 6]]]}
    document = as_document(record, "input")
    assert relations(document) == [OWNS, ("owns", "Owner", "The miller")]
    assert [span.text for span in document.clusters[0]] == ["The miller", "the mill"]


def test_numbered_tags_take_their_names_from_the_dataset(tmp_path):
    datasets, row = extra("datasets"), {"tokens": WORDS, "ner_tags": [1, 2, 0, 3, 4, 0]}
    names = datasets.ClassLabel(names=["O", "B-PER", "I-PER", "B-FAC", "I-FAC"])
    dataset = datasets.Dataset.from_list([row]).cast_column("ner_tags", datasets.Sequence(names))
    dataset.to_parquet(tmp_path / "a.parquet")
    for source in (*as_names(dataset, "train"), tmp_path / "a.parquet"):
        assert entities(read(source)[0]) == ENTITIES
    with pytest.raises(InputError, match="nothing says which tags those are"):
        read(Records("train", [row]))
    assert as_document(row, "input").text == TEXT


def test_docbin(tmp_path):
    spacy, path = extra("spacy"), tmp_path / "a.spacy"
    marked, unmarked = (spacy.tokens.Doc(spacy.vocab.Vocab(), [*WORDS, "\r\n"]) for _ in range(2))
    marked.ents = [marked.char_span(0, 10, "PER"), marked.char_span(16, 24, "FAC")]
    marked.spans["sc"] = [marked.char_span(20, 24, "HEAD"), marked.ents[0]]
    marked.user_data["._.", "rel", None, None] = {(0, 3): {"owns": 1.0, "sells": 0.0}}
    spacy.tokens.DocBin(docs=[marked, unmarked], store_user_data=True).to_disk(path)
    one, other = read(path)
    assert (one.text, entities(one), relations(one)) == (marked.text, [*ENTITIES, ("mill", "HEAD")], [OWNS])
    assert [one.text[start:end] for start, end in one.words] == WORDS and other.entities is None
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="cut short"):
        read(path)


@pytest.mark.parametrize(
    "record",
    [
        {"token": WORDS, "h": {"pos": [0, 2]}, "t": {"pos": [3, 5]}, "relation": "owns"},
        {"text": TEXT, "h": {"pos": [0, 10]}, "t": {"pos": [16, 24]}, "relation": "owns"},
        {"owns": [{"tokens": WORDS, "h": ["the miller", "Q1", [[0, 1]]], "t": ["the mill", "Q2", [[3, 4], [5]]]}]},
        {"tokens": WORDS, "head": {"indices": [[0, 1]]}, "tail": {"indices": [[3, 4]]}, "relation": "owns"},
    ],
)
def test_opennre_and_fewrel_are_single_pairs(tmp_path, record):
    path = saved(tmp_path / "a.txt", json.dumps(record))
    (pair,) = read_relations(path, needs_labels=True)
    assert (pair.text, *((end.start, end.end) for end in pair.entities), label_of(pair)) == (
        TEXT,
        (0, 10),
        (16, 24),
        "owns",
    )
    assert not holds_documents([path])


def test_a_faulty_pair_is_named_by_its_own_field():
    with pytest.raises(InputError, match=r"'t' is .*no span of its 6 words"):
        list(read_relations(Records("train", [{"token": WORDS, "h": {"pos": [0, 2]}, "t": {"pos": [3, 7]}}]), True))


def test_questions_come_from_label_studio_and_from_our_records():
    asked = {"text": TEXT, "question": "What?"}
    records = [
        task(MILL, **asked),
        flat(question="What?", answer=[MILL["value"]]),
        {"text": TEXT, "answers": [{"question": "What?", "start": 16, "end": 24}]},
        task(**asked),
        {"data": asked},
    ]
    questions = list(read_questions(Records("train", records)))
    assert {(question.text, question.passage) for question in questions} == {("What?", TEXT)}
    assert [question.answers for question in questions] == [("the mill",)] * 3 + [(), None]
    assert [mark.start for question in questions for mark in question.marks] == [16] * 3


@pytest.mark.parametrize(
    "records, column, labels",
    [
        ([task(choice("a")), task(), task(choice("b"), body=TEXT)], "label", {"0": "a", "2": "b"}),
        ([task(choice("a"), choice("b", "c", name="mood"))], "mood", {"0": ("b", "c")}),
        ([flat(topic={"choices": ["a", "b"]}), flat(topic="a")], "topic", {"0": ("a", "b"), "1": ("a",)}),
        ([{"data": TEXT, "label": ["a"]}, {"text": TEXT, "labels": []}], "label", {"0": ("a",), "1": ()}),
    ],
)
def test_classification_reads_exports(records, column, labels):
    source = Records("train", records)
    found = read_labelled(source, Columns(("text",), column), TableConfig())
    assert {example.id: example.label for example in found} == labels
    assert [example.texts for example in read_texts(source, Columns(("text",)), TableConfig())] == [(TEXT,)] * len(
        records
    )


@pytest.mark.parametrize("mention", [lambda start, end: [start, end], lambda start, end: {"start": start, "end": end}])
def test_coreference_reads_mentions_by_their_characters(caplog, mention):
    clusters = [[mention(0, 9), mention(24, 27)], [mention(14, 21), mention(36, 38)]]
    record = {"text": "The baker lit the oven. She watched it glow.", "clusters": clusters}
    (document,) = read_annotated([Records("train", [record])])
    assert word_clusters(document.clusters) == [[(0, 1), (6, 6)], [(3, 4), (8, 8)]] and "is widened" in caplog.text

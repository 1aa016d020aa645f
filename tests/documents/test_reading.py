"""Plain text, our own records, brat and columns of tags."""

import gzip
import json
import os
import random
from pathlib import Path

import pytest

from spanbert_fast.documents.document import Document, Entity, MarkedAnswer, Relation, Span
from spanbert_fast.formats.folders import files_in
from spanbert_fast.formats.reading import as_document, documents_in, holds_documents, read_documents
from spanbert_fast.formats.registry import DOCUMENT_INPUTS
from spanbert_fast.io.errors import InputError
from spanbert_fast.io.sources import Records
from tests.support.needs import real_data, unavailable

TEXT = "The miller owns the mill.\nShe built it."
MILLER, MILL = {"start": 0, "end": 10, "label": "PER"}, {"start": 16, "end": 24, "label": "FAC"}
PAIR = {"text": TEXT, "subject": [0, 10], "object": [16, 24], "relation": "owns"}


def saved(path, text):
    path.write_bytes(text.encode())
    return path


def read(source, is_labelled=True):
    return list(read_documents(source, is_labelled=is_labelled))


def entities(document):
    assert all(document.text[entity.start : entity.end] == entity.text for entity in document.entities)
    return [(entity.text, entity.label) for entity in document.entities]


def relations(document):
    texts = [entity.text for entity in document.entities]
    return [(texts[relation.subject], relation.label, texts[relation.object]) for relation in document.relations]


@pytest.mark.parametrize(
    "text", ["a\r\nb\rc\n", "x" * 9999 + "\r\ny", "", "I agree", "Plan B", "I came\nI saw\nI left", "E-mail sent"]
)
def test_a_text_file_is_one_document_exactly(tmp_path, text):
    path = saved(tmp_path / "a.txt", text)
    assert read(path, is_labelled=False) == [Document(id=str(path), text=text)]


@pytest.mark.parametrize("content", [json.dumps({"text": "the mill"}), "the O\nmill B-FAC\n\nit O", "the mill"])
def test_a_pipe_is_read_once(content):
    reading, writing = os.pipe()
    os.write(writing, content.encode())
    os.close(writing)
    pipe = Path(f"/dev/fd/{reading}")
    assert not holds_documents([pipe])
    assert read(pipe, is_labelled=False)[0].text == "the mill"
    os.close(reading)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_what_is_written_is_read_back(tmp_path, line_end):
    document = Document(
        id="a",
        text=TEXT,
        entities=[Entity(0, 10, "The miller", "PER", 0.5), Entity(16, 24, "the mill", "FAC")],
        relations=[Relation(0, 1, "owns", 0.25)],
        clusters=[[Span(0, 10, "The miller"), Span(26, 29, "She")]],
        answers=[MarkedAnswer("Who?", 26, 29, "She"), MarkedAnswer("When?", None, None, "")],
        labels=["trade"],
    )
    documents = [document, Document(id="b", text="")] * 30
    path = saved(tmp_path / "a.jsonl", line_end.join(json.dumps(item.to_dict()) for item in documents))
    assert read(path) == documents


def test_entities_are_trimmed_and_sorted_and_their_relations_follow():
    marks = [{**MILL, "start": 15}, {"start": 0, "end": 3, "label": "DET"}, MILLER, MILL]
    links = [{"subject": 2, "object": other, "label": "owns"} for other in (0, 3)]
    document = as_document({"text": TEXT, "entities": marks, "relations": links}, "input")
    assert entities(document) == [("The miller", "PER"), ("The", "DET"), ("the mill", "FAC")]
    assert document.relations == [Relation(0, 2, "owns")]


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"entities": [{**MILL, "text": "mill"}]}, "has the text 'mill', but the characters 16 to 24 are 'the mill'"),
        ({"entities": [{**MILL, "end": 99}]}, "16 to 99, but the text has 39"),
        ({"entities": [{**MILL, "end": "x"}]}, "its end is 'x'"),
        ({"entities": [{"start": 0, "end": 3}]}, "label of the entity 'The' is missing"),
        ({"entities": ["mill"]}, "'entities' has 'mill'"),
        ({"entities": [MILL], "relations": [{"subject": 0, "object": 1, "label": "r"}]}, "is 1, which names none"),
        ({"text": None}, "its text is missing"),
    ],
)
def test_a_faulty_record_is_named(fields, cause):
    with pytest.raises(InputError, match=f"train: record 2: .*{cause}"):
        read(Records("train", [{"text": "a"}, {"text": TEXT, **fields}]))


def test_labels_of_another_layout_do_not_stop_prediction(caplog):
    assert as_document({"text": "a", "entities": {"hashtags": ["a"]}}, "input") == Document(text="a")
    assert "only a record's text is read" in caplog.text


def test_training_needs_its_part_and_counts_faults_over_all_files(tmp_path, caplog):
    for name in "ab":
        saved(tmp_path / f"{name}.jsonl", '{"text": "a"}\n' + json.dumps({"text": TEXT, "entities": [MILL]}))
    assert [item.id for item in documents_in([tmp_path], "entities")] == [f"{tmp_path}/{n}.jsonl:2" for n in "ab"]
    assert len(caplog.messages) == 1 and caplog.messages[0].startswith("2 cases: a document is left out")
    with pytest.raises(InputError, match="no document has any relations"):
        documents_in([tmp_path], "relations")


def test_documents_are_told_from_single_pairs(tmp_path):
    marked = {"text": TEXT, "entities": [MILL]}
    assert holds_documents([Records("train", [marked])])
    assert not holds_documents([Records("train", [{**PAIR, "entities": []}])])
    assert not holds_documents([saved(tmp_path / "a.txt", '1\t"<e1>a</e1> <e2>b</e2>"\nOther')])
    once = iter([marked])
    assert not holds_documents([Records("train", once)]) and next(once) == marked
    saved(tmp_path / "a.ann", "")
    assert holds_documents([tmp_path])


ANN = """T1\tPER 0 10\tThe miller
T2\tFAC 16 24\tthe mill
T3\tBuild 30 35\tbuilt
T4\tPER 26 29\tShe
T5\tFAC 36 38\tit
T6\tFAC 0 3;20 24\tThe mill
R1\tabout Arg1:E1 Arg2:T2\t
E1\tBuild:T3 Agent:T4 Theme:T5 Theme2:T2
R2\towns Arg1:T1 Arg2:T6
*\tsame T1 T4
A1\tNegated E1
a stray line
"""


@pytest.mark.parametrize("start, line_end", [("", "\n"), ("\ufeff", "\r\n")])
def test_brat(tmp_path, caplog, start, line_end):
    text = saved(tmp_path / "a.txt", start + TEXT.replace("\n", line_end))
    saved(tmp_path / "a.ann", start + ANN.replace("\n", line_end))
    saved(tmp_path / "annotation.conf", "[entities]")
    (document,) = documents_in([tmp_path, text], "relations")
    assert (document.id, document.text) == (str(text), TEXT.replace("\n", line_end))
    assert [text for text, _ in entities(document)] == ["The miller", "the mill", "She", "built", "it"]
    assert relations(document) == [
        ("built", "about", "the mill"),
        ("The miller", "same", "She"),
        ("She", "same", "The miller"),
        ("built", "Agent", "She"),
        ("built", "Theme", "it"),
        ("built", "Theme", "the mill"),
    ]
    for problem in ("discontinuous", "a relation is left out", "an attribute", "'a stray line'", "a.ann: line 12"):
        assert problem in caplog.text
    assert "Passed over" not in caplog.text
    assert files_in([tmp_path], DOCUMENT_INPUTS) == [text] and read(text, is_labelled=False)[0].entities is None


@pytest.mark.parametrize(
    "line, found, problem",
    [
        ("X 20 25;26 29\tmill. She", ["mill.\nShe"], ""),
        ("X 27 30\tShe", ["She"], "counted"),
        ("X 33 38\tbuilt", ["built"], "is moved"),
        ("X 0 5\tbuilt", [], "is left out"),
    ],
)
def test_brat_s_offsets_are_checked_against_its_quotes(tmp_path, caplog, line, found, problem):
    saved(tmp_path / "a.txt", TEXT)
    (document,) = read(saved(tmp_path / "a.ann", f"T1\t{line}"))
    assert [text for text, _ in entities(document)] == found
    assert problem in caplog.text if problem else not caplog.text


def test_brat_needs_its_text(tmp_path):
    with pytest.raises(InputError, match=r"a\.txt, is not beside it"):
        read(saved(tmp_path / "a.ann", ANN))


@pytest.mark.parametrize(
    "content",
    [
        "New\tB-LOC\nYork\tI-LOC\nor\tO\nRome\tB-LOC\n\t\n#\tO\n",
        "New NNP B-NP I-LOC\r\nYork NNP I-NP I-LOC\r\nor CC O O\r\nRome NNP B-NP I-LOC\r\n\r\n# # O O",
        "# id 1\n1 New B-LOC\n2 York E-LOC\n3 or O\n4 Rome S-LOC\n\n\n1 # O\n",
        "B-LOC\tNew\rL-LOC\tYork\rO\tor\rU-LOC\tRome\r\rO\t#",
        '"New"\t"B-LOC"\n"York"\t"I-LOC"\n"or"\t"O"\n"Rome"\t"B-LOC"\n\n"#"\t"O"',
        "-DOCSTART- -X- O\nNew -X- _ B-LOC\nYork -X- _ I-LOC\nor -X- _ O\nRome -X- _ B-LOC\n\n# -X- _ O\n",
    ],
)
def test_columns_of_any_scheme(tmp_path, content):
    path = tmp_path / "a.txt.gz"
    path.write_bytes(gzip.compress(content.encode()))
    one, other = read(path, is_labelled=False)
    assert (one.text, other.text, other.id) == ("New York or Rome", "#", f"{path}:2")
    assert entities(one) == [("New York", "LOC"), ("Rome", "LOC")]


def test_columns_make_documents_of_sentences(tmp_path):
    content = "-DOCSTART- O\n\n去 O\n北 LOC\n京 LOC\n\nin O\nMay O\n\n-DOCSTART- O\n\nno O"
    one, other = read(saved(tmp_path / "a.conll", content))
    assert (one.text, other.text, entities(one)) == ("去北京\nin May", "no", [("北京", "LOC")])
    assert (one.words, one.sentences) == ([(0, 1), (1, 2), (2, 3), (4, 6), (7, 10)], [(0, 3), (4, 10)])


@pytest.mark.parametrize("line, cause", [("mill", "has not the 2 columns"), ("mill\t0", "'0' is no tag")])
def test_a_faulty_line_of_columns_is_named(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"line 10: .*{cause}"):
        read(saved(tmp_path / "a.conll", "the\tO\nold\tO\nmill\tB-FAC\n" * 3 + line))


def test_tags_are_read_as_seqeval_reads_them():
    try:
        from seqeval.metrics.sequence_labeling import get_entities
    except ImportError:
        unavailable("needs seqeval")
    draw, names = random.Random(0), ["O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in ("A", "B-C"))]
    for _ in range(300):
        tags = draw.choices(names, k=8)
        document = as_document({"tokens": list("abcdefgh"), "ner_tags": tags}, "input")
        assert [(item.label, item.start // 2, item.end // 2) for item in document.entities] == get_entities(tags)


@pytest.mark.parametrize(
    "path, documents, spans",
    [
        ("wnut17/emerging.dev.conll", 1009, 836),
        ("crossner/music/train.txt", 100, 648),
        ("wlp/dev", 123, 12_294 - 31),  # Less the discontinuous ones.
    ],
)
def test_real_sets_have_their_published_counts(path, documents, spans):
    found = documents_in([real_data(f"entities/{path}")], "entities")
    assert (len(found), sum(len(entities(document)) for document in found)) == (documents, spans)


def test_brat_s_numbered_role_is_folded_though_its_event_lacks_the_first(tmp_path):
    (tmp_path / "a.txt").write_text("a b c")
    events = "E1\tX:T1 Theme:T2 Arg1:T3\nE2\tX:T2 Theme2:T3 Arg2:T1\n"
    (tmp_path / "a.ann").write_text(f"T1\tX 0 1\ta\nT2\tX 2 3\tb\nT3\tX 4 5\tc\n{events}")
    (document,) = documents_in([tmp_path], "relations")
    assert [relation.label for relation in document.relations] == ["Theme", "Arg1", "Theme", "Arg2"]


def test_offsets_beside_both_a_text_and_its_words():
    def read(start, end, key="type"):
        record = {"text": "It owns Acme now.", "tokens": ["It", "owns", "Acme", "now", "."]}
        source = Records("rows", [record | {"entities": [{"start": start, "end": end, key: "X"}]}])
        return [(document.text, document.entities[0].text) for document in documents_in([source], "entities")]

    assert read(2, 3) == read(8, 12) == read(8, 12, "label") == [("It owns Acme now.", "Acme")]
    with pytest.raises(InputError, match="may count the characters"):
        read(0, 2)


def test_bare_types_in_a_file_that_is_named_as_columns(tmp_path):
    (tmp_path / "a.conll").write_text("Acme ORG\nMills ORG\nin O\nRome LOC\n")
    assert entities(documents_in([tmp_path], "entities")[0]) == [("Acme Mills", "ORG"), ("Rome", "LOC")]

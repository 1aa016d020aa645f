"""CoNLL-U, brackets with attributes, and the rows of fastcoref. Udapi is the reader of CorefUD's own scorer."""

import json
import re
from dataclasses import replace

import pytest
import udapi

from spanbert_fast import CoreferenceResolver, Document, InputError
from spanbert_fast.documents.splitting import split_text
from spanbert_fast.documents.words import mentions_in, word_clusters
from spanbert_fast.formats.coreference import PlainText
from spanbert_fast.tasks.coref.writing import as_text
from tests.coref.test_data import ONTOGUM, as_sets, read, read_all
from tests.support.needs import real_data
from tests.support.tasks import MODELS

ROWS = """# newdoc id = molino
# global.Entity = eid-etype-head-other
# sent_id = 1
# speaker = A
# text = La dueña del molino vino
1 La el DET _ _ 2 det _ Entity=(e1-person-2-infstat:new
2 dueña dueña NOUN _ _ 6 nsubj _ _
3-4 del _ _ _ _ _ _ _ _
3 de de ADP _ _ 5 case _ _
4 el el DET _ _ 5 det _ Entity=(e2-place-2
5 molino molino NOUN _ _ 2 nmod _ Bridge=e1<e2|Entity=e2)e1)
6 vino venir VERB _ _ 0 root _ _

# sent_id = 2
# speaker = B
# text = Lo abrió ella, sola
0.1 _ _ PRON _ _ _ _ 2:nsubj Entity=(e1-person-1)
1 Lo él PRON _ _ 2 obj _ Entity=(e2-place-1)
2 abrió abrir VERB _ _ 0 root _ _
3 ella él PRON _ _ 2 nsubj _ Entity=(e1[1/2]-person-1)|SpaceAfter=No
4 , , PUNCT _ _ 5 punct _ _
5 sola solo ADJ _ _ 3 amod _ Entity=(e1[2/2]-person-1)

"""
CONLLU = re.sub(r"(?m)^\d.*", lambda line: line[0].replace(" ", "\t"), ROWS)
CLUSTERS = [[(0, 4)], [(3, 4), (6, 6)]]


def with_clusters(document, clusters):
    return replace(document, clusters=mentions_in(document, clusters))


def by_udapi(path):
    """The clusters of the file's mentions that are whole and have words."""
    document = udapi.Document(str(path))
    numbers = {id(node): number for number, node in enumerate(document.nodes)}
    clusters = [
        sorted((positions[0], positions[-1]) for own in entity.mentions if "," not in own.span
               if (positions := [numbers[id(word)] for word in own.words if id(word) in numbers]))
        for entity in document.coref_entities
    ]  # fmt: skip
    return sorted(filter(None, clusters))


@pytest.mark.parametrize("name", ["a.conllu", "a.conll", "stdin"])
@pytest.mark.parametrize("saved", [str, lambda s: "\ufeff" + s.replace("\n", "\r\n"), lambda s: f"\n{s.rstrip()}"])
def test_conllu_is_read_and_what_is_left_out_is_counted(tmp_path, caplog, name, saved):
    [document] = read(tmp_path, saved(CONLLU), name)
    assert (document.id, as_sets(document), document.speakers) == ("molino", CLUSTERS, ["A"] * 6 + ["B"] * 5)
    assert list(map(" ".join, document.sentence_words)) == ["La dueña de el molino vino", "Lo abrió ella , sola"]
    for kind in ("a zero mention", "a discontinuous mention", "a bridging link"):
        assert f"1 case: {kind}" in caplog.text


def test_documents_of_older_gum_whose_ids_come_second(tmp_path):
    older = re.sub(r"\((e\d\S*?)-(person|place)", r"(\2-\1", CONLLU).replace("eid-etype", "entity-GRP")
    second = older.replace("# newdoc id = molino", "# newdoc").replace("# global", "# no")
    documents = read(tmp_path, older + second, "a.conllu")
    assert [(own.id, as_sets(own)) for own in documents] == [("molino", CLUSTERS), ("a-2", CLUSTERS)]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("e2)e1)", "e2)", r"line 6: the bracket \(e1 is never closed"),
        ("e2)e1)", "e2)e1)e7)", r"line 11: e7\) closes no"),
        ("e2)e1)", "e2", "line 11: its Entity is 'e2'"),
        ("Bridge=e1<e2", "ClusterId=c1|MentionSpan=5", "line 11: it has ClusterId, as CorefUD had before 1.0"),
        ("vino\tvenir", "vino venir", "line 12: this is not a word's line"),
    ],
)
def test_faults_are_given_their_place(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, CONLLU.replace(old, new), "a.conllu")


def test_the_scorer_s_samples_are_read_as_udapi_reads_them():
    files = sorted(real_data("entities/exports/corefud").glob("*.conllu"))
    assert len(files) == 4 and [as_sets(read_all([file])[0]) for file in files] == list(map(by_udapi, files))


def test_written_conllu_keeps_the_input_s_trees_and_udapi_reads_it(tmp_path):
    [given] = read(tmp_path, CONLLU, "a.conllu")
    plain = with_clusters(split_text("Her\tmill turns. It's old.", "a b", "en"), [[(0, 0)], [(0, 1), (4, 4)]])
    written = "".join(as_text(iter([given, plain]), "conllu", False))
    again = read(tmp_path, written, "out.conllu")
    assert [(own.id, own.word_texts, as_sets(own)) for own in again] == [
        (o.id, o.word_texts, as_sets(o)) for o in (given, plain)
    ]
    assert by_udapi(tmp_path / "out.conllu") == [*CLUSTERS, [(11, 11)], [(11, 12), (15, 15)]]
    heads = {own.head.form for own in udapi.Document(str(tmp_path / "out.conllu")).coref_mentions}
    assert heads >= {"dueña", "molino"} and "# text = It's old.\n" in written and "SpaceAfter=No\n4\t," in written
    assert [line.split("\t")[:9] for line in written.splitlines()[:23]] == [
        line.split("\t")[:9] for line in CONLLU.splitlines()
    ]


def test_predictions_in_conllu_score_as_in_json(run, tmp_path):
    (tmp_path / "gold").mkdir()
    (tmp_path / "gold/a.conllu").write_text(CONLLU)
    scores = []
    for out in ("a.conllu", "a.jsonl"):
        assert run("predict", "coref", "--model", MODELS["coref"], "--input", "gold", "--out", out)[0] == 0
        scores.append(json.loads(run("score", "coref", "--gold", "gold", "--pred", out)[1]))
    assert scores[0] == scores[1]
    assert json.loads(run("score", "coref", "--gold", "a.jsonl", "--pred", "a.conllu")[1])["mention_f1"] == 100


@pytest.mark.parametrize(
    "opening, closing", [("place-{}", "place-{}"), ("{}-place-new-2", "{}"), ("FAC:{}", "{}"), ("e{}", "e{}")]
)
def test_brackets_may_carry_a_type(tmp_path, opening, closing):
    typed = re.sub(r"\((\d)", lambda own: "(" + opening.format(own[1]), ONTOGUM).replace(
        "\t7)", f"\t{closing})".format(7)
    )
    assert word_clusters(read(tmp_path, typed)[0].clusters) == [[(0, 0)], [(0, 1), (3, 3)]]


def test_one_number_with_two_types_is_pointed_out(tmp_path, caplog):
    read(tmp_path, ONTOGUM.replace("(3)", "(person-3)").replace("(7)", "(place-3)"))
    assert "1 case: one number has two types" in caplog.text


def test_the_rows_of_fastcoref_and_of_extract_mean_the_same(tmp_path):
    text, words = "The miller ran. She won.", ["The", "miller", "ran", ".", "She", "won", "."]
    rows = [
        {"text": text, "clusters": [[[0, 10], [16, 19]]]},
        {"text": text, "clusters": [[{"start": 0, "end": 10, "text": "The miller"}, {"start": 16, "end": 19}]]},
        {"tokens": words, "clusters": [[[0, 1], [4, 4]]], "speakers": ["-"] * 7},
        {"text": text, "tokens": words, "clusters": [[[0, 1], [4, 4]]]},
    ]
    content = "\n".join(map(json.dumps, rows))
    assert [(own.sentence_words, word_clusters(own.clusters)) for own in read(tmp_path, content, "a.jsonl")] == [
        ([words[:4], words[4:]], [[(0, 1), (4, 4)]])
    ] * 4
    assert [own.word_texts for own in read(tmp_path, content, "a.jsonl", plain=PlainText("utf-8", "en"))] == [words] * 4


def test_with_no_header_a_bracket_may_begin_with_a_type(tmp_path):
    tags = ["(person-1", "person-1)", "(person-2)", "(person-1-Ann", "1)", "(e7-person-1)"]
    rows = "".join(f"{at}\tw\t_\t_\t_\t_\t0\t_\t_\tEntity={tag}\n" for at, tag in enumerate(tags, start=1))
    assert word_clusters(read(tmp_path, rows, "a.conllu")[0].clusters) == [[(0, 1), (3, 4)], [(2, 2)], [(5, 5)]]


def test_a_head_s_place_counts_empty_nodes_and_old_marks_are_not_written(tmp_path):
    rows = [(1, "The", 3), (2, "old", 3), (2.1, "_", "_"), (3, "man", 4), (4, "ran", 0)]
    given = "".join(f"{at}\t{word}\t_\t_\t_\t_\t{head}\t_\t_\tClusterId=c1\n" for at, word, head in rows)
    [document] = read(tmp_path, given, "a.conllu", plain=PlainText("utf-8", "en"))
    (tmp_path / "out.conllu").write_text(
        written := "".join(as_text(iter([with_clusters(document, [[(0, 2)]])]), "conllu", False))
    )
    assert "(e1--4" in written and "ClusterId" not in written
    assert [own.head.form for own in udapi.Document(str(tmp_path / "out.conllu")).coref_mentions] == ["man"]


def test_an_empty_document_is_left_out_of_conllu_with_a_warning(caplog):
    assert not "".join(as_text(iter([replace(split_text(" ", "a", "en"), clusters=[])]), "conllu", False))
    assert "1 document: it has no words" in caplog.text


@pytest.mark.parametrize(
    "tokens, clusters, count",
    [
        (["Mr.", "Gray", "ran."], [], 5),
        ([{"text": "Mr."}], [], 5),
        ([{"text": "Mr."}], [[[0, 3]]], 5),
        (["Mr.", " ", "Gray", "ran."], [[[0, 2]]], 4),
    ],
)
def test_a_text_beside_tokens_is_kept_in_prediction(tmp_path, tokens, clusters, count):
    row = {"text": "Mr.  Gray ran.", "tokens": tokens, "clusters": clusters}
    [document] = read(tmp_path, json.dumps(row), "a.jsonl", plain=PlainText("utf-8", "en"))
    assert (document.text, len(document.word_texts)) == (row["text"], count)
    assert [row["text"][start:end] for start, end in document.words] == document.word_texts


def test_labelled_tokens_that_are_not_the_text_s_are_predicted_on_alone(tmp_path):
    row = {"text": "Gray ran off.", "tokens": ["Gray", "off", "."], "clusters": [[[0, 0]]]}
    [document] = read(tmp_path, json.dumps(row), "a.jsonl", plain=PlainText("utf-8", "en"))
    assert (document.origin.is_joined, document.word_texts) == (True, row["tokens"])


def test_mentions_in_characters_are_widened_without_repeats_and_a_null_one_is_refused(tmp_path):
    row = json.dumps({"text": "Anglo-Saxon king", "clusters": [[[0, 5], [6, 11]]]})
    assert word_clusters(read(tmp_path, row, "a.jsonl")[0].clusters) == [[(0, 0)]]
    with pytest.raises(InputError, match=r"has None.*its end in characters"):
        read(tmp_path, row.replace("[0, 5]", "null"), "a.jsonl")


def test_the_predictor_takes_a_document():
    resolver, text = CoreferenceResolver.from_pretrained(MODELS["coref"]), "The miller  ran. She won."
    [clusters] = resolver.predict([Document(id="a", text=text)])
    assert clusters == resolver(text) and clusters.resolved().startswith("The miller  ran.")


def test_resolved_text_keeps_its_last_blank_lines(run, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"Gray ran.\r\n\r\n\r\n")
    out = run("predict", "coref", "--model", MODELS["coref"], "--input", "a.txt", "--format", "resolved")[1]
    assert out == "Gray ran.\r\n\r\n\r\n"


def test_real_rows_of_fastcoref():
    for name in ("coref_text_char_clusters.jsonl", "coref_tokens.jsonl"):
        [document] = read_all([real_data("faults") / name])
        assert [own.text for own in document.clusters[0]] == ["The baker", "She"]

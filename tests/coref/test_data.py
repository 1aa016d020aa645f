"""Reading, writing, cutting and scoring documents."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from spanbert_fast import InputError
from spanbert_fast.data.segments import Segmenter
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.documents.splitting import split_text
from spanbert_fast.documents.words import from_words, mentions_in, word_clusters
from spanbert_fast.formats.coreference import PlainText, names_of, read_annotated, read_split_documents
from spanbert_fast.formats.folders import files_in
from spanbert_fast.formats.registry import COREF_INPUTS
from spanbert_fast.tasks.coref.decoding import Clusters
from spanbert_fast.tasks.coref.encoding import EncodedDocument
from spanbert_fast.tasks.coref.scoring import score
from spanbert_fast.tasks.coref.task import CorefFiles
from spanbert_fast.tasks.coref.writing import as_text
from tests.support.needs import from_hub, real_data
from tests.support.text import CLS, SEP, UNK

ONTONOTES = """#begin document (tc/ch/00/ch_0001); part 002
tc/ch/00/ch_0001   2    0      Her   PRP$   (TOP(S(NP*    -    -   -   Speaker#1   *   (ARG0*   (7|(3)
tc/ch/00/ch_0001   2    1     mill     NN           *)    -    -   -   Speaker#1   *       *)       7)
tc/ch/00/ch_0001   2    2       /.      .          *))    -    -   -   Speaker#1   *        *        -

tc/ch/00/ch_0001   2    0       It    PRP   (TOP(NP*))    -    -   -   Speaker#2   *    (7)

#end document
"""
LITBANK = "#begin document (mill); part 0\n" + "".join(
    "mill\t0\t0\t" + word + "\t_" * 8 + f"\t{tag}\n" if word else "\n"
    for word, tag in [("Her", "(7|(3)"), ("mill", "7)"), ("/.", ""), ("", ""), ("It", "(7)")]
) + "#end document"  # fmt: skip
ONTOGUM = "# begin document \n0\tHer\t(7(3)\n1\tmill\t7)\n2\t/.\t_\n3\tIt\t(7)\n# end document\n"
RECORD = {"doc_key": "mill", "sentences": [["Her", "mill", "/."], ["It"]], "clusters": [[[0, 0]], [[0, 1], [3, 3]]]}


def read_all(paths, plain=None):
    if not plain:
        return read_annotated(paths)
    names = names_of(files_in(paths, COREF_INPUTS))
    return [document for file, name in names.items() for document in read_split_documents(file, name, plain)]


def read(tmp_path, content, name="mill.conll", **options):
    (tmp_path / name).write_bytes(content.encode())
    return read_all([tmp_path / name], **options)


def conll_text(documents):
    return "".join(as_text(iter(documents), "conll", False))


def as_sets(document):
    return sorted(map(sorted, word_clusters(document.clusters)))


@pytest.mark.parametrize(
    "saved",
    [str, lambda s: "\ufeff" + s.replace("\n", "\r\n"), lambda s: re.sub("\t\n", "\n", s), lambda s: f"\n{s}\n\n"],
)
@pytest.mark.parametrize(
    "content, name, key, sentences",
    [(ONTONOTES, "a.v4_gold_conll", "tc/ch/00/ch_0001_2", 2), (LITBANK, "a.conll", "mill_0", 2),
     (ONTOGUM, "mill.conll", "mill", 1), (json.dumps(RECORD), "a.jsonlines", "mill", 2)],
    ids=["OntoNotes", "LitBank", "OntoGUM", "JSON"],
)  # fmt: skip
def test_each_corpus_s_way_of_writing(tmp_path, saved, content, name, key, sentences):
    [document] = read(tmp_path, saved(content), name)
    assert (document.id, len(document.sentence_words), document.word_texts) == (
        key,
        sentences,
        ["Her", "mill", "/.", "It"],
    )
    assert word_clusters(document.clusters) == [[(0, 0)], [(0, 1), (3, 3)]]
    traits = (["Speaker#1"] * 3 + ["Speaker#2"], "tc") if content is ONTONOTES else (None, None)
    assert (document.speakers, document.genre) == traits


@pytest.mark.parametrize(
    "content, name, message",
    [
        (ONTOGUM.replace("7)\n2", "_\n2"), "a.conll", r"a.conll: line 2: the bracket \(7 is never closed"),
        (ONTOGUM.replace("(7(3)", "(3)"), "a.conll", r"a.conll: line 3: 7\) closes no \(7"),
        (ONTOGUM.replace("\t_", "\t(x)"), "a.conll", r"line 4: its last column is '\(x\)'"),
        (ONTOGUM.replace("# end document", ""), "a.conll", "line 1: .* no `#end document`"),
        (ONTOGUM.replace("# end document", ONTOGUM), "a.conll", "line 1: .* no `#end document`"),
        (ONTONOTES * 2, "a.conll", "line 9: the name .* is also that of .*line 1"),
        ("Her mill.", "a.txt", "line 1: this is outside any document"),
        ("", "a.conll", "holds no document"),
        (json.dumps(RECORD | {"clusters": [[[3, 4]]]}), "a.jsonl", r"line 1: .* mention \[3, 4\], in a document of 4"),
        (json.dumps(RECORD | {"sentences": ["Her mill"]}), "a.jsonl", "line 1: the field 'sentences'"),
        (json.dumps(RECORD | {"clusters": None}), "a.jsonl", "line 1: the field 'clusters' is missing"),
        (json.dumps(RECORD | {"speakers": [["a"]]}), "a.jsonl", "line 1: the field 'speakers'"),
        (json.dumps(RECORD | {"subtoken_map": [0]}), "a.jsonl", "in word pieces"),
    ],
)
def test_faults_are_given_their_place(tmp_path, content, name, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, name)


def test_a_folder_gives_its_annotated_files_or_else_its_texts(tmp_path):
    (tmp_path / "LICENSE.txt").write_text("Free. Take it.")
    plain = PlainText("utf-8", "en")
    assert read_all([tmp_path], plain)[0].sentence_words == [["Free", "."], ["Take", "it", "."]]
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mill.conll").write_text(ONTOGUM)
    assert [len(document.word_texts) for document in read_all([tmp_path], plain)] == [4, 4]


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder, documents, words, mentions", [("litbank", 100, 210_532, 29_103), ("ontogum", 30, 27_802, 3_451)]
)
def test_real_corpora_are_read_whole_and_written_back(tmp_path, folder, documents, words, mentions):
    found = read_all([real_data(f"coref/{folder}")])
    assert (len(found), sum(len(own.word_texts) for own in found)) == (documents, words)
    assert sum(len(cluster) for own in found for cluster in own.clusters) == mentions
    again = read(tmp_path, conll_text(found))
    for ours, original in zip(again, found, strict=True):  # One word of OntoGUM is only a space.
        assert (ours.id, ours.word_texts, as_sets(ours)) == (
            original.id,
            [word or "_" for word in original.word_texts],
            as_sets(original),
        )


def test_written_conll_has_the_input_s_header_and_keeps_its_columns_apart(tmp_path):
    assert conll_text(read(tmp_path, LITBANK)).splitlines()[:2] == [
        "#begin document (mill); part 0",
        "mill\t0\t0\tHer\t(1|(0)",
    ]
    assert conll_text(read(tmp_path, ONTOGUM)).startswith("#begin document \n")
    odd = from_words(id="#a b\nc_1", sentences=[["x\ty", "", "#end document"]], clusters=[[(0, 2), (0, 1), (1, 1)]])
    [again] = read(tmp_path, conll_text([odd]))
    assert (again.id, again.word_texts, as_sets(again)) == ("#a b c_1", ["x_y", "_", "#end_document"], as_sets(odd))


def test_all_of_the_reference_scorer_s_cases(run):
    folder = real_data("coref/scorer_cases")
    cases = json.loads((folder / "expected.json").read_text())["cases"]
    assert len(cases) == 36
    for case in cases:
        ours = json.loads(run("score", "coref", "--gold", folder / case["key"], "--pred", folder / case["response"])[1])
        names = {"muc": "muc", "b_cubed": "bcub", "ceaf_e": "ceafe"}
        for name, theirs in names.items():
            assert ours[name] == pytest.approx({key: 100 * case[theirs][key] for key in ours[name]}), case["id"]
        assert ours["conll_f1"] == pytest.approx(100 * np.mean([case[name]["f1"] for name in names.values()]))


def test_the_worked_example_of_pradhan_et_al_and_singletons():
    a, b, c, d, e, f, g, h, i = ((n, n) for n in range(9))
    figures = score([([[a, b, c], [d, e, f, g]], [[a, b], [c, d], [f, g, h, i]])])
    found = [figures[name][kind] for name in ("muc", "b_cubed", "ceaf_e") for kind in ("recall", "precision")]
    assert found == pytest.approx([40, 40, 100 * 35 / 84, 50, 65, 100 * 1.3 / 3])
    lonely = [([[a, b], [c]], [[a, b], [d]])]
    assert score(lonely)["ceaf_e"]["f1"] == 50 and score(lonely, singletons=False)["conll_f1"] == 100


def test_score_matches_documents_by_name_across_formats(run, tmp_path):
    (tmp_path / "gold.conll").write_text(ONTONOTES + LITBANK)

    def scored(**changes):
        (tmp_path / "pred.jsonl").write_text(json.dumps(RECORD | changes))
        return run("score", "coref", "--gold", "gold.conll", "--pred", "pred.jsonl")

    _, out, err = scored(doc_key="mill_0")
    assert json.loads(out)["muc"] == pytest.approx({"precision": 100, "recall": 50, "f1": 200 / 3})
    assert "no prediction for 1 gold document" in err
    assert json.loads(scored(doc_key="mill_0", predicted_clusters=[])[1])["conll_f1"] == 0
    assert "no document here has the name of a gold one" in scored()[2]
    assert "it has 5 words" in scored(doc_key="mill_0", sentences=[list("abcde")])[2]


def test_plain_text_is_cut_as_treebanks_cut_it():
    document = split_text("Mr. Gray didn’t see Zoë's\r\ndrawing-room--3.5 m wide. He left!\r\n\r\n他来了。", "", "en")
    assert document.sentence_words == [
        ["Mr", ".", "Gray", "did", "n’t", "see", "Zoë", "'s", "drawing-room", "--", "3.5", "m", "wide", "."],
        ["He", "left", "!"],
        ["他", "来", "了", "。"],
    ]


@given(st.text(st.sampled_from("aZ9 .?\"'\n\r-_é\u0301😀他\u200b\ud800\x1b")))
def test_no_visible_character_is_lost(text):
    document = split_text(text, "", "en")
    assert [text[start:end] for start, end in document.words] == document.word_texts
    assert re.findall("[aZ9.?\"'_é😀他-]", "".join(document.word_texts)) == re.findall("[aZ9.?\"'_é😀他-]", text)


def test_mentions_are_slices_and_are_shown_nested_and_harmless(monkeypatch):
    document = split_text("Her\n old [red]mill\x1b[2J. It", "", "en")
    document = replace(document, clusters=mentions_in(document, [[(0, 0)], [(0, 1), (9, 9)]]))
    assert [(own.text, own.start, own.end) for own in document.clusters[1]] == [("Her\n old", 0, 8), ("It", 24, 26)]
    [shown] = as_text(iter([document]), "text", False)
    assert shown == "[[Her]\n old]1 [red]mill [2J. [It]1\n"
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1;31mIt\x1b[0m" in "".join(as_text(iter([document]), "text", True))


def test_segments_end_at_sentences_or_else_words_and_drop_nothing(tokenizer):
    sentences = [["the", "millers"], ["a"] * 5, ["turning", "\u200b"] * 200, ["stone" + "s" * 40], ["old"]]
    document = from_words(id="", sentences=sentences, clusters=[[(1, 1), (408, 408)], [(1, 2)]])
    segments = Segmenter(TextEncoder(tokenizer), 10)(document)
    encoded = EncodedDocument(document, segments)
    window = encoded.window(range(len(segments)), 4)
    assert [len(row) - 2 for row in window.sequences[:3]] == [4, 5, 8] and window.sequences[2][3] == UNK
    assert all(row[0] == CLS and row[-1] == SEP and len(row) <= 10 for row in window.sequences)
    assert np.unique(window.words).tolist() == list(range(409))
    assert all(window.words[cut - 1] != window.words[cut] for cut in segments.cuts[1:-1])
    # Only whole words of one sentence are candidates, and so gold.
    assert np.argwhere(window.candidates[:4]).tolist() == [[0, 0], [0, 3], [1, 2]]
    assert np.argwhere(window.gold).tolist() == [[1, 2], [len(window.words) - 1, 0]]
    windows = list(encoded.windows(50, 4))
    assert np.array_equal(np.concatenate([own.words for own in windows]), window.words)
    assert max(len(own.words) for own in windows) <= 50


@pytest.mark.parametrize("content", [json.dumps(RECORD), "# Made in May.\n" + ONTOGUM])
def test_annotated_input_under_any_name_is_not_taken_for_prose(tmp_path, content):
    [document] = read(tmp_path, content, "stdin", plain=PlainText("utf-8", "en"))
    assert document.word_texts == ["Her", "mill", "/.", "It"]


@pytest.mark.parametrize(
    "content, name, language, message",
    [
        ("A\0n\0", "a.txt", "en", "NUL.*--encoding"),
        ("1\tAnn", "a.conllu", "en", "line 1: .* In CoNLL-U"),
        ("Ann", "a.txt", "german", "must be a code"),
    ],
)
def test_what_is_not_plain_text_is_refused(tmp_path, content, name, language, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, name, plain=PlainText("utf-8", language))


def test_nameless_documents_keep_their_names_however_their_folder_is_spelled(run, tmp_path):
    for name in ("a/x.v1.conll", "a/x.v2.conll", "b/x.v1.conll"):
        (tmp_path / "gold" / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "gold" / name).write_text(ONTOGUM)
    documents = read_all([tmp_path / "gold"])
    assert [own.id for own in documents] == ["a/x.v1", "a/x.v2", "b/x.v1"]
    for count, recall in [(3, 100), (1, 100 / 3)]:
        (tmp_path / "out.conll").write_text(conll_text(documents[:count]))
        assert json.loads(run("score", "coref", "--gold", "gold", "--pred", "out.conll")[1])["muc"][
            "recall"
        ] == pytest.approx(recall)


def test_a_speech_is_split_into_its_sentences():
    document = split_text("She rose. “I came early. Nobody was in. Why?” Then she left.", "", "EN")
    assert list(map(" ".join, document.sentence_words)) == [
        "She rose .",
        "“ I came early .",
        "Nobody was in .",
        "Why ? ”",
        "Then she left .",
    ]


def test_json_output_keeps_speakers_and_genre(tmp_path):
    [document] = read(tmp_path, ONTONOTES)
    [again] = read(tmp_path, json.dumps(CorefFiles(None).record(document, Clusters(document.clusters), {})), "a.jsonl")
    assert (again, again.speakers, again.genre) == (document, document.speakers, document.genre) and again.speakers


def test_a_title_in_plain_text_has_the_tokens_that_it_has_in_a_treebank():
    segmenter = Segmenter(TextEncoder(from_hub(AutoTokenizer.from_pretrained, "distilbert/distilroberta-base")), 32)
    treebank = from_words(id="", sentences=[["Mr.", "Gray", "did", "n't", "run", "."]])
    assert segmenter(split_text("Mr. Gray didn't run.", "", "en")).ids.tolist() == segmenter(treebank).ids.tolist()

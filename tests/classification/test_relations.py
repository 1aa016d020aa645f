"""Relation extraction: its readers, rows, scorers and commands."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from sklearn.metrics import precision_recall_fscore_support
from transformers import AutoModel

from spanbert_fast import InputError, RelationExtractor
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.formats.pairs import ends_of, read_relations, relations_of
from spanbert_fast.tasks.labels import label_of
from spanbert_fast.tasks.relation.config import MetricConfig
from spanbert_fast.tasks.relation.pair_encoding import RelationEncoder, marker_names
from spanbert_fast.tasks.relation.scoring import score
from tests.support import text
from tests.support.needs import real_data
from tests.support.runs import flags, weights
from tests.support.tasks import MODELS

SPANS = {"id": 7, "text": "The mill ( old ) has a wheel", "subject": [4, 8], "object": [23, 28], "relation": "has"}
TACRED = {"id": "7", "token": ["The", "mill", "-LRB-", "old", "-RRB-", "has", "a", "wheel"], "relation": "has",
          "subj_start": 1, "subj_end": 1, "obj_start": 7, "obj_end": 7}  # fmt: skip
SEMEVAL = '7\t"The <e1>mill</e1> ( old ) has a <e2>wheel</e2>"\nhas\nComment: on <e1>it</e1>\n\n'


def write_relations(path, count, seed=0, types=False):
    """The label says whether the subject comes first, which only the markers or masks can show."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        words = random.choice(text.STEMS[:10], 8).tolist()
        subject, other = random.choice(8, 2, replace=False).tolist()
        row = {
            "id": f"r{number}",
            "token": words,
            "subj_start": subject,
            "subj_end": subject,
            "obj_start": other,
            "obj_end": other,
        }
        row |= {"subj_type": "A", "obj_type": str(random.choice(["A", "B"]))} if types else {}
        rows.append(
            row | {"relation": "no_relation" if (row["obj_type"] == "A" if types else subject > other) else "before"}
        )
    path.write_text(json.dumps(rows))
    return path


@pytest.mark.parametrize("saved", [str, lambda content: "\ufeff" + content.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    "name, content", [("a.jsonl", json.dumps(SPANS)), ("a.json", json.dumps([TACRED], indent=1)), ("A.TXT", SEMEVAL)]
)
def test_the_three_formats_agree(tmp_path, saved, name, content):
    (tmp_path / name).write_bytes(saved(content).encode())
    [found] = list(read_relations(tmp_path / name, True))
    assert (found.id, found.text, label_of(found)) == ("7", SPANS["text"], "has")
    assert [(end.start, end.end, end.label) for end in found.entities] == [(4, 8, ""), (23, 28, "")]


@pytest.mark.parametrize(
    "record, message",
    [
        (TACRED | {"subj_end": 8}, "'subj_end' is 8, but it must be a whole number from 1 to 7"),
        (TACRED | {"obj_start": "last"}, "'obj_start' is 'last'"),
        (TACRED | {"subj_start": -1}, "'subj_start' is -1"),
        (TACRED | {"token": "The mill"}, "'token' is missing, or is not a list"),
        (SPANS | {"object": [23, 29]}, r"'object' is \[23, 29\]"),
        (SPANS | {"subject": [True, 8]}, r"'subject' is \[True, 8\]"),
        (SPANS | {"subject": [3, 4]}, "its subject is blank"),
        (SPANS | {"subject": "ill"}, "'subject' is 'ill', which the text has 0 times"),
        (SPANS | {"object": [4, 8]}, "its subject and its object are one span"),
        (SPANS | {"text": None}, "'text' is missing"),
    ],
)
def test_a_bad_record_is_refused_in_training_and_in_prediction(run, tmp_path, record, message):
    (tmp_path / "a.json").write_text(json.dumps([SPANS, record]))
    for command, flag in (("finetune", "--train"), ("predict", "--input")):
        status, _, err = run(command, "relation", "--model", MODELS["relation"], flag, "a.json")
        assert status == 2 and re.search(f"a.json: record 2: .*{message}", err)


@pytest.mark.parametrize(
    "content, message",
    [
        (SEMEVAL + SEMEVAL.replace("</e2>", ""), "line 5: sentence 7 needs one <e2>"),
        (SEMEVAL.replace("has\n", ""), "line 1: the field 'relation'"),
        (SEMEVAL.replace('</e2>"', '</e2>\nand more"'), "line 1: this is not an id and a whole sentence"),
    ],
)
def test_bad_semeval_text_is_refused(tmp_path, content, message):
    (tmp_path / "a.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        list(read_relations(tmp_path / "a.txt", True))


def test_real_files_are_read_whole_and_their_two_formats_agree():
    for own, converted, count in [("TRAIN_FILE.TXT", "train.json", 8000), ("TEST_FILE_FULL.TXT", "test.json", 2717)]:
        files = real_data(f"relation/semeval2010/{own}"), real_data(f"relation/semeval2010_tacred_format/{converted}")
        one, other = (
            [
                (r.id, label_of(r), *("".join(r.text[e.start : e.end].split()) for e in ends_of(r)))
                for r in list(read_relations(file, True))
            ]
            for file in files
        )
        assert one == other and len(one) == count


def pieces_of(tokenizer, entities, seq_len, **record):
    [relation] = list(relations_of([("here", {"subject_type": "X", "object_type": "Y"} | record)]))
    names = text.PIECES + marker_names(entities, [relation])
    [row] = RelationEncoder(
        TextEncoder(tokenizer), seq_len, entities, {name: n for n, name in enumerate(names)}
    ).sequences([relation])
    return " ".join(names[piece] for piece in row.ids), [names[row.ids[index]] for index in row.selected]


def test_both_encodings(tokenizer):
    record = {"text": "the old millers turn a stone", "subject": "stone", "object": "old millers"}
    assert pieces_of(tokenizer, "masks", 32, **record) == ("[CLS] the object:Y turn a subject:X [SEP]", ["[CLS]"])
    assert pieces_of(tokenizer, "markers", 32, **record) == (
        "[CLS] the <object> old mill ##er ##s </object> turn a <subject> stone </subject> [SEP]",
        ["<subject>", "<object>"],
    )
    nested = {"text": "Paris Hotel", "subject": "Paris", "object": "Paris Hotel"}
    assert (
        pieces_of(tokenizer, "markers", 32, **nested)[0]
        == "[CLS] <object> <subject> Paris </subject> Hotel </object> [SEP]"
    )
    with pytest.raises(InputError, match="here: .* overlap"):
        pieces_of(tokenizer, "masks", 32, **nested)


def test_the_length_limit_never_cuts_an_entity(tokenizer):
    far = "the " * 99
    record = {
        "text": f"{far}old Paris Hotel and {far}slow river turn {far}",
        "subject": "Paris Hotel",
        "object": "river",
    }
    assert (
        pieces_of(tokenizer, "markers", 13, **record)[0]
        == "[CLS] old <subject> Paris Hotel </subject> and slow <object> river </object> turn [SEP]"
    )
    assert pieces_of(tokenizer, "masks", 8, **record)[0] == "[CLS] old subject:X and slow object:Y turn [SEP]"
    with pytest.raises(InputError, match="here: .* need a sequence of 9 tokens, and one holds 8"):
        pieces_of(tokenizer, "markers", 8, **record)


@pytest.mark.parametrize("case", [1, 2, 3, 5])
def test_the_organisers_results(run, case):
    folder = real_data("relation/semeval2010/scorer_cases")
    _, out, err = run(
        "score", "relation", "--gold", folder / f"answer_key{case}.txt", "--pred", folder / f"proposed_answer{case}.txt"
    )
    ours, official = (
        json.loads(out),
        (folder / f"result_scores{case}.txt").read_text().rpartition("Results for the individual")[2],
    )
    *relations, micro, macro, _ = [line for line in official.splitlines() if "F1 =" in line and "_Other" not in line]

    def percents(line):
        return pytest.approx([float(value) for value in re.findall(r"([\d.]+)%", line)], abs=0.00501)

    assert [ours[name] for name in ("precision", "recall", "f1")] == percents(macro)
    assert ours["micro_f1"] == pytest.approx(percents(micro).expected[2], abs=0.00501)
    assert {name: list(own.values())[:3] for name, own in ours["relations"].items()} == {
        line.split()[0]: percents(line) for line in relations
    }
    assert all(f"{name} " in err for name in ours["relations"])


def test_tacred_s_micro_f1_is_scikit_learn_s():
    random = np.random.default_rng(0)
    gold, predicted = (random.choice(["no_relation", "a", "b", last], 200).tolist() for last in "cd")
    ours = score(gold, predicted, MetricConfig(metric="tacred", negative_label="no_relation"))
    theirs = precision_recall_fscore_support(gold, predicted, labels=list("abcd"), average="micro")[:3]
    assert [ours[name] / 100 for name in ("precision", "recall", "f1")] == pytest.approx(theirs)


@pytest.mark.parametrize(
    "gold, predicted, message",
    [
        ("1\tA", "1\tA(e1,e2)", "gold.txt: its labels have no direction"),
        ("1\tA", "2\tA", "pred.txt: line 1: the id '2' is not in"),
        ("1\tA", "1\tA\n1\tB", "line 2: the id '1' is also that of"),
        ("1\tA", "A", "pred.txt: line 1: the field 'relation'"),
    ],
)
def test_score_refuses_what_cannot_be_compared(run, tmp_path, gold, predicted, message):
    (tmp_path / "gold.txt").write_text(gold)
    (tmp_path / "pred.txt").write_text(predicted)
    status, _, err = run("score", "relation", "--gold", "gold.txt", "--pred", "pred.txt")
    assert status == 2 and message in err


@pytest.mark.slow
@pytest.mark.parametrize("entities", ["markers", "masks"])
def test_a_model_holds_its_labels_and_markers_and_needs_no_unused_id(run, small_model, tmp_path, entities):
    train, dev = (
        write_relations(tmp_path / f"{n}.json", count, n, entities == "masks") for n, count in enumerate([400, 40])
    )
    settings = {
        "model": small_model,
        "train": train,
        "dev": dev,
        "lr": 5e-3,
        "epochs": 12,
        "val_every": 999,
        "dropout": 0,
        "precision": "fp32",
    }
    _, out, err = run("finetune", "relation", *flags(settings), "--out", "run")
    assert f"Entities   {entities}, since" in err and (best := json.loads(out))["f1"] > 90
    train.unlink()
    shutil.move("run/model", "moved")
    for name in ("a.jsonl", "a.txt"):
        assert run("predict", "relation", "--model", "moved", "--input", dev, "--out", name)[0] == 0
        assert json.loads(run("score", "relation", "--gold", dev, "--pred", name)[1])["f1"] == best["f1"]

    extractor, records = RelationExtractor.from_pretrained("moved", device="cpu"), json.loads(dev.read_text())
    results = extractor(records)
    for one, other in zip(results, extractor(records[::-1])[::-1], strict=True):
        assert one.probabilities == pytest.approx(other.probabilities, abs=1e-5) and sum(
            one.probabilities.values()
        ) == pytest.approx(1)
    ours = extractor("the old mill", (4, 7), "mill", subject_type="A", object_type="B")
    # The same from Transformers' encoder and the saved head.
    bert, saved = AutoModel.from_pretrained("moved"), weights(tmp_path, "moved")
    ids = {name: n for n, name in enumerate(text.PIECES)} | bert.config.spanbert_fast_task["markers"]
    row = "the subject:A object:B" if entities == "masks" else "the <subject> old </subject> <object> mill </object>"
    output = bert(torch.tensor([[ids[piece] for piece in f"[CLS] {row} [SEP]".split()]]))
    states = output.pooler_output[0] if entities == "masks" else output.last_hidden_state[0, [2, 5]].flatten()
    shares = (saved["classifier.weight"] @ states + saved["classifier.bias"]).softmax(0).tolist()
    assert ours.label == "before" and ours.probabilities == pytest.approx(
        dict(zip(["before", "no_relation"], shares, strict=True)), abs=1e-5
    )

    # Going on from it adds no markers again.
    _, _, err = run(
        "finetune", "relation", *flags(settings | {"model": "moved", "train": dev, "epochs": 1}), "--out", "more"
    )
    assert (
        "untrained" not in err and AutoModel.from_pretrained("more/model").config.vocab_size == bert.config.vocab_size
    )
    if entities == "masks":
        with pytest.raises(InputError, match="its subject has no type"):
            extractor("the old mill", "old", "mill")


def test_the_tacred_sample_goes_from_end_to_end(run, small_model):
    folder = real_data("relation/tacred_sample")
    _, _, err = run(
        "finetune",
        "relation",
        "--model",
        small_model,
        "--train",
        folder / "train.json",
        "--dev",
        folder / "dev.json",
        "--epochs",
        1,
        "--out",
        "run",
    )
    assert "Entities   masks" in err and "label never seen in training" in err and "type never seen in training" in err
    assert (
        run("predict", "relation", "--model", "run/model", "--input", folder / "test.json", "--out", "a.jsonl")[0] == 0
    )
    figures = json.loads(run("score", "relation", "--gold", folder / "test.json", "--pred", "a.jsonl")[1])
    assert figures["metric"] == "tacred" and "no_relation" not in figures["relations"]

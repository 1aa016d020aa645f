"""Training, running and scoring entity models."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import pipeline

import spanbert_fast as sf
from spanbert_fast.formats.reading import documents_in
from tests.support import families
from tests.support import text as language
from tests.support.documents import labelled, spans, trained
from tests.support.needs import unavailable
from tests.support.tasks import MODELS
from tests.support.text import write_rows

TAGS = ["O", "B-X", "I-X", "B-Y", "I-Y"]


def test_nested_entities_are_found_in_a_text_of_many_windows(entity_model):
    [record] = labelled(1, sentences=60, seed=1)
    found = sf.EntityTagger.from_pretrained(entity_model)(record["text"])
    assert sf.score("entities", [record], [found.to_dict()])["f1"] > 97
    assert {"Hotel Paris", "Paris"} <= {entity.text for entity in found.entities}
    assert all(entity.text == record["text"][entity.start : entity.end] for entity in found.entities)


def test_a_model_of_flat_data_is_flat_at_any_threshold(small_model, entity_model, tmp_path):
    flat = trained("entities", small_model, tmp_path, labelled(8, nested=False), epochs=1)
    for model, nests in ((flat, False), (entity_model, True)):
        entities = sf.EntityTagger.from_pretrained(model, threshold=0)("the Hotel Paris and a old mill").entities
        assert any(one.end > other.start for one, other in combinations(entities, 2)) == nests


def test_texts_in_a_batch_get_what_they_get_alone(entity_model):
    tagger = sf.EntityTagger.from_pretrained(entity_model, precision="fp32")
    texts = ["", *(record["text"] for record in labelled(3, sentences=9)), " \n", "Paris", ""]
    assert [spans(document) for document in tagger(texts)] == [spans(tagger(text)) for text in texts]
    assert tagger("").entities == [] and spans(tagger({"text": "turn Paris"})) == {(5, 10, "CITY")}


def test_what_cannot_be_learned_is_counted(small_model, run):
    text = "the old mill and the slow river"
    entities = [(0, 3, "A"), (0, 3, "B"), (4, 6, "A"), (8, 31, "A"), (17, 25, "A"), (21, 31, "A")]
    record = {"text": text, "entities": [{"start": a, "end": b, "label": label} for a, b, label in entities]}
    data = write_rows(Path("a.jsonl"), [record])
    status, _, err = run(
        "finetune", "entities", "--model", small_model, "--train", data, "--dev", data, "--epochs", 1, "--max-span", 3
    )
    assert status == 0
    assert all(
        problem in err
        for problem in ("the tokens of another", "inside a token", "longer than --max-span", "overlaps another")
    )


def test_entities_inside_the_tokens_of_a_script_with_no_spaces_get_exact_offsets(tmp_path):
    pieces = language.tokenizer([*language.PIECES, "김", "수", "를", "##수를", "##수", "##를"])
    families.saved_model("bert", "", tmp_path / "start", pieces, vocab_size=len(pieces))
    records = [{"text": "the 김수를 turn", "entities": [{"start": 4, "end": 6, "label": "X"}]}] * 8
    model = trained("entities", tmp_path / "start", tmp_path / "run", records, epochs=20)
    assert [entity.text for entity in sf.EntityTagger.from_pretrained(model)(records[0]["text"]).entities] == ["김수"]


def test_documents_are_data_too(entity_model):
    documents = sf.EntityTagger.from_pretrained(entity_model)(labelled(3))
    assert sf.score("entities", documents, sf.predict("entities", entity_model, documents))["f1"] == 100
    with pytest.raises(sf.InputError, match="from_dict"):
        sf.EntityTagger.from_pretrained(entity_model)(sf.Document(text="a", entities=[{"start": 0}]))


def test_a_head_is_kept_for_the_types_that_it_knows(entity_model, tmp_path):
    same = trained("entities", entity_model, tmp_path / "same", labelled(8), lr=0, epochs=1)
    assert json.loads((same / "dev-scores.json").read_text())["f1"] > 97
    renamed = json.loads(json.dumps(labelled(8)).replace("CITY", "TOWN"))
    other = trained("entities", entity_model, tmp_path / "other", renamed, lr=0, epochs=1)
    by_type = sf.score("entities", renamed, sf.predict("entities", other, renamed))["types"]
    assert by_type["TOWN"]["f1"] == 0 and by_type["MILL"]["f1"] > 90


def test_a_stopped_run_resumes_to_the_same_weights(small_model, tmp_path):
    whole = trained("entities", small_model, tmp_path / "whole", labelled(16), epochs=3, dropout=0.1)
    with pytest.raises(sf.RunStopped):
        trained("entities", small_model, tmp_path / "cut", labelled(16), epochs=3, dropout=0.1, stop_after_minutes=1e-6)
    cut = trained("entities", small_model, tmp_path / "cut", labelled(16), epochs=3, dropout=0.1)
    assert (cut / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


def test_search(small_model, tmp_path):
    result = sf.search(
        "entities", model=small_model, train=labelled(32), epochs=8, lrs=[5e-3], batch_sizes=[8, 64], out=tmp_path
    )
    assert result.best.batch_size == 8 and sf.EntityTagger.from_pretrained(result.model)("turn river").entities


@pytest.mark.parametrize("family", ["roberta", "modernbert", "deberta-v3"])
def test_other_families_train_and_open(family, tokenizer, tmp_path):
    families.saved_model(family, "", tmp_path / "start", tokenizer)
    model = trained("entities", tmp_path / "start", tmp_path / "run", labelled(8), epochs=4)
    scores = sf.score("entities", labelled(8), sf.predict("entities", model, labelled(8), precision="fp32"))
    assert scores["f1"] == json.loads((model / "dev-scores.json").read_text())["f1"]


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "electra-small", "modernbert", "deberta-v3"])
def test_a_token_classifier_predicts_what_the_pipeline_does(family, tokenizer, tmp_path):
    model = families.saved_model(family, "ForTokenClassification", tmp_path, tokenizer, id2label=dict(enumerate(TAGS)))
    tagger = sf.EntityTagger.from_pretrained(tmp_path, precision="fp32")
    peer = pipeline("ner", model, tokenizer=tokenizer, aggregation_strategy="first", device="cpu")
    texts = [record["text"].replace("\n", " ") for record in labelled(4)]
    ours, theirs = [e for document in tagger(texts) for e in document.entities], [e for row in peer(texts) for e in row]
    assert (
        [(e.start, e.end, e.label) for e in ours] == [(e["start"], e["end"], e["entity_group"]) for e in theirs] != []
    )
    assert [e.score for e in ours] == pytest.approx([e["score"] for e in theirs], abs=2e-4)


@torch.no_grad()
def test_a_token_classifier_tags_each_word_of_a_long_text_once(tokenizer, tmp_path):
    model = families.saved_model("bert", "ForTokenClassification", tmp_path, tokenizer, id2label=dict(enumerate(TAGS)))
    model.classifier.bias[1] = 100
    model.save_pretrained(tmp_path)
    words = ["old", "millers", "turn"] * 70
    assert [entity.text for entity in sf.EntityTagger.from_pretrained(tmp_path)(" ".join(words)).entities] == words


def test_models_for_other_purposes_are_refused(small_model, tokenizer, tmp_path):
    families.saved_model("bert", "ForTokenClassification", tmp_path / "unnamed", tokenizer)
    families.saved_model("bert", "ForSequenceClassification", tmp_path / "texts", tokenizer)
    causes = {
        small_model: "no entity head",
        MODELS["qa"]: "predict qa",
        tmp_path / "unnamed": "id2label",
        tmp_path / "texts": "classifying texts",
    }
    for model, cause in causes.items():
        with pytest.raises(sf.InputError, match=cause):
            sf.EntityTagger.from_pretrained(model)


def test_scores_are_seqeval_s_strict_ones(run):
    try:
        from seqeval.metrics import classification_report
        from seqeval.scheme import IOB2
    except ImportError:
        unavailable("seqeval is not installed")
    random, sides = np.random.default_rng(0), []
    for name in ("gold", "pred"):
        runs = [[random.choice(["O", "B-X", "B-X I-X", "B-Y", "B-Y I-Y I-Y"]) for _ in range(9)] for _ in range(40)]
        sides.append([" ".join(sentence).split()[:9] for sentence in runs])
        Path(f"{name}.conll").write_text("\n".join("".join(f"w {tag}\n" for tag in tags) for tags in sides[-1]))
    status, out, err = run("score", "entities", "--gold", "gold.conll", "--pred", "pred.conll")
    ours, theirs = json.loads(out), classification_report(*sides, mode="strict", scheme=IOB2, output_dict=True)
    for row, name in ((ours, "micro avg"), (ours["types"]["X"], "X"), (ours["types"]["Y"], "Y")):
        wanted = [100 * theirs[name][metric] for metric in ("precision", "recall", "f1-score")]
        assert [row["precision"], row["recall"], row["f1"]] == pytest.approx(wanted) and min(wanted) > 0
    assert ours["macro_f1"] == pytest.approx(100 * theirs["macro avg"]["f1-score"])
    assert status == 0 and "type  precision  recall" in err


def test_predictions_are_matched_by_their_texts(run):
    records = labelled(4)
    gold = write_rows(Path("gold.jsonl"), records)
    count = sum(len(document.entities) for document in documents_in([gold], "entities"))
    status, out, err = run("score", "entities", "--gold", gold, "--pred", write_rows(Path("a.jsonl"), records[:0:-1]))
    assert json.loads(out)["recall"] == pytest.approx(100 - 100 * len(records[0]["entities"]) / count)
    assert json.loads(out)["precision"] == 100 and "no prediction for 1 document of 4" in err
    status, _, err = run(
        "score", "entities", "--gold", gold, "--pred", write_rows(Path("b.jsonl"), labelled(2, seed=5))
    )
    assert status == 2 and "b.jsonl: line 1" in err and "predictions for this --gold" in err

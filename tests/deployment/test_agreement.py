"""The check of an export: which texts it takes, and which faults it finds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, BertTokenizer

import spanbert_fast as sf
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.inference.trial import VOCABULARY, languages_of, samples_in
from spanbert_fast.inference.trial_sentences import SENTENCES
from spanbert_fast.tasks.relation.document_predictor import load_finder
from spanbert_fast.workflows.agreement import Trial, sample_of
from spanbert_fast.workflows.tasks import TASKS
from tests.support.cards import card_of
from tests.support.documents import labelled, trained
from tests.support.needs import TINY_BERT, from_hub
from tests.support.runs import ROOT
from tests.support.tasks import MODELS, ROWS, rows_of
from tests.support.text import SPECIALS, write_rows

STORED = ROOT / "tests/formats/export-v1"
PLAIN = {"device": "cpu", "precision": "fp32"}


def encoder_of(*texts):
    """It knows their words, and no others."""
    splitter = BertTokenizer(do_lower_case=False).backend_tokenizer
    words = [
        word for word, _ in splitter.pre_tokenizer.pre_tokenize_str(splitter.normalizer.normalize_str(" ".join(texts)))
    ]
    vocabulary = {word: number for number, word in enumerate(dict.fromkeys([*SPECIALS, *words]))}
    return TextEncoder(BertTokenizer(vocab=vocabulary, do_lower_case=False))


@pytest.mark.parametrize("language", SENTENCES)
def test_a_vocabulary_tells_its_language(language):
    encoder = encoder_of(SENTENCES[language].replace("[", "").replace("]", ""))
    assert languages_of(encoder, "en") == [language]
    for text, question, things in samples_in([language], encoder):
        assert question in SENTENCES[language] and things and len(things) % 2 == 0
        assert all(f"[{text[start:end]}]" in SENTENCES[language] for start, end in things)


def test_a_stored_language_chooses_among_those_of_the_vocabulary():
    encoder = encoder_of(SENTENCES["en"], SENTENCES["de"])
    assert [sorted(languages_of(encoder, stored)) for stored in (None, "en", "de", "ru", "fi")] == [
        ["de", "en"], ["de", "en"], ["de"], ["de", "en"], ["de", "en", VOCABULARY]
    ]  # fmt: skip


def test_an_english_vocabulary_with_some_kana_is_only_english():
    assert languages_of(TextEncoder(from_hub(AutoTokenizer.from_pretrained, TINY_BERT)), None) == ["en"]


def test_any_other_language_is_tried_in_its_own_words():
    words = "vanha mylly seisoo joen rannalla ja mylläri asuu siellä"
    encoder = encoder_of(words)
    assert languages_of(encoder, None) == [VOCABULARY]
    assert {word for own in samples_in([VOCABULARY], encoder) for word in own.text.replace(".", "").split()} == {
        *words.split()
    }


def test_the_trial_has_pairs_at_any_distance(small_model, tmp_path):
    finder = load_finder(trained("relation", small_model, tmp_path, labelled(16), max_distance=1, epochs=1))
    for language in ("en", VOCABULARY):
        assert len(Trial(finder, finder._trial(samples_in([language], finder._text_encoder)[:8])).sequences) >= 8


class Changed:
    """A runtime that changes another's logits."""

    def __init__(self, runtime, change):
        self.batch_tokens, self.logits = runtime.batch_tokens, lambda own: list(map(change, runtime.logits(own)))


def agreement(predictor, inputs, change):
    return Trial(predictor, inputs).agreement_of(predictor._through(lambda runtime: Changed(runtime, change)))


@pytest.mark.parametrize("task", ["qa", "entities", "relation", "pairs", "classify", "number", "coref"])
def test_rounding_to_8_bits_passes_and_a_wrong_weight_does_not(task, request):
    load, model = {
        "qa": (sf.QuestionAnswerer.from_pretrained, MODELS["qa"]),
        "entities": (sf.EntityTagger.from_pretrained, "entity_model"),
        "relation": (load_finder, "relation_model"),
        "pairs": (sf.RelationExtractor.from_pretrained, MODELS["relation"]),
        "classify": (sf.TextClassifier.from_pretrained, "mill_or_river"),
        "number": (sf.TextClassifier.from_pretrained, MODELS["glue"]),
        "coref": (sf.CoreferenceResolver.from_pretrained, ROOT / "tests/formats/coref-light"),
    }[task]
    model = request.getfixturevalue(model) if isinstance(model, str) else model
    original, other = load(model, **PLAIN), load(model, **PLAIN)
    trial = Trial(original, original._trial(samples_in([VOCABULARY], original._text_encoder)))
    assert trial.agreement_of(other).fault("fp32") is None
    weights = [weight for weight in other._runtime.network.encoder.parameters() if weight.ndim == 2]
    for weight in weights:
        steps = weight.abs().amax(1, keepdim=True).clamp(min=1e-9) / 127
        weight.copy_((weight / steps).round() * steps)
    assert trial.agreement_of(other).fault("int8") is None
    table = other._runtime.network.encoder.token_embedding.weight
    table.copy_(table[torch.arange(len(table)).roll(1)])
    if task == "number":  # This model says much the same of any text.
        other._runtime.network.classifier.bias += 0.05
    assert trial.agreement_of(other).fault("int8")


def test_the_share_is_that_of_the_labels_that_are_the_same(mill_or_river):
    classifier, rows = sf.TextClassifier.from_pretrained(mill_or_river, **PLAIN), rows_of("classify", 200, 1)
    for wrong, fault in ((4, None), (30, "only 85% of the labels are the same, which near-ties do not explain")):
        signs = iter([-1] * wrong + [1] * 200)
        found = agreement(classifier, rows, lambda logits, signs=signs: next(signs) * logits)
        assert found.share == 1 - wrong / 200 and found.fault("int8") == fault


def test_near_ties_may_fall_either_way(mill_or_river):
    """Half of the texts are ties, and the export gives each of those the other label."""
    classifier, rows = sf.TextClassifier.from_pretrained(mill_or_river, **PLAIN), rows_of("classify", 200, 1)

    def tied(lead):
        scales = iter([lead] * 100 + [1] * 100)
        return classifier._through(lambda runtime: Changed(runtime, lambda logits: next(scales) * logits))

    found = Trial(tied(1e-3), rows).agreement_of(tied(-1e-3))
    assert found.share == 0.5 and found.telling == 100 and found.fault("int8") is None


def test_a_model_that_says_one_thing_or_nothing_does_not_agree_for_that(mill_or_river, entity_model):
    classifier = sf.TextClassifier.from_pretrained(mill_or_river, **PLAIN)
    tagger = sf.EntityTagger.from_pretrained(entity_model, **PLAIN)
    texts = [row["text"] for row in rows_of("classify", 60, 1)]
    for predictor in (classifier, tagger):

        def leaning(logits, kept=1):
            return kept * logits + np.eye(logits.shape[1], dtype=np.float32)[0] * 100

        trial = Trial(predictor._through(lambda runtime: Changed(runtime, leaning)), texts)
        for kept, is_faulty in ((0.99, False), (0, True)):
            other = predictor._through(lambda runtime, kept=kept: Changed(runtime, lambda own: leaning(own, kept)))
            found = trial.agreement_of(other)
            assert bool(found.fault("int8")) == is_faulty and not found.differing
            assert "too few or too alike" in str(found) and "the same" not in str(found)


def test_one_document_s_entities_count(entity_model):
    tagger, [document] = sf.EntityTagger.from_pretrained(entity_model, **PLAIN), labelled(1, sentences=30)
    found = agreement(tagger, [document["text"]], lambda logits: logits)
    assert found.is_telling and found.share == 1 and found.fault("int8") is None


def test_the_sample_is_seeded_bounded_and_from_all_of_the_data(mill_or_river, entity_model, tmp_path):
    def sample(task, model, data):
        return sample_of(TASKS[task].files(TASKS[task].predict_config(model=model, input=data)))

    rows = [{"text": f"mill {number}"} for number in range(3000)]
    drawn = sample("classify", mill_or_river, write_rows(tmp_path / "rows.jsonl", rows))
    numbers = [int(example.texts[0].split()[1]) for example in drawn]
    assert len(set(numbers)) == 500 and min(numbers) < 100 < 2900 < max(numbers)
    assert [example.texts for example in sample("classify", mill_or_river, iter(rows))] == [own.texts for own in drawn]
    for number in range(12):
        (tmp_path / f"{number}.txt").write_text("the old mill turns . " * 1000)
    for task, model in (("entities", entity_model), ("coref", MODELS["coref"])):
        assert [len(document.text) for document in sample(task, model, tmp_path / "*.txt")] == [10_000] * 10


@pytest.fixture
def export(run, monkeypatch):
    """The command for the first release's model for questions, with its stored graph in place of a new one."""
    monkeypatch.setattr(
        "spanbert_fast.inference.onnx_graph.write_graph",
        lambda network, examples, path, int8: shutil.copy(STORED / "model.onnx", path),
    )
    return lambda *more, model=MODELS["qa"]: run("export", "--model", model, "--out", "onnx", *more)


def test_the_card_gives_the_agreement_and_nothing_of_the_data(export, tmp_path):
    data = write_rows(tmp_path / "secret.jsonl", rows_of("qa", 80, 0))
    status, _, said = export("--check", data)
    found = "on 80 questions of the data given to check it, the logits are off by 0.0% of their spread"
    assert status == 0 and found in said and found in card_of(Path("onnx"))
    assert not any(b"secret" in file.read_bytes() for file in Path("onnx").iterdir())


def test_a_wrong_graph_is_not_kept_and_an_earlier_export_stays(export):
    model = shutil.copytree(MODELS["qa"], "other")
    network = sf.QuestionAnswerer.from_pretrained(model, **PLAIN)._runtime.network
    network.qa_outputs.weight.neg_()
    Path(model, "checksums.json").unlink(missing_ok=True)
    settings = json.loads(Path(model, "config.json").read_text())["spanbert_fast_task"]
    network.save(network.state_dict(), Path(model), settings)
    status, _, said = export("--int8", model=model)
    assert status == 1 and "the export is not kept" in said and "without --int8" in said and not Path("onnx").exists()
    assert export()[0] == 0
    before = {file: file.read_bytes() for file in Path("onnx").iterdir()}
    assert export(model=model)[0] == 1 and {file: file.read_bytes() for file in Path("onnx").iterdir()} == before


def test_bad_data_is_refused_before_the_work(export, relation_model):
    Path("notes.txt").write_text("the old mill")
    write_rows(Path("texts.jsonl"), ROWS["glue"])
    write_rows(Path("bare.jsonl"), [{"text": "the old mill", "entities": []}])
    for message, data, model in (
        ("--check: absent.jsonl: there is no such file", "absent.jsonl", MODELS["qa"]),
        ("--check: texts.jsonl", "texts.jsonl", MODELS["qa"]),
        ("no entities are marked", "texts.jsonl", relation_model),
        ("nothing for this model to predict", "bare.jsonl", relation_model),
    ):
        status, _, said = export("--check", data, model=model)
        assert status == 2 and message in said and "Exporting" not in said, said
    with pytest.raises(sf.InputError, match="--check is empty"):
        sf.export(MODELS["qa"], "onnx", check=[])

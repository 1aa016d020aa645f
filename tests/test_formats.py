"""What a release stored must open in every later one. The files under formats/ are never written again."""

import shutil
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from spanbert_fast import (
    CoreferenceResolver,
    PretrainConfig,
    QuestionAnswerer,
    RelationExtractor,
    SpanBertForPreTraining,
    TextClassifier,
    pretrain,
)
from spanbert_fast.data.store import TokenStore
from tests.support.runs import curve
from tests.support.stores import documents_of


@pytest.fixture
def version_1(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("formats") / "v1", tmp_path / "v1"))


def test_a_store(version_1):
    store = TokenStore(Path("store"))
    tokenizer = store.load_tokenizer()
    texts = ["Paris Hotel and the old mills .", "a slow river turns the stone , grinding slowly ."]
    assert documents_of(store) == tokenizer(texts, add_special_tokens=False).input_ids
    assert store.phrases.tolist() == [[0, 2]] and store.word_starts[0] == 0b10111111


def test_a_model(version_1, capsys):
    inputs = AutoTokenizer.from_pretrained("run/model")("the old mill", return_tensors="pt")
    ours = SpanBertForPreTraining.from_pretrained("run/model")(**inputs).last_hidden_state
    assert "untrained" not in capsys.readouterr().err
    torch.testing.assert_close(ours, AutoModelForMaskedLM.from_pretrained("run/model").bert(**inputs)[0])


def test_a_recipe_resumes_a_checkpoint_with_the_same_samples_masks_and_moments(version_1):
    pretrain(PretrainConfig.from_recipe("run/resolved-recipe.toml", out="run", steps=4))
    # As the release that wrote the checkpoint went on.
    assert curve(Path("run"), ["loss"]) == pytest.approx(
        [6.507046222686768, 6.77956748008728, 6.824526309967041, 6.3739013671875], rel=1e-4
    )


def test_fine_tuned_models_answer_as_they_did(version_1):
    def opened(kind, task, **options):
        return kind.from_pretrained(f"finetuned/{task}", device="cpu", precision="fp32", **options)

    answer = opened(QuestionAnswerer, "qa", null_threshold=1e9)("a mill", "the old Paris Hotel")
    assert (answer.text, answer.score) == ("Paris", pytest.approx(0.0439325, rel=1e-4))
    clusters = opened(CoreferenceResolver, "coref")("old river . and stone . slow river .")
    assert [[mention.start for mention in cluster] for cluster in clusters] == [[4, 29], [16]]
    relation = opened(RelationExtractor, "relation")("the old mill", "old", "mill")
    assert relation.probabilities["before"] == pytest.approx(0.533272, rel=1e-4)
    assert opened(TextClassifier, "glue")("the old mill").label == pytest.approx(300_216.2, rel=1e-5)

"""What a release stored must open in every later one. The files under formats/ are never written again."""

import json
import re
import shutil
import signal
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
from spanbert_fast.documents.offsets import OURS
from spanbert_fast.training.migration import from_version_1
from tests.support.runs import before_step, curve
from tests.support.stores import documents_of
from tests.support.tasks import ROWS
from tests.support.text import write_rows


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


# As the release went on from step 2. Today's readers correct or refuse some of each task's data.
LOSSES = {
    "relation": [0.705201, 0.261272, 0.057421, 4.447708, 4.470884, 3.973664, 0.031987, 2.918131, 0.069098, 0.083855],
    "coref": [13.000765, 17.176163, 8.068501, 9.422943, 7.580702, 14.210447],
    "glue": [1.099897, 1.187307, 1.13526, 0.923817, 1.503814, 1.414636, 0.64075, 0.618182, 2.002806, 1.227202],
}  # fmt: skip


@pytest.fixture
def resume(run, version_1, monkeypatch):
    monkeypatch.chdir("unfinished")
    return lambda task, *more: run("finetune", task, "--recipe", f"{task}/resolved-recipe.toml", "--out", task, *more)


@pytest.mark.parametrize("task", [*LOSSES, "qa"])
def test_an_unfinished_run_whose_examples_would_now_differ_is_refused_and_opens_as_a_model(resume, run, task):
    status, _, err = resume(task)
    checkpoint = f"{task}/checkpoints/step-00000002"
    assert status == 2 and re.search(rf"--model \S*{checkpoint}", err)
    write_rows(Path("clean.jsonl"), ROWS[task])
    assert run("finetune", task, "--model", checkpoint, "--train", "clean.jsonl", "--epochs", 1, "--out", "new")[0] == 0


@pytest.mark.parametrize("task", LOSSES)
def test_with_the_same_examples_an_unfinished_run_goes_on_as_it_would_have(resume, monkeypatch, task):
    """It stops once more on the way, so it also resumes from the first checkpoint that is written today."""
    monkeypatch.setattr("spanbert_fast.documents.offsets.convention_of", lambda *_: OURS)
    monkeypatch.setattr("spanbert_fast.formats.stray_rows._is_description", lambda *_: False)
    for reader in ("coreference", "pairs"):
        monkeypatch.setattr(f"spanbert_fast.formats.{reader}.check_whole_words", lambda *_: None)
    assert "--lr was 0.05 and is now 0.5." in resume(task, "--lr", 0.5)[2]
    before_step(monkeypatch, lambda step: step == 4 and signal.raise_signal(signal.SIGTERM))
    assert "resumes after step 2" in resume(task)[2]
    assert "resumes after step 4" in resume(task)[2]
    assert curve(Path(task), ["loss"]) == pytest.approx(LOSSES[task], rel=2e-3)
    assert "already finished" in resume(task)[2]
    assert json.loads(Path(task, "model/config.json").read_text())["spanbert_fast_task"]["input_format"] == 1


def test_a_version_1_state_is_given_the_keys_and_values_of_version_2():
    """With what only later checkpoints of version 1 had: several stores, and the starting model's score."""
    stores = "1,200 tokens (faa47a406fcf) + 5 tokens (0123456789ab)"
    plain = [{"tokens": 1200, "digest": "faa47a406fcf"}, {"tokens": 5, "digest": "0123456789ab"}]
    state = from_version_1({
        "settings": {"--data": stores, "--tokenizer": "30,522 pieces, lower-cased (2788a2373215)", "--sbo": False},
        "free_settings": {"the last step": 9, "the number of ranks": 2, "--log-every": 1},
        "starting_scores": {f"1024 rows of {stores}": 2.5},
    })  # fmt: skip
    tokenizer = {"size": 30_522, "lower_case": True, "fingerprint": "2788a2373215"}
    assert state["settings"] == {"data": plain, "tokenizer": tokenizer, "sbo": False, "nsp": False}
    assert state["free_settings"] == {"last_step": 9, "ranks": 2, "log_every": 1}
    assert state["starting_score"] == {"value": 2.5, "scored_on": {"sequences": 1024, "data": plain}}
    state = from_version_1(
        {"settings": {"the task": "qa", "corrects_examples": True}, "starting_scores": {"dev": 40.0}}
    )
    assert state["settings"]["corrects_examples"] and state["starting_score"] == {"value": 40.0, "scored_on": None}


VERSION_2_LOSSES = {
    "qa": [2.329088, 2.006889, 1.508426, 1.180459],
    "coref": [7.613209, 5.88905, 4.0495, 2.933606],
    "relation": [0.660103, 0.337118, 2.392907, 2.306614],
    "classify": [0.693696, 0.691342, 0.743441, 0.794516],
    "pretrain": [6.887604, 8.433725, 6.594603, 7.094277],
}


@pytest.mark.parametrize("task", VERSION_2_LOSSES)
def test_a_checkpoint_of_version_2_resumes(run, tmp_path, monkeypatch, task):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("formats") / "v2", tmp_path / "v2"))
    command = ["pretrain"] if task == "pretrain" else ["finetune", task]
    assert "resumes after step 2" in run(*command, "--recipe", f"{task}/resolved-recipe.toml", "--out", task)[2]
    assert curve(Path(task), ["loss"]) == pytest.approx(VERSION_2_LOSSES[task], rel=2e-3)

"""The paper's baselines: masking, NSP and SBO as independent settings."""

import json
import shutil
import signal
from itertools import pairwise

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoModelForMaskedLM, BertForPreTraining

from spanbert_fast import InputError, PretrainConfig, RunStopped
from spanbert_fast.data.config import MaskingConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.model.saved import read_model
from spanbert_fast.ops.backend import Backends
from spanbert_fast.pretraining import run as pretraining_run
from spanbert_fast.pretraining.run import load_micro_batch
from tests.support import runs, text
from tests.support.models import scrambled, small_config
from tests.support.stores import store_of

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def corpus(tokenizer, tmp_path_factory):
    store = store_of(text.documents(20), tokenizer, tmp_path_factory.mktemp("store"))
    return Corpus(
        [store], tokenizer, 24, 0, masking=MaskingConfig(masking="subwords"), has_pairs=True, selects_boundaries=False
    )


def test_each_row_of_the_ablation_table_is_a_recipe():
    table = {
        "bert": ("subwords", True, False),
        "bert-words": ("words", True, False),
        "bert-spans": ("spans", True, False),
        "bert-entities": ("phrases", True, False),
        "bert-noun-phrases": ("phrases", True, False),
        "bert-1seq": ("subwords", False, False),
        "spans-1seq": ("spans", False, False),
        "spanbert": ("spans", False, True),
    }
    configs = {name: PretrainConfig.from_recipe(name) for name in table}
    assert {name: (config.masking, config.nsp, config.sbo) for name, config in configs.items()} == table
    assert len(set(configs.values())) == len(table)


@pytest.mark.parametrize("has_padding", [False, True])
def test_bert_s_loss_and_gradients_are_those_of_transformers(corpus, tmp_path, monkeypatch, has_padding):
    theirs = scrambled(BertForPreTraining(bert := small_config()))
    theirs.save_pretrained(tmp_path)
    ours, arrays = (
        PreTrainingNetwork(spec_of(bert), sbo=False, nsp=True).load_for_training(read_model(str(tmp_path))),
        corpus.batch(0, 9),
    )
    arrays = {name: torch.from_numpy(values).long() for name, values in arrays.items()}
    labels = torch.full_like(arrays["token_ids"], -100).index_put(
        (arrays["queries"][arrays["target_queries"]],), arrays["labels"]
    )
    ids, mask, types, labels = (
        pad_sequence([values[a:b] for a, b in pairwise(arrays["sequence_offsets"])], True, padding)
        for values, padding in [
            (arrays["token_ids"], 0),
            (torch.ones_like(labels), 0),
            (arrays["token_types"], 0),
            (labels, -100),
        ]
    )
    their_loss = theirs(ids, mask, types, labels=labels, next_sentence_label=arrays["next_labels"]).loss
    monkeypatch.setattr(pretraining_run, "wants_few_shapes", lambda _: has_padding)
    batch = load_micro_batch(corpus, spec_of(bert), CPU, 0, 9)
    torch.testing.assert_close(loss := (ours(batch.inputs) / torch.tensor(batch.counts)).sum(), their_loss)
    embeddings = ours.encoder.embeddings.types, theirs.bert.embeddings.token_type_embeddings
    torch.testing.assert_close(
        torch.autograd.grad(loss, [embeddings[0].weight, ours.nsp_head.weight]),
        torch.autograd.grad(their_loss, [embeddings[1].weight, theirs.cls.seq_relationship.weight]),
        rtol=1e-3, atol=1e-5,
    )  # fmt: skip


def test_the_flop_count_follows_the_objective(corpus):
    network = PreTrainingNetwork(spec_of(small_config()), sbo=False, nsp=True)
    network.backends, batch = Backends(), load_micro_batch(corpus, network.spec, CPU, 0, 1)
    with FlopCounterMode(display=False) as counter, torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        network(batch.inputs).sum().backward()
    assert batch.flops == counter.get_total_flops()


@pytest.mark.slow
@pytest.mark.parametrize("nsp, sbo", [(True, False), (True, True), (False, False)])
def test_each_objective_trains_validates_and_resumes(train, run, corpus_file, monkeypatch, device, nsp, sbo):
    settings = {"nsp": nsp, "sbo": sbo, "dropout": 0.1, "val_share": 0.2}
    whole = train("whole", **settings)
    *_, last, validation = runs.metrics(whole)
    assert (last["sbo_loss"] > 0, "nsp_loss" in last, "val_nsp_accuracy" in validation) == (sbo, nsp, nsp)
    assert last["loss"] == pytest.approx(last["mlm_loss"] + last["sbo_loss"] + last.get("nsp_loss", 0))
    assert (whole / "model/span_boundary.safetensors").exists() == sbo
    opens = BertForPreTraining if nsp else AutoModelForMaskedLM
    assert not opens.from_pretrained(whole / "model", output_loading_info=True)[1]["missing_keys"]
    arguments = [
        "--model",
        whole / "model",
        "--data",
        corpus_file,
        "--val-share",
        0.2,
        "--seq-len",
        24,
        "--precision",
        "fp32",
    ]
    scores = json.loads(run("evaluate", *arguments, *["--nsp"] * nsp)[1])
    for name in ["loss", "mlm_loss", *["nsp_loss"] * nsp]:
        assert scores[name] == pytest.approx(validation[f"val_{name}"], rel=1e-5)

    shutil.copytree(whole, "runs/whole")
    assert "Using runs/whole/model" in run("fill", "the [MASK] mill")[2]
    assert "Give runs/whole/model instead" in run("fill", "the [MASK] mill", "--model", "runs/whole")[2]

    runs.before_step(monkeypatch, lambda step: step == 3 and signal.raise_signal(signal.SIGTERM))
    with pytest.raises(RunStopped):
        train(**settings)
    with pytest.raises(InputError, match=f"--sbo was {sbo}"):
        train(**settings | {"sbo": not sbo})
    tolerance = 0 if device == CPU else 1e-4
    torch.testing.assert_close(runs.weights(train(**settings)), runs.weights(whole), rtol=tolerance, atol=tolerance)


@pytest.mark.slow
def test_nsp_s_gradient_is_the_same_for_any_split_and_any_kernels(train, unchecked_triton):
    whole, split = (
        train("whole", nsp=True, sbo=False, steps=2),
        train(nsp=True, sbo=False, steps=2, micro_batch_size=4, kernels="triton"),
    )
    keys = ["mlm_loss", "nsp_loss", "grad_norm"]
    assert runs.curve(split, keys) == pytest.approx(runs.curve(whole, keys), rel=1e-4)


def test_a_store_of_other_phrases_than_the_recipe_s_is_refused(run, run_settings, small_model, tmp_path):
    (tmp_path / "a.jsonl").write_text(2 * (json.dumps({"text": "the old mill", "entities": [[4, 12]]}) + "\n"))
    assert run("prepare", "a.jsonl", "--phrase-field", "entities", "--tokenizer", small_model, "--out", "store")[0] == 0
    for recipe in ("bert-entities", "bert-noun-phrases"):
        settings = run_settings | {"data": "store", "steps": 1, "recipe": recipe, "out": recipe}
        status, _, err = run("pretrain", *runs.flags(settings))
        expected = (0, False) if recipe == "bert-entities" else (2, True)
        assert (status, "prepared with --phrase-field entities" in err) == expected

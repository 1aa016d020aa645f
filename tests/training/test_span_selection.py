"""Span selection as an objective, and the head that it leaves."""

import json
import signal
from itertools import pairwise

import pytest
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

import spanbert_fast as sf
from spanbert_fast.data.config import MaskingConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.model.pretraining import PreTrainingNetwork
from spanbert_fast.model.saved import read_model
from spanbert_fast.pretraining import run as pretraining_run
from spanbert_fast.pretraining.run import load_micro_batch
from tests.support import runs, text
from tests.support.families import FUSED, saved_model
from tests.support.stores import store_of
from tests.support.tasks import ROWS

ALONE, BESIDE = {"span_selection": True, "mlm": False, "sbo": False}, {"span_selection": True}
BOTH = pytest.mark.parametrize("objectives", [ALONE, BESIDE], ids=["alone", "beside"])


@pytest.fixture(scope="module")
def store(tokenizer, tmp_path_factory):
    return store_of([*text.documents(8), ". ,"], tokenizer, tmp_path_factory.mktemp("store"))


def their_output(model, arrays):
    def padded(values):
        parts = [torch.tensor(values[first:end]).long() for first, end in pairwise(arrays["sequence_offsets"])]
        return pad_sequence(parts, True)

    inputs = {"input_ids": padded(arrays["token_ids"]), "attention_mask": padded(arrays["positions"] >= 0)}
    if getattr(model.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = padded(arrays["token_types"])
    output = model(**inputs)
    return torch.stack([output.start_logits, output.end_logits]).masked_fill(inputs["attention_mask"] == 0, -torch.inf)


@pytest.mark.parametrize("mlm, has_padding", [(False, False), (True, True)], ids=["alone", "beside"])
@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "electra-small", "modernbert"])
def test_the_loss_is_that_of_the_saved_model_in_transformers(
    store, tokenizer, tmp_path, monkeypatch, family, mlm, has_padding
):
    saved_model(family, "ForMaskedLM", tmp_path / "start", tokenizer)
    start = read_model(tmp_path / "start")
    ours = PreTrainingNetwork(start.spec, sbo=mlm, mlm=mlm, selects=True).load_for_training(start).eval()
    torch.nn.init.normal_(ours.qa_outputs.weight)
    ours.save(ours.state_dict(), tmp_path)
    theirs, report = transformers.AutoModelForQuestionAnswering.from_pretrained(tmp_path, output_loading_info=True)
    assert not report["missing_keys"] and (mlm or not report["unexpected_keys"])

    corpus = Corpus([store], tokenizer, 32, 0, has_questions=True, is_masked=mlm, selects_boundaries=mlm)
    monkeypatch.setattr(pretraining_run, "wants_few_shapes", lambda _: has_padding)
    arrays, batch = corpus.batch(0, corpus.blocks), load_micro_batch(corpus, start.spec, ours.device, 0, corpus.blocks)
    answers = torch.tensor(arrays["answers"]).view(-1, 2).T.long()
    chances = their_output(theirs, arrays).log_softmax(2).gather(2, answers.clamp(min=0)[..., None])
    asked = answers[0] >= 0
    assert batch.counts[-1] == asked.sum() < corpus.blocks and len(batch.counts) == len(ours.TERMS)
    loss = ours(batch.inputs)[-1] / batch.counts[-1]
    assert loss.item() == pytest.approx(-chances[:, asked].mean().item(), rel=1e-4)


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "modernbert"])
def test_question_answering_starts_from_its_head_and_a_classifier_does_not(
    train, tokenizer, tmp_path, capsys, family, objectives
):
    saved_model(family, "ForSequenceClassification", tmp_path / "start", tokenizer, num_labels=3)
    model = train(model=tmp_path / "start", steps=2, **objectives) / "model"
    assert "that head is new" in capsys.readouterr().err
    tuned = sf.finetune("qa", model=model, train=ROWS["qa"], lr=0, epochs=1, precision="fp32", out=tmp_path / "qa")
    assert "that head is new" not in capsys.readouterr().err
    before, after = (
        sf.QuestionAnswerer.from_pretrained(folder, precision="fp32")("a mill", "the old Paris Hotel turns", top_k=3)
        for folder in (model, tuned)
    )
    assert before == after
    rows = [{"text": "the mill", "label": f"LABEL_{number % 2}"} for number in range(4)]
    sf.finetune("classify", model=model, train=rows, dev=rows, epochs=1, out=tmp_path / "classify")
    assert "classification head" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("family", FUSED)
def test_every_weight_of_every_family_is_trained(train, tokenizer, tmp_path, family):
    """One that no loss reaches would also stop DDP."""
    saved_model(family, "ForMaskedLM", tmp_path / "start", tokenizer)
    for name, objectives in (("alone", ALONE), ("beside", BESIDE)):
        run = train(name, model=tmp_path / "start", steps=1, **objectives)
        moments = runs.weights(run, "checkpoints/step-00000001")
        idle = [key for key, value in moments.items() if key.startswith("exp_avg_sq.") and not value.any()]
        assert set(idle) <= {"exp_avg_sq.qa_outputs.bias"}  # A softmax does not depend on it.


@BOTH
def test_a_stopped_run_resumes_exactly_and_refuses_other_objectives(train, monkeypatch, objectives):
    whole = train("whole", dropout=0.1, **objectives)
    with monkeypatch.context() as patch, pytest.raises(sf.RunStopped):
        runs.before_step(patch, lambda step: step == 3 and signal.raise_signal(signal.SIGTERM))
        train("parts", dropout=0.1, **objectives)
    with pytest.raises(sf.InputError, match="--span-selection was True and is now False"):
        train("parts", dropout=0.1, mlm=True)
    parts = train("parts", dropout=0.1, **objectives)
    keys = ("loss", "mlm_loss", "sbo_loss", "selection_loss")
    assert runs.curve(parts, keys) == runs.curve(whole, keys)


@pytest.mark.slow
def test_the_recipe_learns_to_point_and_shows_before_and_after(run, small_model, tmp_path):
    """The one name in each text is the only thing to ask for."""
    texts = [f"{'the . ' * (n % 7)}{'a , ' * (n % 3)}Paris Hotel {'the , ' * (n % 4)}." for n in range(84)]
    settings = {"data": text.write_json_lines(tmp_path / "a.jsonl", texts), "val_share": 0.25, "seq_len": 48}
    schedule = {"model": small_model, "steps": 60, "batch_size": 8, "lr": 5e-3, "precision": "fp32", "out": "run"}
    status, _, err = run("pretrain", "--recipe", "span-selection", *runs.flags(settings | schedule))
    last = runs.metrics(tmp_path / "run")[-1]
    [(_, before, after, _)] = [line.split() for line in err.splitlines() if line.startswith("selection_accuracy")]
    assert status == 0 and float(before) < 0.2 and 0.6 < float(after) == round(last["val_selection_accuracy"], 3)

    scoring = ["evaluate", "--model", "run/model", "--precision", "fp32", *runs.flags(settings)]
    scores = json.loads(run(*scoring, "--span-selection")[1])
    assert scores["loss"] == scores["selection_loss"] == pytest.approx(last["val_selection_loss"], rel=1e-4)
    assert scores["mlm_loss"] is None and "add --span-selection" in run(*scoring)[2]
    assert "no trained head for span selection" in run(*scoring, "--span-selection", "--model", small_model)[2]
    assert run("report", "run")[0] == 0


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_the_whole_head_is_there_for_evaluate_and_for_a_run_that_adds_mlm(
    train, run_settings, tokenizer, tmp_path, family
):
    saved_model(family, "ForMaskedLM", tmp_path / "start", tokenizer)
    first = train("first", model=tmp_path / "start", val_share=0.2, **ALONE)
    second = train("second", model=first / "model", val_share=0.2, lr=0.0, steps=1, **BESIDE)
    scored = sf.evaluate(
        first / "model", run_settings["data"], val_share=0.2, seq_len=24, span_selection=True, precision="fp32"
    )
    losses = [runs.metrics(run)[-1]["val_selection_loss"] for run in (first, second)]
    assert losses == pytest.approx([scored["loss"]] * 2, rel=1e-5) and scored["by_span_length"] == {}


@pytest.mark.parametrize("mask_rate, is_warned", [(0.15, False), (0.9, True)])
def test_the_warnings_about_masks_hold_beside_questions(tokenizer, tmp_path, mask_rate, is_warned):
    store, masking = store_of(text.documents(8), tokenizer, tmp_path), MaskingConfig(mask_rate=mask_rate)
    doubts = Corpus([store], tokenizer, 64, 0, has_questions=True, masking=masking).doubts()
    assert "of tokens are masked" in doubts if is_warned else doubts is None


def test_validation_scores_mlm_on_the_masks_of_a_run_without_questions(train):
    plain, beside = (
        runs.metrics(train(name, lr=0.0, steps=1, val_share=0.2, mask_rate=0.15, geometric_p=0.2, **objectives))[-1]
        for name, objectives in (("plain", {}), ("beside", BESIDE))
    )
    assert (beside["val_mlm_loss"], beside["val_targets"]) == (plain["val_mlm_loss"], plain["val_targets"])
    assert beside["val_loss"] == pytest.approx(plain["val_loss"] + beside["val_selection_loss"])


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--span-selection --nsp", "Leave one of them out"),
        ("--recipe span-selection --sbo", "Add --mlm"),
        ("--no-mlm --no-sbo", "Add --span-selection"),
        ("--span-selection --seq-len 8", "at least 16"),
        ("--recipe fast --decay-share 0", "Give a --decay-share above 0"),
    ],
)
def test_objectives_that_do_not_go_together_are_refused(run, flags, message):
    status, _, err = run("pretrain", *flags.split())
    assert status == 2 and message in err

"""Validation, `evaluate`, TensorBoard and `report`."""

import json
import signal
from collections import Counter

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import BertForMaskedLM

from spanbert_fast import InputError, RunStopped, SpanBertForPreTraining
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.held_out import HeldOut
from spanbert_fast.pretraining import run as pretraining_run
from spanbert_fast.workflows import report
from tests.data.test_corpus import original_sequences
from tests.support import text
from tests.support.runs import before_step, checkpoints, curve, metrics
from tests.support.stores import store_of


def validations(folder):
    return [line for line in metrics(folder) if "val_loss" in line]


def test_held_out_documents_are_never_trained_on(tokenizer, tmp_path):
    stores = [store_of(text.documents(n, n)[3:], tokenizer, tmp_path / str(n)) for n in (43, 13, 4)]

    def sequences(seed, **settings):
        corpus = Corpus(stores, tokenizer, 16, seed, **settings)
        return Counter(original_sequences(corpus.batch(0, corpus.blocks)))

    held_out = HeldOut(0.1, "documents", 16)
    assert sequences(1, held_out=held_out) + sequences(2, held_out=held_out, part="held-out") == sequences(0)
    assert list(map(len, held_out.ranges(stores))) == [4, 1, 0]
    with pytest.raises(InputError, match="too short to hold passages out.*--documents"):
        Corpus(stores[2:], tokenizer, 64, 0, held_out=HeldOut(0.1, "documents", 64))


@pytest.mark.slow
def test_the_metrics_are_those_of_transformers_and_of_the_training_loss(train, tokenizer, tmp_path, run):
    texts = text.documents(30, seed=1)
    held = text.write_json_lines(tmp_path / "held.jsonl", texts)
    folder = train(val_data=held, val_every=20, steps=30, dropout=0.1, seq_len=64, seed=5)
    assert [line["step"] for line in validations(folder)] == [20, 30]
    assert curve(folder) == curve(train("without", steps=30, dropout=0.1, seq_len=64, seed=5))

    corpus = Corpus([store_of(texts, tokenizer, tmp_path / "store")], tokenizer, 64, 0)
    theirs, ours = (kind.from_pretrained(folder / "model") for kind in (BertForMaskedLM, SpanBertForPreTraining))
    targets, sbo_loss = [], 0
    for sequence in (corpus.batch(sample, 1) for sample in range(corpus.blocks)):
        ids = torch.tensor(sequence["token_ids"])[None].long()
        positions = sequence["queries"][sequence["target_queries"]].tolist()
        labels, lengths = torch.full_like(ids, -100), np.diff(sequence["span_offsets"])[sequence["target_spans"]]
        labels[0, positions] = torch.tensor(sequence["labels"]).long()
        sbo_loss += len(positions) * ours(ids, labels=labels).sbo_loss.item()
        scores = theirs(ids).logits[0].log_softmax(1).detach()
        for index, label, length in zip(positions, sequence["labels"], lengths, strict=True):
            targets.append((length, -scores[index, label].item(), scores[index].argmax().item() == label))
    line, targets = validations(folder)[-1], np.array(targets)
    assert (line["val_targets"], line["val_sbo_loss"]) == (
        len(targets),
        pytest.approx(sbo_loss / len(targets), rel=1e-4),
    )
    assert [line["val_mlm_loss"], line["val_mlm_accuracy"]] == pytest.approx(targets[:, 1:].mean(0), rel=1e-4)
    for length, scores in line["val_by_span_length"].items():
        of_length = targets[targets[:, 0].clip(max=10) == int(length.rstrip("+"))]
        assert [scores["mlm_loss"], scores["mlm_accuracy"]] == pytest.approx(of_length[:, 1:].mean(0), rel=1e-4)

    status, out, _ = run("evaluate", "--model", folder / "model", "--data", held, "--precision", "fp32")
    assert status == 0 and {"step": 30} | {f"val_{key}": value for key, value in json.loads(out).items()} == line


def test_evaluate_finds_a_run_s_held_out_share_and_scores_no_absent_head(train, run, corpus_file):
    folder = train(val_share=0.2, val_rows=9)
    command = ["evaluate", "--model", folder / "model", "--data", corpus_file, "--val-share", 0.2, "--seq-len", 24]
    assert (
        json.loads(run(*command, "--val-rows", 9, "--precision", "fp32")[1])["loss"]
        == validations(folder)[-1]["val_loss"]
    )
    assert validations(folder)[-1]["val_targets"] < json.loads(run(*command)[1])["targets"] / 3
    (folder / "model/span_boundary.safetensors").unlink()
    (folder / "model/checksums.json").unlink()
    status, out, err = run(*command)
    assert status == 0 and "no trained SBO head, so it is not scored" in err
    assert json.loads(out)["sbo_accuracy"] is None and json.loads(out)["mlm_loss"] > 0
    with pytest.raises(InputError, match="--val-share was 0.2 and is now left out"):
        train(val_share=0)


def test_validation_text_leaves_the_corpus_unless_it_is_all_of_it(train, corpus_file, tmp_path, capsys):
    train(data=corpus_file.parent, val_data=corpus_file, steps=1)
    assert "is --data too, and so gives training scores" in capsys.readouterr().err
    (held := tmp_path / "held.txt").write_text("the old mill turns " * 50)
    with_it = train("with", data=[corpus_file, held], val_data=held, steps=2)
    assert curve(with_it) == curve(train("without", val_data=held, steps=2))


def test_a_signal_cuts_a_validation_short_and_the_resumed_run_makes_it_up(train, monkeypatch, tmp_path):
    settings, validate = {"val_share": 0.2, "val_every": 2}, pretraining_run.validate
    signals = iter([None, signal.SIGTERM])  # The first validation is the starting model's.

    def signalled(*arguments):
        if number := next(signals):
            signal.raise_signal(number)
        return validate(*arguments)

    monkeypatch.setattr(pretraining_run, "validate", signalled)
    with pytest.raises(RunStopped, match="after step 2"):
        train(**settings)
    assert checkpoints(tmp_path / "run") == [2] and not validations(tmp_path / "run")
    monkeypatch.undo()
    assert validations(train(**settings)) == validations(train("whole", **settings))


def test_tensorboard_has_each_step_once_after_a_resume(train, monkeypatch):
    settings = {"tensorboard": True, "save_every": 3, "val_share": 0.2}
    before_step(monkeypatch, lambda step: 1 / (6 - step))
    with pytest.raises(ZeroDivisionError):
        train(**settings)
    monkeypatch.undo()
    folder = train(**settings)
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("train/mlm_loss")] == pytest.approx(curve(folder, ["mlm_loss"]))
    assert [event.step for event in events.Scalars("val/sbo_accuracy")] == [6]


@pytest.mark.slow
def test_report_draws_each_run_s_own_metrics(train, run, tmp_path):
    first, second = train("_a $x^$", val_share=0.2, val_every=3), train("b", lr=1e-3)
    with (second / "metrics.jsonl").open("a") as file:
        file.write('{"step": 7, "lo')
    assert run("report", first, second / "metrics.jsonl", "--out", "both.PNG")[:2] == (0, "both.PNG\n")
    assert (tmp_path / "both.PNG").read_bytes().startswith(b"\x89PNG")
    panels = report.draw([("a", report.read_curves(first / "metrics.jsonl"))]).axes
    training, validation, unigram = (line.get_ydata().tolist() for line in panels[1].lines)
    assert training == curve(first, ["sbo_loss"]) and unigram == curve(first, ["unigram_entropy"])
    assert validation == [line["val_sbo_loss"] for line in validations(first)]
    drawn = [panel.lines[0].get_ydata().tolist() for panel in panels[3:]]
    assert drawn == [curve(first, [key]) for key in ("lr", "loss_scale", "tokens_per_s")]


@pytest.mark.parametrize(
    "content, out, message",
    [(None, "a.png", "there is no such file"), ("", "a.png", "no step has been logged"),
     ('{"step": 1}\n[]\n', "a.png", "line 2: not a JSON object"), ('{"step": 1}\n', "a.doc", "ends in .png")],
)  # fmt: skip
def test_report_refuses_by_name(run, tmp_path, content, out, message):
    if content is not None:
        (tmp_path / "metrics.jsonl").write_text(content)
    status, _, err = run("report", ".", "--out", out)
    assert status == 2 and message in err


def test_held_out_passages_of_one_document_share_no_token_with_training_at_any_length(tmp_path):
    words = [f"w{number}" for number in range(3000)]
    tokenizer = text.tokenizer([*text.SPECIALS, *words, "##s"])
    store = store_of([" ".join(words)], tokenizer, tmp_path)

    def tokens(length, split="passages", **settings):
        corpus = Corpus([store], tokenizer, length, 0, held_out=HeldOut(0.2, split, 16), **settings)
        found = {token for row in original_sequences(corpus.batch(0, corpus.blocks)) for token in row}
        return found - set(tokenizer.all_special_ids)

    held = tokens(16, part="held-out")
    assert 0.18 < len(held) / 3000 <= 0.2 and tokens(16, "documents", part="held-out") == held
    assert max(held) - min(held) > 1500  # They are spread over it.
    for length in (16, 7):
        assert not tokens(length) & held and 0.78 < len(tokens(length)) / 3000 <= 0.8

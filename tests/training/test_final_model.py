"""Which model a pre-training run ends with."""

import signal

import pytest
import torch
from transformers import AutoModel, AutoModelForMaskedLM

import spanbert_fast as sf
from spanbert_fast.training.step import Stepper
from tests.support import runs, text
from tests.support.families import saved_model

VALIDATED = {"val_share": 0.2, "val_every": 2, "steps": 8}


def mlm_loss(model, corpus_file):
    return sf.evaluate(model, corpus_file, val_share=0.2, seq_len=24, precision="fp32")["mlm_loss"]


def validation_losses(folder):
    return {line["step"]: line["val_mlm_loss"] for line in runs.metrics(folder) if "val_mlm_loss" in line}


def spoil_from(step, monkeypatch):
    call = Stepper.__call__

    def spoiling(stepper, number, *rest):
        result = call(stepper, number, *rest)
        if number >= step:
            stepper._model.mlm_head.bias.data[0] += 9
        return result

    monkeypatch.setattr(Stepper, "__call__", spoiling)


def test_it_is_the_best_in_validation_and_appears_only_at_the_end(train, monkeypatch, corpus_file, tmp_path, capsys):
    spoil_from(5, monkeypatch)
    with monkeypatch.context() as patch, pytest.raises(sf.RunStopped):
        runs.before_step(patch, lambda step: step == 7 and signal.raise_signal(signal.SIGTERM))
        train(**VALIDATED)
    assert not (tmp_path / "run/model").exists()
    folder = train(**VALIDATED)
    losses = validation_losses(folder)
    assert min(losses, key=losses.get) == 4 and "The model of step 4 was the best" in capsys.readouterr().err
    assert mlm_loss(folder / "model", corpus_file) == pytest.approx(losses[4])
    assert "| `step` | 4 |" in (folder / "model/README.md").read_text()


@pytest.mark.parametrize("start, opener", [("ForMaskedLM", AutoModelForMaskedLM), ("", AutoModel)])
def test_a_run_that_only_makes_it_worse_keeps_the_start_and_adds_no_untrained_head(
    train, monkeypatch, tokenizer, tmp_path, capsys, start, opener
):
    saved_model("bert", start, tmp_path / "start", tokenizer)
    spoil_from(1, monkeypatch)
    folder = train(model=tmp_path / "start", recipe=None, **VALIDATED)
    assert "the final model is the starting one" in capsys.readouterr().err
    before, after = (opener.from_pretrained(path).state_dict() for path in (tmp_path / "start", folder / "model"))
    names = [name for name in before if "pooler" not in name]
    torch.testing.assert_close([after[name] for name in names], [before[name] for name in names], rtol=0, atol=0)
    assert not any(name.startswith(("sbo_head", "qa_outputs")) for name in runs.weights(folder))
    assert any(name.startswith("cls.") for name in runs.weights(folder)) == (start == "ForMaskedLM")


def test_scores_on_other_text_do_not_compete(train, tmp_path):
    (tmp_path / "easy.txt").write_text("the " * 200)
    train(val_data=tmp_path / "easy.txt", steps=2)
    (tmp_path / "hard.txt").write_text(" ".join(text.documents(20, seed=1)))
    folder = train(val_data=tmp_path / "hard.txt", steps=4)
    final, last = runs.weights(folder), runs.weights(folder, "checkpoints/step-00000004")
    torch.testing.assert_close(final, {name: last[name] for name in final})

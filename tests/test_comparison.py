"""The script that compares recipes."""

import io
import json
import shlex
from contextlib import redirect_stdout
from subprocess import CompletedProcess

import numpy as np
import pytest

from benchmarks import compare
from spanbert_fast.cli.main import main
from tests.qa.test_finetuning import write_questions
from tests.support import runs


def in_this_process(command, **_):
    with redirect_stdout(io.StringIO()) as out:
        main(command[3:])
    return CompletedProcess(command, 0, out.getvalue())


def test_recipes_get_one_budget_and_the_table_is_of_their_runs(corpus_file, small_model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(compare.subprocess, "run", in_this_process)
    train = shlex.quote(str(write_questions(tmp_path / "train.jsonl", 30)))
    settings = {"data": (corpus_file,), "model": small_model, "tokens": 4 * 8 * 24, "batch_size": 8, "seq_len": 24,
                "finetune": f"qa --train {train} --epochs 1 --lr 0.01 --dev-share 0.5", "out": tmp_path,
                "recipes": ("none", "bert", "spanbert")}  # fmt: skip
    with pytest.raises(SystemExit, match="Did not finish: pretrain"):
        compare.main(compare.Comparison(**settings, pretrain="--stop-after-minutes 1e-6"))
    compare.main(compare.Comparison(**settings))
    header, _, *rows = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
    for name, row in zip(settings["recipes"], rows, strict=True):
        scores = [json.loads((tmp_path / f"{name}-seed-{n}/model/dev-scores.json").read_text())["f1"] for n in (0, 1)]
        assert (row[0], row[header.index("f1")]) == (
            f"`{name}`",
            f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}",
        )
    last = [runs.metrics(tmp_path / name)[-1] for name in ("bert", "spanbert")]
    assert [(own["step"], "nsp_loss" in own) for own in last] == [(4, True), (4, False)]
    with pytest.raises(SystemExit) as stop:  # More pre-training must not be shown with the old scores.
        compare.main(compare.Comparison(**settings | {"tokens": 5 * 8 * 24}))
    assert stop.value.code == 2 and "the checksum of --model's weights was" in capsys.readouterr().err


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"recipes": ("spanbert", "typo")}, "typo"),
        ({"finetune": "qa --train absent.json"}, "absent.json"),
        ({"finetune": "--train a.json"}, "must start with its task"),
        ({"pretrain": "--steps=5"}, "--pretrain holds --steps"),
        ({"jobs": 0}, "at least one"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(corpus_file, tmp_path, changes, message):
    settings = {"data": (corpus_file,), "model": "tiny", "tokens": 100, "finetune": f"qa --train {corpus_file}"}
    with pytest.raises(SystemExit, match=message):
        compare.main(compare.Comparison(**settings | changes, out=tmp_path / "out"))
    assert not (tmp_path / "out").exists()

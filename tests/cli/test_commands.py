import io
import json
import re

import pytest
from rich.console import Console

import spanbert_fast
from spanbert_fast import PretrainConfig
from spanbert_fast.io import messages
from spanbert_fast.io.progress import Progress
from spanbert_fast.model.sizes import size_settings
from spanbert_fast.ops.backend import OPS, launchers
from spanbert_fast.ops.cases import Workload
from spanbert_fast.workflows import doctor_machine
from tests.support import text
from tests.support.runs import flags, metrics


def test_prepare_prints_one_object_and_its_store_trains_with_its_own_tokenizer(
    run, corpus_file, tokenizer, tokenizer_folder
):
    status, out, _ = run("prepare", corpus_file, "--tokenizer", tokenizer_folder, "--out", "[b]store", "--json")
    tokens = sum(len(tokenizer.tokenize(document)) for document in text.documents(60))
    assert (status, json.loads(out)) == (
        0,
        {"documents": 60, "tokens": tokens, "phrases": 0, "words": "tokenizer", "files": 1, "out": "[b]store"},
    )
    status, out, err = run("pretrain", "--data", "[b]store", "--steps", 1, "--batch-size", 2, "--out", "my run")
    assert status == 0 and "[b]store: 60 documents" in err and f"{len(tokenizer)} tokens, case kept" in err
    assert "--model 'my run/model'" in out


def test_mask_shows_a_sample_in_colour(run, tokenizer_folder, monkeypatch):
    arguments = ["mask", "the old mill turns slowly , and the river grinds a stone .", "--tokenizer", tokenizer_folder]
    outputs = [run(*arguments, "--seed", seed)[1] for seed in range(4)]
    assert len(set(outputs)) > 1 and all(
        re.match(r"\[CLS\] .* \[SEP\]\n\n(masked|random|kept) ", out) for out in outputs
    )
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1;36m[MASK]" in "".join(run(*arguments, "--seed", seed)[1] for seed in range(4))


def test_a_terminal_gets_a_live_display(train, monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(
        messages,
        "console",
        Console(file=screen, force_terminal=True, force_interactive=True, highlight=False, width=80, _environ={}),
    )
    train()
    assert re.search(
        r"MLM \d\.\d+  SBO \d\.\d+ .* tokens/s.*step 6/6[^\n]*━[^\n]*0:00:00", screen.getvalue(), re.DOTALL
    )


def test_the_time_left_shows_before_the_first_logged_step(train, monkeypatch, capsys):
    monkeypatch.setattr(Progress, "FIRST_LINE_AFTER_S", 0)
    monkeypatch.setattr(Progress, "SAMPLE_EVERY_S", 0)
    train(log_every=100, micro_batch_size=2)
    assert re.search(r"^step 1/6  \d:\d\d:\d\d left$", capsys.readouterr().err, re.MULTILINE)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"data": "nowhere"}, "nowhere: there is no such file or folder"),
        ({"data": ""}, "--data is empty"),
        ({"out": ""}, "--out is empty"),
        ({"data": "empty"}, "empty: there is no file to read"),
        ({"data": "latin.txt"}, "latin.txt: line 1: byte 3 .*--encoding"),
        ({"data": "broken.jsonl"}, "broken.jsonl: line 2, column 1: not valid JSON"),
        ({"data": "unknown.txt"}, "knows no word of the corpus"),
        ({"data": "*.nothing"}, "no file or folder matches this pattern"),
        ({"data": "-"}, "a pipe can be read only once.*prepare - --out"),
        ({"data_weights": 0}, "--data-weights is 0.0, but it must be one number above 0 for each"),
        ({"masking": "phrases"}, "--masking phrases: .*corpus.jsonl has none.*--phrase-field"),
        ({"mask_rate": 15}, "--mask-rate is 15.0"),
        ({"mask_share": 1}, "--mask-share 1.0 and --random-share 0.1 add up to more than 1"),
        ({"encoding": "klingon"}, "--encoding klingon"),
        ({"micro_batch_size": 3}, "--batch-size 8 .* --micro-batch-size 3. Use a divisor of 8, such as 2"),
        ({"seq_len": 65}, "--seq-len 65 is past the 64 positions"),
        ({"seq_len": 2}, "--seq-len is 2, but it must be at least 3"),
        ({"dropout": 1}, "--dropout is 1.0, but it must be less than 1"),
        ({"lr": "nan"}, "--lr is nan"),
        ({"steps": "many"}, "--steps"),
        ({"tokenizer": "./nowhere"}, "./nowhere: there is no such tokenizer folder"),
        ({"tokenizer": "empty"}, "empty: cannot load a tokenizer"),
        ({"model": "empty"}, "empty: cannot load a model"),
        ({"out": "latin.txt"}, "latin.txt: this is a file"),
        ({"out": "latin.txt/run"}, "latin.txt/run: Not a directory"),
        ({"recipe": "spanbert-huge"}, "no such recipe.*spanbert-base, spanbert-large"),
        ({"recipe": "latin.txt"}, "latin.txt: line 1: byte 3"),
        ({"recipe": "broken.jsonl"}, "broken.jsonl: not valid TOML.*line 1"),
    ],
    ids=str,
)
def test_bad_input_is_refused_by_name_with_status_2(run, run_settings, tmp_path, changes, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "latin.txt").write_bytes(b"caf\xe9 ")
    (tmp_path / "broken.jsonl").write_text('{"text": "mill"}\nmill\n')
    (tmp_path / "unknown.txt").write_text("xyz")
    status, out, err = run("pretrain", *flags(run_settings | {"out": "run"} | changes))
    assert (status, out) == (2, "") and re.search(message, err), err
    assert not (tmp_path / "run").exists()


def test_a_tokenizer_that_is_not_the_model_s_is_refused(run, run_settings):
    text.tokenizer([*text.SPECIALS, "mill"]).save_pretrained("other")
    status, _, err = run("pretrain", *flags(run_settings), "--tokenizer", "other")
    assert status == 2 and "its vocabulary differs from that of the model" in err


@pytest.mark.parametrize(
    "content, message",
    [
        ("batchsize = 3", "'batchsize' is not a setting. Did you mean 'batch_size'?"),
        ('steps = "3"', "--steps is '3', but it must be a valid integer"),
        ("steps = true", "--steps is True"),
        ('precision = "fp8"', "--precision is 'fp8', but it must be 'auto', 'fp32'"),
        ("steps = 0", "--steps is 0"),
        ("format_version = 2", "its format version is 2"),
    ],
)
def test_a_bad_recipe_is_refused_by_key(run, tmp_path, content, message):
    (tmp_path / "mine.toml").write_text(content)
    status, _, err = run("pretrain", "--recipe", "mine.toml")
    assert status == 2 and f"mine.toml: {message}" in err


def test_flags_override_a_recipe(run, run_settings, tmp_path):
    (tmp_path / "mine.toml").write_bytes(
        b'\xef\xbb\xbfsteps = 2\r\nlr = 1\r\nwarmup-steps = 4\r\nout = "from-recipe"\r\n'
    )
    del run_settings["steps"]
    assert run("pretrain", *flags(run_settings), "--recipe", "mine.toml")[0] == 0
    assert [record["lr"] for record in metrics(tmp_path / "from-recipe")] == pytest.approx([0.00075, 0.0015])


@pytest.mark.parametrize(
    "name, shape, batch, steps, lr",
    [("base", [12, 768, 12, 3072], 2048, 300_000, 5e-4), ("large", [24, 1024, 16, 4096], 256, 2_400_000, 1e-4)],
)
def test_the_built_in_recipes_hold_the_paper_s_settings(name, shape, batch, steps, lr):
    config = PretrainConfig.from_recipe(f"spanbert-{name}")
    assert list(size_settings(config.model).values()) == shape
    assert (config.batch_size, config.steps, config.lr, config.warmup_steps) == (batch, steps, lr, 10_000)
    assert (config.seq_len, config.dropout, config.weight_decay, config.clip_norm) == (512, 0.1, 0.01, 1)


def test_an_unknown_command_is_refused(run):
    status, _, err = run("train")
    assert status == 2 and "train" in err and "pretrain" in err


def test_every_public_name_is_there():
    assert [getattr(spanbert_fast, name).__name__ for name in spanbert_fast.__all__] == spanbert_fast.__all__


def test_doctor_reports_each_op_and_names_a_planted_fault(run, monkeypatch):
    monkeypatch.setattr(doctor_machine, "base_workload", lambda *given: Workload(*given, 32, 2, 48, 50, 0.1, 0.1))
    status, out, _ = run("doctor")
    assert status == 0 and [line.split()[1] for line in out.splitlines()] == [
        "versions",
        "masker",
        "device",
        "precision",
        *OPS,
        "adamw",
    ]
    backend = re.search(r"residual_norm +(cpp|triton), [\d.]+ ms, [\d.]+x PyTorch's speed.*checked", out)[1]
    monkeypatch.setattr(
        launchers("norm", backend), "residual_norm_forward", lambda *arguments: arguments[5].out.fill_(1)
    )
    status, out, err = run("doctor")
    assert status == 1 and "found 1 problem" in err
    assert re.search("PROBLEM +residual_norm +torch.*disagrees with PyTorch.*Training still works", out)

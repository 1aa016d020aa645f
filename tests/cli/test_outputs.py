"""No result harms the user's files."""

import json
import os
import stat
import threading
from pathlib import Path

import pytest

from spanbert_fast.io.files import atomic
from spanbert_fast.model.card import write_card
from tests.support.runs import RELEASED, flags
from tests.support.tasks import MODELS, ROWS
from tests.support.text import write_rows


@pytest.fixture(params=MODELS)
def predict(request, run, tmp_path):
    source = write_rows(tmp_path / "rows.jsonl", ROWS[request.param])
    return lambda *more: run("predict", request.param, "--model", MODELS[request.param], "--input", source, *more)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("how", ["ab", "r+b"])
def test_a_redirected_stream_is_written_where_it_stands(predict, tmp_path, how):
    (tmp_path / "all.jsonl").touch()
    with (tmp_path / "all.jsonl").open(how, buffering=0) as file:
        file.write(b"before\n")
        (tmp_path / "stream").symlink_to(f"/dev/fd/{file.fileno()}")  # As /dev/stdout is.
        assert predict("--out", "stream")[0] == 0
        file.write(b"after\n")
    assert (tmp_path / "all.jsonl").read_text() == f"before\n{predict()[1]}after\n"


def test_a_named_pipe_stays_one(predict, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    read = []
    reader = threading.Thread(target=lambda: read.append(pipe.read_text()), daemon=True)
    reader.start()
    assert predict("--out", pipe)[0] == 0
    reader.join(10)
    assert read == [predict()[1]] and pipe.is_fifo()


@pytest.mark.parametrize("wanted", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(predict, tmp_path, wanted):
    (out := tmp_path / "out.jsonl").touch()
    out.chmod(wanted)
    assert predict("--out", out)[0] == 0 and mode(out) == wanted and out.read_text() == predict()[1]


def test_a_replaced_folder_and_its_files_keep_their_modes(tmp_path):
    (folder := tmp_path / "folder").mkdir(0o700)
    (folder / "old").touch(0o600)
    with atomic(folder) as temporary:
        temporary.mkdir()
        for name in ("old", "new"):
            (temporary / name).write_text("text")
    (tmp_path / "usual").touch()
    assert [mode(path) for path in (folder, folder / "old", folder / "new")] == [0o700, 0o600, mode(tmp_path / "usual")]


def test_a_picture_keeps_its_mode(run, tmp_path):
    (tmp_path / "report.png").touch(0o600)
    assert run("report", RELEASED / "run")[0] == 0 and mode("report.png") == 0o600
    assert (tmp_path / "report.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["view.rtf", "a.XLSX", "a.xml.gz", "a.ann"])
def test_a_format_that_is_not_written_is_refused(predict, tmp_path, name):
    status, _, err = predict("--out", name)
    assert status == 2 and "files are not written" in err and ".jsonl" in err and not (tmp_path / name).exists()


def test_a_model_s_own_files_are_not_overwritten(predict, small_model):
    before = (small_model / "config.json").read_bytes()
    status, _, err = predict("--out", small_model / "config.json")
    assert status == 2 and "part of a model" in err and (small_model / "config.json").read_bytes() == before


@pytest.mark.parametrize(
    "data, out", [("corp", "corp/b"), ("corp", "corp"), ("corp/b/2.txt", "corp"), ("corp/*/*", "corp/b")]
)
def test_a_run_s_folder_may_not_hold_its_corpus(run, run_settings, tmp_path, data, out):
    (tmp_path / "corp/b").mkdir(parents=True)
    (tmp_path / "corp/b/2.txt").write_text("the old mill")
    status, _, err = run("pretrain", *flags(run_settings | {"data": data, "out": out}))
    assert status == 2 and "holds the input corp/b/2.txt" in err
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["2.txt"]


@pytest.mark.parametrize("task", MODELS)
def test_a_run_s_folder_may_not_hold_its_labelled_data(run, small_model, tmp_path, task):
    (tmp_path / "data").mkdir()
    train = write_rows(tmp_path / "data/train.jsonl", ROWS[task])
    status, _, err = run("finetune", task, "--model", small_model, "--train", train, "--out", "data")
    assert status == 2 and "holds the input" in err


def test_skipped_folders_are_named(run, tokenizer_folder, tmp_path):
    for name in ("1.txt", "run/2.txt", "run/resolved-recipe.toml", ".hidden/3.txt"):
        (tmp_path / "corp" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "corp" / name).write_text("the old mill")
    for command in (
        ["prepare", "corp", "--tokenizer", tokenizer_folder, "--out", "store"],
        ["predict", "coref", "--model", MODELS["coref"], "--input", "corp"],
    ):
        status, _, err = run(*command)
        assert status == 0 and "Passed over 2 folders: corp/.hidden, corp/run." in err


def test_a_search_leaves_an_edited_card_and_rewrites_its_own(run, small_model, tmp_path):
    train, card = write_rows(tmp_path / "train.jsonl", ROWS["glue"]), tmp_path / "search/model/README.md"
    command = [
        "search",
        "glue",
        "--model",
        small_model,
        "--train",
        train,
        "--epochs",
        1,
        "--out",
        "search",
        "--lrs",
        0.01,
        "--batch-sizes",
        2,
    ]
    assert run(*command)[0] == 0
    written = card.read_text()
    card.write_text(written + "My notes.")
    status, _, err = run(*command)
    assert status == 0 and card.read_text() == written + "My notes." and "was edited" in err
    card.unlink()
    write_card(card.parent, "An earlier trial's.", "", "", "", {})
    assert run(*command)[0] == 0 and card.read_text() == written
    assert json.loads((card.parent / "dev-scores.json").read_text())["step"] == 2

"""A job that is stopped and started again, or shared among ranks, writes what it would have written in one go."""

import gzip
import os
import re
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from spanbert_fast.workflows import result_cache
from tests.support.runs import python, torchrun
from tests.support.tasks import MODELS, ROWS
from tests.support.text import documents, write_rows

ASKING = ["predict", "qa", "--model", MODELS["qa"], "--question", "a mill", "--input", "notes"]


@pytest.fixture(autouse=True)
def notes(tmp_path, monkeypatch):
    monkeypatch.setattr(result_cache, "PART_SIZE", 1000)
    (tmp_path / "notes").mkdir()
    for number, text in enumerate(documents(40)):
        (tmp_path / f"notes/{number:02}.txt").write_text(text)


@pytest.fixture
def stopping(monkeypatch):
    """Counts the examples that are predicted, and interrupts a job after so many parts."""
    write = result_cache.ResultCache.write

    def counted(self, part, finished):
        write(self, part, finished)
        counted.examples, counted.after = counted.examples + len(finished.records), counted.after - 1
        if counted.after == 0:
            raise KeyboardInterrupt

    counted.examples = counted.after = 0
    monkeypatch.setattr(result_cache.ResultCache, "write", counted)
    return counted


@pytest.mark.parametrize(
    ("kind", "out"),
    [("qa", "a.jsonl"), ("qa", "a.html"), ("classify", "a.csv"), ("coref", "a.conll"), ("relation", "a.jsonl"),
     ("extract", "a.jsonl.gz"), ("extract", "a.html")],
)  # fmt: skip
def test_nothing_is_done_twice(kind, out, run, stopping, request):
    if kind == "extract":
        entities, relations = map(request.getfixturevalue, ["entity_model", "relation_model"])
        command = [
            "extract",
            "--entities",
            entities,
            "--relations",
            relations,
            "--coref",
            MODELS["coref"],
            "--input",
            "notes",
        ]
    elif kind == "relation":
        command = ["predict", kind, "--model", MODELS[kind], "--input", write_rows(Path("rows.jsonl"), [
            row | {"id": str(number)} for number, row in enumerate(ROWS[kind] * 20)])]  # fmt: skip
    else:
        model = MODELS["glue" if kind == "classify" else kind]
        command = [*ASKING, "--top-k", 2] if kind == "qa" else ["predict", kind, "--model", model, "--input", "notes"]
    assert run(*command, "--out", out)[0] == 0
    whole, total, stopping.examples, stopping.after = content(out), stopping.examples, 0, 2
    Path(out).write_text("an earlier result")
    assert run(*command, "--out", out)[0] == 130 and Path(out).read_text() == "an earlier result"
    kept = stopping.examples
    status, _, said = run(*command, "--out", out)
    assert status == 0 and f"{kept} of them from before" in said and 0 < kept < total == stopping.examples
    assert content(out) == whole and not list(Path().glob(".*"))


def content(name):
    return (gzip.decompress if name.endswith(".gz") else bytes)(Path(name).read_bytes())


@pytest.mark.parametrize("change", ["text", "new file", "setting", "model", "tokenizer", "damage"])
def test_what_has_changed_is_done_again(change, run, stopping):
    shutil.copytree(MODELS["qa"], "model")
    command = [*ASKING, "--model", "model"]
    stopping.after = 5
    assert run(*command, "--out", "a.jsonl")[0] == 130
    kept = stopping.examples
    if change in ("text", "new file"):
        Path("notes/00.txt" if change == "text" else "notes/00a.txt").write_text("Paris Hotel")
    elif change == "setting":
        command += ["--max-answer", 1]
    elif change in ("model", "tokenizer"):
        os.utime("model/model.safetensors" if change == "model" else "model/tokenizer_config.json", (0, 0))
    else:
        next(Path().glob(".unfinished-a.jsonl/*.json")).write_text("[{")
    said = run(*command, "--out", "a.jsonl")[2]
    taken = int([*re.findall(r"(\d+) of them", said), 0][0])
    assert taken == 0 if change in ("setting", "model", "tokenizer") else 0 < taken < kept
    assert Path("a.jsonl").read_text() == run(*command)[1]


def test_one_warning_for_all_parts_and_one_job_for_an_output(run, stopping, monkeypatch):
    command = ["predict", "classify", "--model", MODELS["glue"], "--input", "notes", "--seq-len", 8, "--out", "a.csv"]
    stopping.after = 2
    _, resumed, whole = (re.findall(r"(\d+) examples: the text is cut(.*)", run(*command)[2]) for _ in range(3))
    assert resumed == whole and len(whole) == 1 and int(whole[0][0]) > 30
    monkeypatch.setattr(result_cache, "_LOCK_WAIT_S", 0)
    with FileLock(".unfinished-a.jsonl/lock"):
        assert "another job is writing it" in run(*ASKING, "--out", "a.jsonl")[2]


@pytest.mark.parametrize(("has_amx", "kept"), [(False, "16"), (True, None)])
def test_a_command_keeps_few_compiled_products(has_amx, kept, run, monkeypatch):
    monkeypatch.setattr(os, "environ", {name: value for name, value in os.environ.items() if "CAPACITY" not in name})
    monkeypatch.setattr("spanbert_fast.runtime.precision.cpu_has_amx", lambda: has_amx)
    assert run(*ASKING)[0] == 0 and os.environ.get("ONEDNN_PRIMITIVE_CACHE_CAPACITY") == kept


@pytest.mark.slow
def test_a_killed_job_goes_on_under_torchrun(run, tmp_path):
    Path("job.py").write_text("""
import os, signal
from spanbert_fast.cli.main import main
from spanbert_fast.workflows import result_cache
result_cache.PART_SIZE, write, parts = 1000, result_cache.ResultCache.write, []
def dying(*arguments):
    parts.append(write(*arguments))
    os.write(1, b"%d " % len(arguments[2].records))
    if len(parts) == 2 and "RANK" not in os.environ:
        os.kill(os.getpid(), signal.SIGKILL)
result_cache.ResultCache.write = dying
main()
""")
    killed = python("job.py", *ASKING, "--out", "a.jsonl", cwd=tmp_path)
    assert killed.returncode == -9 and not Path("a.jsonl").exists()
    shared = torchrun(2, *ASKING, "--out", "a.jsonl", script="job.py", cwd=tmp_path)
    assert shared.returncode == 0 and "warning" not in shared.stderr, shared.stderr
    shares = list(map(int, re.findall(r"has done its (\d+)", shared.stderr)))
    assert len(shares) == 2 and min(shares) > 0
    assert sum(shares) == sum(map(int, (killed.stdout + shared.stdout).split())) == 40
    assert Path("a.jsonl").read_text() == run(*ASKING)[1] and not list(Path().glob(".*"))

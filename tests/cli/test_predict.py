"""The one `predict`, on files, folders and patterns."""

import gzip
import json
import tracemalloc
from pathlib import Path

import pytest

from spanbert_fast import predict
from spanbert_fast.tasks.task import TaskFiles
from tests.support.tasks import MODELS, ROWS
from tests.support.text import write_rows

TASKS = {name: name for name in MODELS} | {"classify": "glue"}


def records(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture(params=TASKS)
def task(request, tmp_path):
    """With two files in data/, which use the same ids."""
    rows = ROWS[TASKS[request.param]]
    if TASKS[request.param] == "glue":  # The released model predicts a number.
        rows = [row | {"label": number**2} for number, row in enumerate(rows)]
    (tmp_path / "data/inner").mkdir(parents=True)
    write_rows(tmp_path / "data/a.jsonl", rows)
    write_rows(tmp_path / "data/inner/b.jsonl", rows[::-1][:3])
    return request.param


@pytest.fixture
def command(run, task):
    return lambda *more: run("predict", task, "--model", MODELS[TASKS[task]], "--precision", "fp32", *more)


def test_files_a_folder_and_a_pattern_give_the_same_records_each_with_its_file(command):
    status, out, _ = command("--input", "data")
    assert (
        status == 0 and [record["file"] for record in records(out)] == ["data/a.jsonl"] * 4 + ["data/inner/b.jsonl"] * 3
    )
    assert command("--input", "data/**/*.jsonl")[1] == out
    assert command("--input", "data/a.jsonl", "data/inner", "data/a.jsonl")[1] == out


def test_predictions_are_scored_against_their_own_files(command, run, task):
    def scored(gold, predicted):
        numbers = ["--number-column", "label"] if TASKS[task] == "glue" else []
        status, out, err = run("score", task, "--gold", gold, "--pred", predicted, *numbers)
        assert status == 0, err
        return json.loads(out)

    command("--input", "data", "--out", "all.jsonl")
    command("--input", "data/inner/b.jsonl", "--out", "one.jsonl")
    alone = scored("data/inner/b.jsonl", "one.jsonl")
    for name, value in scored("./data/inner/b.jsonl", "all.jsonl").items():
        assert value == (alone[name] if isinstance(value, dict | str) else pytest.approx(alone[name], abs=0.5))
    assert scored("data", "all.jsonl").get("total", 7) == 7


@pytest.mark.slow
@pytest.mark.parametrize("content", [b"\xff\xfe{", b'{"text": "a", "sentences": [], "question"', b""])
def test_an_unreadable_file_stops_all_before_the_work_or_is_skipped_and_listed(command, content):
    whole = command("--input", "data")[1]
    Path("data/inner/a.jsonl").write_bytes(Path("data/a.jsonl").read_bytes() * bool(content) + content)
    Path("out.jsonl").write_text("earlier")
    for more in ([], ["--out", "out.jsonl"]):
        status, out, err = command("--input", "data", *more)
        assert (status, out) == (2, "") and "data/inner/a.jsonl" in err and "--skip-unreadable" in err
    assert Path("out.jsonl").read_text() == "earlier"
    status, out, err = command("--input", "data", "--skip-unreadable")
    assert (status, out) == (0, whole) and "skipped 1 unreadable file:\n  data/inner/a.jsonl" in err
    assert command("--input", "data/inner/a.jsonl", "--skip-unreadable")[0] == 2


def test_what_is_missing_or_closed_is_skipped_too(command, monkeypatch):
    whole = command("--input", "data")[1]
    Path("data/link.jsonl").symlink_to("nowhere")
    for folder in ("empty", "data/closed"):
        Path(folder).mkdir()
    iterdir = Path.iterdir

    def closed_to_all(folder):  # Root may enter any folder.
        if folder.name == "closed":
            raise PermissionError(13, "Permission denied", str(folder))
        return iterdir(folder)

    monkeypatch.setattr(Path, "iterdir", closed_to_all)
    assert "error: data/closed: Permission denied" in command("--input", "data")[2]
    status, out, err = command("--input", "data", "gone.jsonl", "empty", "--skip-unreadable")
    assert (status, out) == (0, whole)
    assert err.split("skipped 4 unreadable files:")[1].split() == [
        "data/closed",
        "gone.jsonl",
        "empty",
        "data/link.jsonl",
    ]


@pytest.mark.parametrize(
    "task, more, out",
    [("classify", [], "csv"), ("classify", [], "jsonl"), ("coref", [], "jsonl"), ("qa", ["--question", "a"], "jsonl")],
    indirect=["task"],
)
def test_earlier_results_in_a_folder_are_no_input(command, more, out):
    Path("texts").mkdir()
    Path("texts/a.txt").write_text("the old mill")
    alone = command("--input", "texts", *more)[1]
    for _ in range(2):
        assert command("--input", "texts", "--out", f"texts/out.{out}", *more)[0] == 0
    assert command("--input", "texts", *more)[1] == alone


def test_score_notices_a_forgotten_id_column(run):
    rows = [{"id": 1, "label": "x"}, {"id": 0, "label": "y"}]
    files = [write_rows(Path(name), rows) for name in ("a.jsonl", "b.jsonl")]
    predictions = [{"id": row["id"], "file": str(file), "prediction": row["label"]} for file in files for row in rows]
    both, second = write_rows(Path("both.jsonl"), predictions), write_rows(Path("second.jsonl"), predictions[2:])
    assert "the same --id-column" in run("score", "classify", "--gold", *files, "--pred", both)[2]
    _, out, err = run("score", "classify", "--gold", files[0], "--pred", second, "--id-column", "id")
    assert json.loads(out)["accuracy"] == 100 and not err


def test_a_compressed_output(command):
    command("--input", "data", "--out", "out.jsonl.gz")
    assert gzip.decompress(Path("out.jsonl.gz").read_bytes()).decode() == command("--input", "data")[1]


@pytest.mark.parametrize("task, out", [("qa", "a.json"), ("relation", "a.txt")], indirect=["task"])
def test_a_format_that_has_only_ids_refuses_repeated_ones(command, out):
    status, _, err = command("--input", "data", "--out", out)
    assert status == 2 and "is also that of data/a.jsonl" in err and not Path(out).exists()


def test_questions_about_a_folder_say_which_text_and_question_they_are(run, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text("the old mill")
    (tmp_path / "docs/c.png").touch()
    write_rows(tmp_path / "docs/b.jsonl", [{"id": "x", "text": "Paris Hotel"}, {"text": "a river"}])
    _, out, err = run(
        "predict", "qa", "--model", MODELS["qa"], "--input", "docs", "--question", "a", "--question", "the"
    )
    texts = [("docs/a.txt", "1"), ("docs/b.jsonl", "x"), ("docs/b.jsonl", "2")]
    found = [(record["file"], record["text_id"], record["question"]) for record in records(out)]
    assert found == [(*text, question) for text in texts for question in ("a", "the")] and "docs/c.png" in err


@pytest.mark.slow
@pytest.mark.parametrize(
    "task, suffix", [("qa", "json"), ("relation", "jsonl"), ("classify", "csv"), ("coref", "jsonl")], indirect=["task"]
)
def test_memory_does_not_follow_the_input(task, suffix, tmp_path, monkeypatch):
    """Each example has a long id, so that keeping any of them, or their results, would show."""
    monkeypatch.setattr("spanbert_fast.formats.pairs._VOTERS", 8)
    monkeypatch.setattr("spanbert_fast.inference.torch_runtime._TOKENS_IN_A_BATCH", {"cpu": 16})
    monkeypatch.setattr("spanbert_fast.workflows.result_cache.PART_SIZE", 1000)
    name, settings = "x" * 20_000, {"id_column": "id"} if task == "classify" else {}

    def peak(count):
        data = tmp_path / f"{count}.{suffix}"
        rows = [row | {"id": name, "doc_key": name} for row in ROWS[TASKS[task]]] * count
        if suffix == "csv":
            data.write_text("id,text\n" + "".join(f"{name},{row['text']}\n" for row in rows))
        else:
            write_rows(data, rows)
        with monkeypatch.context() as patch:  # From when the model is loaded, which would hide all else.
            load = TaskFiles.predictor.func
            patch.setattr(TaskFiles.predictor, "func", lambda self: (load(self), tracemalloc.start())[0])
            predict(task, MODELS[TASKS[task]], data, out=tmp_path / "out.jsonl", device="cpu", **settings)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len((tmp_path / "out.jsonl").read_text().splitlines()) == len(rows)
        return highest

    assert 0 < peak(60) < peak(30) + 120 * len(name) / 4

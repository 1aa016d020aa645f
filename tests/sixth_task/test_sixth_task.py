import json
import random

from spanbert_fast.workflows.tasks import TASKS
from tests.sixth_task.task import LIKENESS
from tests.support.text import write_rows


def pairs(count, seed):
    """The more of the second sentence is "mill", the more alike the two count."""
    draw = random.Random(seed)
    sentences = [[draw.choices(["mill", "river", "old", "stone"], k=5) for _ in "ab"] for _ in range(count)]
    return [{"a": " ".join(a), "b": " ".join(b), "likeness": b.count("mill") / 5} for a, b in sentences]


def test_a_new_task_needs_its_folder_and_one_line(run, small_model, monkeypatch, tmp_path):
    monkeypatch.setitem(TASKS, LIKENESS.name, LIKENESS)  # The one line.
    train, test = write_rows(tmp_path / "train.jsonl", pairs(250, 0)), write_rows(tmp_path / "test.jsonl", pairs(50, 1))
    status, _, err = run("finetune", "likeness", "--model", small_model, "--train", train, "--out", "run")
    assert status == 0, err
    assert run("predict", "likeness", "--model", "run/model", "--input", test, "--out", "found.jsonl")[0] == 0
    assert json.loads(run("score", "likeness", "--gold", test, "--pred", "found.jsonl")[1])["pearson"] > 80

"""The GPU report outlives its parts, and goes on where it ended. CI also runs its benchmarks, at small sizes."""

import json
import shlex
from itertools import takewhile

import psutil
import pytest
import tyro

from benchmarks import report


def writes(out, name, case):
    return (
        f"print({json.dumps({'case': case, 'ours': 'fast'})!r}, file=open({f'{out / name}.jsonl'!r}, 'a'), flush=True)"
    )


def rows(out):
    return [
        [cell.strip() for cell in line.split("|")[1:3]] for line in (out / "report.md").read_text().splitlines()[4:]
    ]


def plant(monkeypatch, **parts):
    planted = [report.Part(name, seconds, ["-c", program]) for name, (seconds, program) in parts.items()]
    monkeypatch.setattr(report, "every_part", lambda *_: planted)


@pytest.mark.slow
def test_results_are_kept_and_later_parts_run_after_a_crash_or_a_hang(tmp_path, monkeypatch, capsys):
    worker = "subprocess.Popen(['sleep', '60'], start_new_session=True)"
    plant(
        monkeypatch,
        crash=(30, f"{writes(tmp_path, 'crash', 'early')}; import os; os._exit(9)"),
        hang=(3, f"import subprocess; worker = {worker}; print(worker.pid, flush=True); worker.wait()"),
        good=(30, "pass"),
    )
    with pytest.raises(SystemExit, match="True"):
        report.main(tmp_path)
    outcomes = [["part: crash", "FAILED"], ["part: hang", "TIMED OUT"], ["part: good", "passed"]]
    assert rows(tmp_path) == [["early", "fast"], *outcomes]
    text = (tmp_path / "report.md").read_text()
    assert capsys.readouterr().out == text and "torch 2." in text
    left = int((tmp_path / "hang.log").read_text())
    assert not psutil.pid_exists(left) or psutil.Process(left).status() == psutil.STATUS_ZOMBIE


def test_a_part_that_does_not_fit_is_left_to_the_call_that_the_first_one_prints(tmp_path, monkeypatch, capsys):
    plant(monkeypatch, one=(20, writes(tmp_path, "one", "first")), two=(60, writes(tmp_path, "two", "second")))
    with pytest.raises(SystemExit, match="True"):
        report.main(tmp_path, minutes=0.5)
    assert rows(tmp_path) == [["first", "fast"], ["part: one", "passed"], ["part: two", "NOT RUN"]]
    command = shlex.split(capsys.readouterr().err.partition("To go on: python -m benchmarks.report")[2])
    for _ in range(2):
        with pytest.raises(SystemExit, match="False"):
            tyro.cli(report.main, args=command)
        assert rows(tmp_path) == [
            ["first", "fast"],
            ["second", "fast"],
            ["part: one", "passed"],
            ["part: two", "passed"],
        ]
    assert "part: one" not in capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        report.main(tmp_path, parts=("three",))
    assert "Choose from one, two" in capsys.readouterr().err


def test_the_parts_that_matter_most_come_first_and_fit_in_one_call(tmp_path):
    first = list(takewhile(lambda part: part.name != "tests", report.every_part(tmp_path, small=False)))
    assert [part.name for part in first if part.name != "pretrain-bf16"] == ["checks", "pretrain-fp16", "base"]
    assert sum(part.most_seconds for part in first) <= 60 * report.MINUTES

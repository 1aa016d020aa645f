"""The GPU report outlives its parts. CI also runs it whole, at small sizes."""

import json

import pytest

from benchmarks import report


def test_results_are_kept_and_later_parts_run_after_a_crash_or_a_hang(tmp_path, monkeypatch, capsys):
    def parts(results, small):
        write = (
            f"print({json.dumps({'case': 'early', 'ours': 'fast'})!r}, file=open({str(results)!r}, 'a'), flush=True)"
        )
        programs = {"crash": f"{write}; import os; os._exit(9)", "hang": "import time; time.sleep(60)", "good": "pass"}
        return [report.Part(name, 2 if name == "hang" else 30, ["-c", program]) for name, program in programs.items()]

    monkeypatch.setattr(report, "parts", parts)
    with pytest.raises(SystemExit, match="True"):
        report.main(tmp_path)
    text = (tmp_path / "report.md").read_text()
    rows = [[cell.strip() for cell in line.split("|")[1:3]] for line in text.splitlines()[4:]]
    assert rows == [["early", "fast"], ["part: crash", "FAILED"], ["part: hang", "TIMED OUT"], ["part: good", "passed"]]
    assert capsys.readouterr().out == text and "torch 2." in text

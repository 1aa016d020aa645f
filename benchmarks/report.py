"""Prove and time everything on this machine's GPU, offline, in at most eight minutes.

    python -m benchmarks.report [--out DIR]

Each part is a process of its own, so that a crash or a hang costs only that part. The most valuable come
first, and report.md is rewritten after each. Without a GPU the same parts run on the CPU.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
import tyro

from benchmarks.results import Result, table

_ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Part:
    name: str
    most_seconds: int
    arguments: list[str]
    """For Python."""


def parts(results: Path, small: bool) -> list[Part]:
    on_gpu = torch.cuda.is_available()

    def benchmarks(file: str, chosen: str) -> list[str]:
        options = ["--benchmark-only", f"--results={results}", *(["--small"] if small else [])]
        return ["-m", "pytest", "-q", f"benchmarks/{file}", "-k", chosen, *options]

    def tests(chosen: str, *paths: str) -> list[str]:
        # Most of their time goes into compiling, which more processes share.
        workers = min(8, (os.cpu_count() or 1) // 2) if on_gpu else 0
        return ["-m", "pytest", "-q", *paths, "-k", chosen, f"--numprocesses={workers}"]

    test_paths = ["tests/ops", "tests/training/test_speed_features.py"]
    kernel_tests = "triton and not fp32" if on_gpu else "cpp and dropout" if small else "cpp"
    return [
        Part("kernel checks", 60, ["-m", "spanbert_fast", "doctor", f"--precision={'fp16' if on_gpu else 'fp32'}"]),
        Part(
            "base step, curve and profile",
            130,
            benchmarks("test_step.py", "(full_rows and base) or follows or profile"),
        ),
        Part(
            "kernel, graph and host-wait tests", 100, tests(f"({kernel_tests}) or graphs or never_waits", *test_paths)
        ),
        Part("peak memory", 60, benchmarks("test_memory.py", "test_peak")),
        Part("ops", 100, benchmarks("test_ops.py", "test")),
        Part("a V100's choices", 50, benchmarks("test_step.py", "v100")),
        Part("large step", 70, benchmarks("test_step.py", "full_rows and not base")),
        Part("graphs and uneven rows", 60, benchmarks("test_step.py", "cuda_graphs or uneven")),
        Part("QA and checkpoints", 90, [*benchmarks("test_qa.py", "test"), "benchmarks/test_checkpoint.py"]),
        Part(
            "coreference and classification",
            60,
            [*benchmarks("test_coref.py", "test"), "benchmarks/test_classification.py"],
        ),
    ]


def run_part(part: Part, log: Path, seconds: float) -> Result:
    if seconds < 1:
        return Result(f"part: {part.name}", "NOT RUN", note="no time was left")
    start = time.monotonic()
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, *part.arguments], cwd=_ROOT, env=os.environ | {"HF_HUB_OFFLINE": "1"},
            stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, start_new_session=True,
        )  # fmt: skip
        try:
            outcome = "passed" if process.wait(seconds) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            outcome = "TIMED OUT"
        finally:
            with suppress(ProcessLookupError):  # Its workers too.
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return Result(f"part: {part.name}", outcome, note=f"{time.monotonic() - start:.0f} s, see {log.name}")


def main(out: Path = Path("runs/report"), minutes: float = 7.7, small: bool = False) -> None:
    """Prove and time everything on this machine's GPU.

    Args:
        out: Where report.md and each part's log go.
        minutes: The time limit. A longer one stretches each part's own limit too.
        small: Shrink every case, to see that all of this runs. The figures then mean nothing.
    """
    deadline = time.monotonic() + 60 * minutes
    out.mkdir(parents=True, exist_ok=True)
    results_file = (out / "results.jsonl").resolve()
    results_file.write_text("")
    outcomes: list[Result] = []
    for number, part in enumerate(parts(results_file, small), start=1):
        seconds = min(part.most_seconds * max(1, minutes / 8), deadline - time.monotonic())
        outcomes.append(run_part(part, out / f"part-{number}.log", seconds))
        print(f"{outcomes[-1].case}: {outcomes[-1].ours} ({outcomes[-1].note})", file=sys.stderr, flush=True)
        results = [Result(**json.loads(line)) for line in results_file.read_text().splitlines()]
        (out / "report.md").write_text(table(results + outcomes) + "\n")
    print((out / "report.md").read_text(), end="")
    sys.exit(any(outcome.ours != "passed" for outcome in outcomes))


if __name__ == "__main__":
    tyro.cli(main)

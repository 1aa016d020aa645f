"""Prove and time everything on this machine's GPU, offline, in calls of at most eight minutes.

    python -m benchmarks.report [--out DIR] [--parts NAME...]

Each part is a process of its own, so that a crash or a hang costs only that part. The most valuable come
first, and report.md is rewritten after each. Without a GPU the same parts run on the CPU.
"""

import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
import tyro

from benchmarks.results import Result, append_result, read_results, table

_ROOT = Path(__file__).parents[1]
MINUTES = 8.0


@dataclass(frozen=True)
class Part:
    name: str
    most_seconds: int
    arguments: list[str]
    """For Python."""


def every_part(out: Path, small: bool) -> list[Part]:
    """In order of value. The limits of those up to "base" fit in one call together."""
    on_gpu = torch.cuda.is_available()
    lacks_bf16 = on_gpu and torch.cuda.get_device_capability() < (8, 0)

    def options(name: str) -> list[str]:
        return [f"--results={out / name}.jsonl", *(["--small"] if small else [])]

    def real_run(precision: str, seconds: int, *more: str) -> Part:
        name = f"pretrain-{precision}"
        return Part(name, seconds, ["-m", "benchmarks.real_run", f"--precision={precision}", *more, *options(name)])

    def benchmarks(name: str, seconds: int, files: str, chosen: str = "test") -> Part:
        paths = [f"benchmarks/test_{file}.py" for file in files.split()] or ["benchmarks"]
        return Part(name, seconds, ["-m", "pytest", "-q", *paths, "-k", chosen, "--benchmark-only", *options(name)])

    # Most of the tests' time goes into compiling, which more processes share.
    workers = min(8, (os.cpu_count() or 1) // 2) if on_gpu else 0
    cpu_tests = "cpp and dropout" if small else "cpp"
    kernel_tests = "triton and not fp32" if on_gpu else cpu_tests
    tests = ["tests/ops", "tests/training/test_speed_features.py", "tests/training/test_out_of_memory.py"]
    tests += ["-k", f"({kernel_tests}) or graphs or never_waits or halved"]
    parts = [
        Part("checks", 100, ["-m", "spanbert_fast", "doctor"]),
        *([] if lacks_bf16 else [real_run("bf16", 100)]),
        real_run("fp16", 130, "--as-a-cluster"),
        benchmarks("base", 150, "step", "base and (full_sequences or cuda_graphs)"),
        Part("tests", 120, ["-m", "pytest", "-q", *tests, f"--numprocesses={workers}"]),
        benchmarks("profile", 70, "step", "follows or profile or issued"),
        benchmarks("tiles", 90, "attention_tiles"),
        benchmarks("ops", 120, "ops"),
        benchmarks("memory", 90, "memory", "test_peak"),
        benchmarks("v100", 150, "step", "v100"),
        benchmarks("update", 90, "update step", "test_update or accumulation"),
        benchmarks("other-sizes", 180, "step", "(full_sequences or cuda_graphs) and not base"),
        benchmarks("uneven", 80, "step", "uneven"),
        benchmarks("modernbert", 240, "modernbert", "test" if on_gpu or small else "mini or memory"),
        benchmarks("qa", 240, "qa"),
        benchmarks("entities", 180, "entities", "tiny" if small else "test"),
        benchmarks("other-tasks", 240, "coref coref_light classification checkpoint"),
    ]
    if not small:
        return parts
    # At small sizes, starting a process takes longer than its benchmarks do.
    timed = [part for part in parts if "--benchmark-only" in part.arguments]
    chosen = " or ".join(
        f"({Path(path).name} and ({part.arguments[part.arguments.index('-k') + 1]}))"
        for part in timed
        for path in part.arguments
        if path.startswith("benchmarks/")
    )
    return [*(part for part in parts if part not in timed), benchmarks("benchmarks", 300, "", chosen)]


def run_part(part: Part, log: Path, seconds: float) -> Result:
    start = time.monotonic()
    with log.open("w") as output:
        process = psutil.Popen(
            [sys.executable, *part.arguments], cwd=_ROOT, env=os.environ | {"HF_HUB_OFFLINE": "1"},
            stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT,
        )  # fmt: skip
        try:
            outcome = "passed" if process.wait(seconds) == 0 else "FAILED"
        except psutil.TimeoutExpired:
            outcome = "TIMED OUT"
        finally:
            _kill_with_workers(process)
    return Result(f"part: {part.name}", outcome, note=f"{time.monotonic() - start:.0f} s, see {log.name}")


def _kill_with_workers(process: psutil.Popen) -> None:
    """torchrun's workers are in process groups of their own, and would keep the GPU."""
    with suppress(psutil.NoSuchProcess):
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def write_report(out: Path, every: list[Part]) -> list[Result]:
    """From what this call and earlier ones left in `out`. Returns each part's outcome."""
    found = {part.name: read_results(out / f"{part.name}.jsonl") for part in every}
    measured = [result for results in found.values() for result in results if not result.case.startswith("part: ")]
    outcomes = [
        results[-1] if results and results[-1].case == f"part: {name}" else Result(f"part: {name}", "NOT RUN")
        for name, results in found.items()
    ]
    (out / "report.md").write_text(table(measured + outcomes) + "\n")
    return outcomes


def main(
    out: Path = Path("runs/report"), parts: tuple[str, ...] = (), minutes: float = MINUTES, small: bool = False
) -> None:
    """Prove and time everything on this machine's GPU.

    Args:
        out: Where report.md and each part's log go.
        parts: Run only these, and keep what --out has of the others. The report lists their names.
        minutes: The time limit. A longer one stretches each part's own limit too.
        small: Shrink every case, to see that all of this runs. The results then mean nothing.
    """
    out = out.resolve()
    every = {part.name: part for part in every_part(out, small)}
    if unknown := [name for name in parts if name not in every]:
        print(f"error: --parts: there is no {unknown[0]!r}. Choose from {', '.join(every)}.", file=sys.stderr)
        sys.exit(2)
    out.mkdir(parents=True, exist_ok=True)
    if not parts:
        for name in every:
            (out / f"{name}.jsonl").unlink(missing_ok=True)
    waiting, failed = list(dict.fromkeys(parts or every)), False
    seconds_left, is_first = 60 * minutes, True
    while waiting:
        part, start = every[waiting[0]], time.monotonic()
        limit = part.most_seconds * max(1, minutes / MINUTES)
        if limit > seconds_left and not is_first:  # A part that is cut short wastes its minutes.
            break
        results = out / f"{waiting.pop(0)}.jsonl"
        results.unlink(missing_ok=True)
        outcome = run_part(part, out / f"{part.name}.log", min(limit, seconds_left))
        append_result(outcome, results)
        print(f"{outcome.case}: {outcome.ours} ({outcome.note})", file=sys.stderr, flush=True)
        write_report(out, list(every.values()))
        failed |= outcome.ours != "passed"
        seconds_left, is_first = seconds_left - (time.monotonic() - start), False
    print((out / "report.md").read_text(), end="")
    if waiting:
        command = ["python", "-m", "benchmarks.report", "--out", str(out)]
        if small:
            command.append("--small")
        if minutes > MINUTES:
            command.append(f"--minutes={minutes:g}")
        command += ["--parts", *waiting]
        print(f"The time is up. To go on: {shlex.join(command)}", file=sys.stderr)
    sys.exit(failed or bool(waiting))


if __name__ == "__main__":
    tyro.cli(main)

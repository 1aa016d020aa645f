"""The harness. pytest-benchmark times our code; the peers run between its rounds, so all share the same noise."""

import json
import statistics
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pytest
import torch

from benchmarks.results import Result, table
from spanbert_fast.training.memory import keep_freed_memory

RESULTS = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption(
        "--small", action="store_true", help="Shrink every case, to see that it runs. Figures mean nothing."
    )
    parser.addoption("--results", help="Append each result to this JSON Lines file as it comes.")


def pytest_collection_modifyitems(items):
    for item in items:  # A figure must never be PyTorch's under our name.
        item.add_marker(pytest.mark.filterwarnings("error:spanbert-fast uses plain PyTorch"))


def pytest_terminal_summary(terminalreporter, config):
    if results := config.stash.get(RESULTS, None):
        terminalreporter.write_sep("=", "ours against the peers")
        terminalreporter.write_line(table(results))


@pytest.fixture(scope="session")
def small(pytestconfig):
    return pytestconfig.getoption("--small", False)


@pytest.fixture(scope="session")
def device():
    device = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")
    keep_freed_memory(device)  # It holds for the whole process, so the peers gain from it too.
    return device


@pytest.fixture(scope="session")
def dtype(device):
    return torch.float16 if device.type == "cuda" else torch.float32


@pytest.fixture
def length(small):
    return 32 if small else 512


@pytest.fixture
def compiled(small, device):
    torch.compiler.reset()
    if small:
        return partial(torch.compile, backend="eager")
    # On the CPU, PyTorch's own random numbers are faster than those that Inductor generates.
    return partial(torch.compile, options={"fallback_random": device.type == "cpu"})


@pytest.fixture
def report(pytestconfig, benchmark, small):
    def add(result):
        result.case += " (shrunk)" * small
        benchmark.extra_info.update(asdict(result))
        pytestconfig.stash.setdefault(RESULTS, []).append(result)
        if path := pytestconfig.getoption("--results", None):
            with Path(path).open("a") as file:
                file.write(json.dumps(asdict(result)) + "\n")

    return add


@pytest.fixture
def race(benchmark, report, device, small):
    """Times `ours` and the peers in turns, `calls` calls at a go, and reports the ratios of the medians."""

    def run(case, tokens, ours, peers, *, rounds, calls=1, warms_up=True, note=lambda seconds: ""):
        rounds, calls = (1, 1) if small else (rounds, calls)
        times = {name: [] for name in ("ours", *peers)}

        def timed(name, function):
            start = time.perf_counter()
            for _ in range(calls):
                function()
            if device.type == "cuda":
                torch.cuda.synchronize()
            times[name].append((time.perf_counter() - start) / calls)

        def run_peers():
            for name, function in peers.items():
                timed(name, function)

        benchmark.pedantic(
            partial(timed, "ours", ours), setup=run_peers, rounds=rounds, warmup_rounds=int(warms_up and not small)
        )
        seconds = {name: statistics.median(values[-rounds:]) for name, values in times.items()}
        ratios = {name: seconds[name] / seconds["ours"] for name in peers}
        report(Result(case, f"{tokens / seconds['ours']:,.0f} tokens/s", ratios, note(seconds)))

    return run

"""The harness. pytest-benchmark times our code; the peers run between its rounds, so all share the same noise."""

import statistics
from dataclasses import asdict
from functools import partial

import pytest
import torch

from benchmarks.results import Result, append_result, table
from spanbert_fast import _cpu_ops
from spanbert_fast.ops.timing import device_seconds, wall_seconds
from spanbert_fast.runtime.memory import keep_freed_memory
from spanbert_fast.runtime.precision import DTYPES, choose_precision, cpu_has_bf16

RESULTS, KEEPS_MEMORY = pytest.StashKey[list](), pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption(
        "--small", action="store_true", help="Shrink every case, to see that it runs. The results mean nothing."
    )
    parser.addoption("--precision", default="auto", choices=["auto", *DTYPES], help="Ours, as in pre-training.")
    parser.addoption("--results", help="Append each result to this JSON Lines file as it comes.")


def pytest_configure():
    """If ATEN_CPU_CAPABILITY holds PyTorch to AVX2, so are our kernels."""
    if torch.backends.cpu.get_cpu_capability() == "AVX2":
        _cpu_ops.use_vector_path("avx2")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("predicts"))  # See `allocator`.
    for item in items:  # A result must never be PyTorch's under our name.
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
    return torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


@pytest.fixture(autouse=True)
def allocator(request, device):
    """Training keeps freed memory, and so do its peers. A predictor leaves its host's allocator alone.

    Keeping it cannot be undone in a process, so the benchmarks of prediction run first.
    """
    if request.node.get_closest_marker("predicts"):
        assert KEEPS_MEMORY not in request.config.stash, "prediction must be timed before any training"
    else:
        keep_freed_memory(device)
        request.config.stash[KEEPS_MEMORY] = True


@pytest.fixture(scope="session")
def precision(pytestconfig, device):
    return choose_precision(pytestconfig.getoption("--precision", "auto"), device)


@pytest.fixture(scope="session")
def dtype(precision):
    return DTYPES[precision]


@pytest.fixture(scope="session")
def peer_dtypes(device, precision, small):
    """Each in which a peer may be at its best, by name. Without the instructions, bf16 is many times slower."""
    if device.type == "cuda":
        return {precision: DTYPES[precision]}
    tries_bf16 = cpu_has_bf16() or (small and precision == "bf16")
    return {name: DTYPES[name] for name in (["fp32", "bf16"] if tries_bf16 else ["fp32"])}


@pytest.fixture
def length(small):
    return 32 if small else 512


@pytest.fixture
def compiled(small, device):
    torch.compiler.reset()
    torch._dynamo.config.recompile_limit = 64  # Past it, a compiled peer would run eagerly.
    # Freezing packs the weights in advance, and applies only where no gradients are taken.
    with torch._inductor.config.patch(freezing=True):
        # On the CPU, PyTorch's own random numbers are faster than those that Inductor generates.
        settings = {"backend": "eager"} if small else {"options": {"fallback_random": device.type == "cpu"}}
        yield partial(torch.compile, **settings)


@pytest.fixture
def report(pytestconfig, benchmark, small):
    def add(result):
        if small:
            result.case += " (shrunk)"
        benchmark.extra_info.update(asdict(result))
        pytestconfig.stash.setdefault(RESULTS, []).append(result)
        append_result(result, pytestconfig.getoption("--results", None))

    return add


@pytest.fixture
def race(benchmark, report, device, small):
    """Times `ours` and the peers in turns, `calls` calls at a go, and reports the ratios of the medians.

    `variants` are for comparison, and do not count as peers. An op is timed by the device's own clock.
    """

    def run(case, tokens, ours, peers, *, rounds, calls=1, warms_up=True, is_op=False, variants=None, note=None):
        rounds, calls = (1, 1) if small else (rounds, calls)
        others = peers | (variants or {})
        times = {name: [] for name in ("ours", *others)}

        def timed(name, function):
            times[name].append((device_seconds if is_op else wall_seconds)(function, calls, device))

        def run_others():
            for name, function in others.items():
                timed(name, function)

        benchmark.pedantic(
            partial(timed, "ours", ours), setup=run_others, rounds=rounds, warmup_rounds=int(warms_up and not small)
        )
        seconds = {name: statistics.median(values[-rounds:]) for name, values in times.items()}
        ratios = {name: seconds[name] / seconds["ours"] for name in others}
        best = {"the best peer": min(ratios[name] for name in peers)} if len(peers) > 1 else {}
        speed = f"{tokens / seconds['ours']:,.0f} tokens/s" if tokens else f"{1e3 * seconds['ours']:.2f} ms"
        report(Result(case, speed, best | ratios, note(seconds) if note else ""))

    return run

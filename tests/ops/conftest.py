import pytest
import torch

from spanbert_fast import _cpu_ops

TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
WIDEST, *NARROWER = _cpu_ops.vector_paths()
# "cpp" is the C++ kernels on the fastest vector path that this CPU has. The other paths go by their own names.
IMPLEMENTATIONS = {f"triton-{name}": dtype for name, dtype in TYPES.items()} | {
    f"{path}-{name}": TYPES[name] for path in ("cpp", *NARROWER) for name in ("fp32", "bf16")
}


def pytest_generate_tests(metafunc):
    """A test runs on every fused implementation and type, unless its `only` mark names some."""
    if "implementation" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("only")
        names = [name for name in IMPLEMENTATIONS if not mark or name.startswith(mark.args)]
        metafunc.parametrize("implementation", [(n.partition("-")[0], IMPLEMENTATIONS[n]) for n in names], ids=names)


@pytest.fixture
def dtype(implementation, device):
    if implementation[1] == torch.bfloat16 and device.type == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no bf16")
    return implementation[1]


@pytest.fixture
def backend(implementation, request):
    name = implementation[0]
    if name == "triton":
        request.getfixturevalue("triton")
    _cpu_ops.use_vector_path(name if name in NARROWER else WIDEST)
    yield "triton" if name == "triton" else "cpp"
    _cpu_ops.use_vector_path(WIDEST)


@pytest.fixture
def device(implementation, device):
    return device if implementation[0] == "triton" else torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def poisoned_memory(monkeypatch):
    """Fresh tensors hold NaN, so that a value which no kernel wrote cannot pass by luck."""
    new_empty, empty_like = torch.Tensor.new_empty, torch.empty_like

    def poison(tensor):
        return tensor.fill_(torch.nan) if tensor.is_floating_point() else tensor

    monkeypatch.setattr(torch.Tensor, "new_empty", lambda *args, **kwargs: poison(new_empty(*args, **kwargs)))
    monkeypatch.setattr(torch, "empty_like", lambda *args, **kwargs: poison(empty_like(*args, **kwargs)))

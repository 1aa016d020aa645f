import pytest
import torch

from tests.support.numerics import DTYPES


@pytest.fixture(params=DTYPES, ids=["fp32", "fp16", "bf16"])
def dtype(request, device):
    if request.param == torch.bfloat16 and device.type == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this card has no bf16")
    return request.param


@pytest.fixture(params=["triton"])
def backend(request):
    """Each fused implementation in turn."""
    request.getfixturevalue("triton")
    return request.param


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

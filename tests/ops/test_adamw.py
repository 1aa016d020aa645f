import pytest
import torch

from spanbert_fast.kernels.arguments import AdamStep, AdamTensors
from spanbert_fast.ops.backend import launchers


@pytest.fixture
def start(device, dtype):
    def start(weight, weight_decay=0.1):
        copy = None if dtype == torch.float32 else torch.zeros_like(weight, dtype=dtype)
        moments = torch.zeros(2, *weight.shape, device=device)
        return AdamTensors(weight, weight, *moments, copy, torch.tensor(0.01, device=device), weight_decay)

    return start


@pytest.fixture
def update(backend, device):
    def update(weights, applied, divisor=1.0, overflow=0.0):
        step = AdamStep(*(torch.tensor(value, device=device) for value in (applied, divisor, overflow)))
        launchers("adamw", backend).adamw(weights, step)

    return update


@pytest.mark.parametrize("first_step", [0, 240, 100_000])
def test_updates_are_those_of_pytorch_s_adamw_in_float64(start, update, device, dtype, first_step):
    shapes, decays = [(70, 64), (2049,), (1,)], [0.1, 0.0, 0.5]
    weights = [start(torch.randn(shape, device=device), decay) for shape, decay in zip(shapes, decays, strict=True)]
    exact = [tensors.weight.double() for tensors in weights]
    adamw = torch.optim.AdamW([{"params": [w], "weight_decay": d} for w, d in zip(exact, decays, strict=True)], 0.01)
    for weight in exact:
        zeros = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        adamw.state[weight] = {"step": torch.tensor(float(first_step)), **zeros}
    for step in range(3):
        # On a 16-byte line and off it, as in DDP's buckets.
        gradients = [torch.randn(weight.numel() + step, device=device)[step:].view_as(weight) for weight in exact]
        weights = [tensors._replace(gradient=gradient) for tensors, gradient in zip(weights, gradients, strict=True)]
        update(weights, first_step + step, 8.0, overflow=1.0)
        update(weights, first_step + step, 8.0)
        for weight, gradient in zip(exact, gradients, strict=True):
            weight.grad = gradient.double() / 8
        adamw.step()
    for tensors, weight in zip(weights, exact, strict=True):
        torch.testing.assert_close(tensors.weight.double(), weight, rtol=1e-6, atol=2e-6)
        torch.testing.assert_close(tensors.square.double(), adamw.state[weight]["exp_avg_sq"], rtol=1e-5, atol=1e-12)
        assert tensors.copy is None or torch.equal(tensors.copy, tensors.weight.to(dtype))


@pytest.mark.only("cpp", "avx", "portable")
def test_a_sparse_gradient_gives_the_dense_one_s_result(start, update):
    table = torch.randn(100, 19)
    dense, sparse = start(table.clone()), start(table)._replace(live_rows=torch.zeros(100, dtype=torch.bool))
    for step, rows in enumerate([[0, 31, 32, 99], [], [31, 50]]):
        gradient = torch.zeros_like(table).index_copy(0, torch.tensor(rows).long(), torch.randn(len(rows), 19))
        update([dense._replace(gradient=gradient), sparse._replace(gradient=gradient.to_sparse(1))], step)
    for name in ("weight", "mean", "square", "copy"):
        torch.testing.assert_close(getattr(sparse, name), getattr(dense, name), rtol=1e-6, atol=1e-9)
    assert sparse.live_rows.nonzero().flatten().tolist() == [0, 31, 32, 50, 99]

import pytest
import torch

from spanbert_fast.ops.cross_entropy import NO_LABEL, linear_cross_entropy
from tests.support.numerics import assert_as_exact_as_pytorch, strided


def formula(hidden, weight, bias, labels):
    logits = hidden @ weight.T + bias[:, None]
    right = logits[:, torch.arange(len(labels)), labels.clamp(min=0)]
    return (logits.logsumexp(-1) - right) * (labels != NO_LABEL)


def problem(device, dtype, targets, vocab_size, hidden_size, bias_size=1.0):
    labels = torch.randint(vocab_size, (targets,), dtype=torch.int32, device=device)
    labels[1::4], labels[:1] = NO_LABEL, vocab_size - 1
    # Weights that the activations' type holds exactly, so that only the op's own rounding is measured.
    weight = (torch.randn(vocab_size, hidden_size, device=device) / hidden_size**0.5).to(dtype).float()
    hidden = torch.randn(2, targets, hidden_size, device=device, dtype=dtype)
    return [hidden, weight, bias_size * torch.randn(2, vocab_size, device=device)], labels


def check(backend, inputs, labels, **options):
    """The upstream gradient gives every target a weight of its own, some of them zero or negative."""
    assert_as_exact_as_pytorch(
        lambda *x: linear_cross_entropy(*x, labels, backend),
        lambda *x: formula(*x, labels),
        inputs,
        plain=lambda *x: linear_cross_entropy(*x, labels, "torch"),
        **options,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "targets, vocab_size, hidden_size", [(5, 28996, 32), (13, 20, 7), (1, 64, 16), (3, 8193, 8), (0, 30, 8)]
)
def test_unequal_weights_and_ignored_labels(backend, device, dtype, targets, vocab_size, hidden_size):
    check(backend, *problem(device, dtype, targets, vocab_size, hidden_size))


def test_strided_inputs(backend, device, dtype):
    inputs, labels = problem(device, dtype, 6, 101, 24)
    check(backend, inputs, strided(labels), layout=strided)


def test_a_large_bias(backend, device, dtype):
    inputs, labels = problem(device, dtype, 6, 1000, 24, bias_size=30)
    inputs[2] += 200
    check(backend, inputs, labels)


def test_a_loss_times_1024(backend, device, dtype):
    check(backend, *problem(device, dtype, 6, 1000, 24), gradient_scale=1024.0)


@pytest.mark.only("triton-fp16")
@pytest.mark.parametrize("loss_scale", [128, 65536])
def test_fp16_keeps_the_small_gradients_of_a_batch_of_160000_targets(backend, device, loss_scale):
    inputs, labels = problem(device, torch.float16, 4, 28996, 16)

    def gradients(function, tensors):
        leaves = [tensor.detach().requires_grad_() for tensor in tensors]
        return torch.autograd.grad(function(*leaves).sum() * (loss_scale / 160_000), leaves)

    ours = gradients(lambda *x: linear_cross_entropy(*x, labels, backend), inputs)
    exact = gradients(lambda *x: formula(*x, labels), [tensor.double() for tensor in inputs])
    torch.testing.assert_close(ours[2].double(), exact[2], rtol=0.01, atol=0)
    assert ((ours[1] - exact[1]).norm(dim=1) < 0.01 * exact[1].norm(dim=1)).all()
    assert (ours[0] - exact[0]).norm() < 0.01 * exact[0].norm()


def test_backward_can_run_twice(backend, device, dtype):
    inputs, labels = problem(device, dtype, 3, 50, 8)
    loss = linear_cross_entropy(*[tensor.requires_grad_() for tensor in inputs], labels, backend).sum()
    first, second = (torch.autograd.grad(loss, inputs, retain_graph=True) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)

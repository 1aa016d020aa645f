"""Comparing a fused op with a float64 formula, with PyTorch's own error as the tolerance."""

from types import SimpleNamespace

import torch

from spanbert_fast.ops.dropout import draw_dropout


class Norm(SimpleNamespace):
    """A LayerNorm whose weights are the caller's own tensors."""

    eps = 1e-12

    def __call__(self, x):
        return torch.nn.functional.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.eps)


def layer_norm(x, gain, shift):
    x = x - x.mean(1, keepdim=True)
    return x / ((x**2).mean(1, keepdim=True) + 1e-12).sqrt() * gain + shift


def gelu(x):
    return x * (1 + torch.erf(x / 2**0.5)) / 2


def dropout_factors(probability, matrices, rows, columns, device):
    """The documented mask, in 64-bit integers, from the salts that a kernel would draw now."""
    if not probability:
        return torch.ones(matrices, rows, columns, device=device).double()
    a, b, *_ = draw_dropout(probability, matrices * rows, matrices * columns, device)
    products = a.long().view(matrices, rows, 1) * b.long().view(matrices, 1, columns)
    return (((products + 2**31) % 2**32).double() / 2**32 >= probability).double() / (1 - probability)


def strided(tensor):
    """The same values, transposed in memory and with gaps between them."""
    order = tuple(reversed(range(tensor.ndim)))
    wide = tensor.new_empty(*[tensor.shape[axis] for axis in order], 2)
    return wide[..., 1].permute(order).copy_(tensor)


def value_and_gradients(function, inputs, layout=lambda tensor: tensor, gradient_scale=1.0):
    leaves = [layout(tensor.detach()).requires_grad_() for tensor in inputs]
    torch.manual_seed(1)  # The same dropout for every implementation.
    output = function(*leaves)
    # Multiples of 1/8, which every type holds exactly.
    d_output = torch.randint(-16, 17, output.shape, generator=torch.Generator().manual_seed(2)) / 8 * gradient_scale
    return [output.detach(), *torch.autograd.grad(output, leaves, layout(d_output.to(output)))]


def assert_as_exact_as_pytorch(fused, formula, inputs, plain=None, **options):
    """`formula` runs in float64. `plain` is PyTorch's version, if the formula cannot run in the inputs' types."""
    exact = value_and_gradients(formula, [tensor.double() for tensor in inputs], **options)
    theirs = value_and_gradients(plain or formula, inputs, **options)
    ours = value_and_gradients(fused, inputs, **options)
    rounding = max(torch.finfo(tensor.dtype).eps for tensor in [*inputs, ours[0]])
    for number, (truth, their, our) in enumerate(zip(exact, theirs, ours, strict=True)):
        assert (our.shape, our.dtype) == (their.shape, their.dtype)
        if truth.numel():
            their_error, our_error = (float((result.double() - truth).abs().max()) for result in (their, our))
            # The two round at different points, and PyTorch's error can be zero by luck.
            allowed = 2 * their_error + max(rounding, 2e-6) * max(float(truth.abs().max()), 1e-30)
            assert our_error <= allowed < float("inf"), f"result {number}: error {our_error}, PyTorch's {their_error}"

"""Bias + GeLU, bias + dropout + residual + LayerNorm, and embeddings + LayerNorm."""

import pytest
import torch

from spanbert_fast.ops.backend import launchers
from spanbert_fast.ops.gelu import gelu_linear
from spanbert_fast.ops.norm import embedding_norm, residual_norm
from tests.support.numerics import Norm, assert_as_exact_as_pytorch, dropout_factors, gelu, layer_norm, strided

SHAPES = pytest.mark.parametrize(
    "rows, width, layout, dropout",
    [(1, 768, torch.clone, 0.0), (21, 1003, strided, 0.1), (150, 128, torch.clone, 0.5), (0, 64, torch.clone, 0.1)],
)


def dropped(x, probability):
    return x * dropout_factors(probability, 1, *x.shape, x.device)[0].to(x.dtype)


@pytest.mark.parametrize(
    "rows, width, layout", [(1, 3072, torch.clone), (70, 301, strided), (37, 512, torch.clone), (0, 64, torch.clone)]
)
def test_bias_gelu_and_the_product_after_it(backend, device, dtype, rows, width, layout):
    x = 3 * torch.randn(rows, width, device=device, dtype=dtype)
    assert_as_exact_as_pytorch(
        lambda *inputs: gelu_linear(*inputs, backend),
        lambda x, bias, weight: gelu(x + bias) @ weight.T,
        [x, torch.randn(width, device=device), torch.randn(9, width, device=device) / 8],
        plain=lambda *inputs: gelu_linear(*inputs, "torch"),
        layout=layout,
    )


@pytest.mark.only("triton-fp32", "cpp-fp32", "avx2-fp32", "portable-fp32")
def test_gelu_is_exact_far_from_zero_and_passes_nan_on(backend, device):
    x = torch.cat([torch.linspace(-12, 12, 241), torch.tensor([-1e15, 1e15, torch.nan])]).to(device)[:, None]
    found = gelu_linear(x, x.new_zeros(1), x.new_ones(1, 1), backend)
    torch.testing.assert_close(found.double(), gelu(x.double()), rtol=2e-7, atol=5e-7, equal_nan=True)


@SHAPES
def test_residual_norm(backend, device, dtype, rows, width, layout, dropout):
    def formula(x, residual, bias, gain, shift):
        return layer_norm(residual + dropped(x + bias, dropout), gain, shift).to(x.dtype)

    def fused(x, residual, bias, gain, shift):
        return residual_norm(x, bias, residual, Norm(weight=gain, bias=shift), dropout, backend)

    inputs = [*torch.randn(2, rows, width, device=device, dtype=dtype), *torch.randn(3, width, device=device)]
    assert_as_exact_as_pytorch(fused, formula, inputs, layout=layout)


@pytest.mark.slow
@pytest.mark.parametrize("has_types", [False, True])
@SHAPES
def test_embedding_norm(backend, device, dtype, rows, width, layout, dropout, has_types):
    tokens, positions, types = (layout(torch.randint(size, (rows,), device=device)) for size in (11, 7, 2))
    ids = (tokens, positions.int(), types if has_types else None)

    def formula(token_table, position_table, type_table, gain, shift):
        x = token_table[tokens] + position_table[positions] + type_table[types * has_types]
        return dropped(layer_norm(x, gain, shift), dropout).to(dtype if x.dtype == torch.float32 else x.dtype)

    def fused(*inputs):
        return embedding_norm(inputs[:3], ids, Norm(weight=inputs[3], bias=inputs[4]), dropout, dtype, backend)

    tables = [0.02 * torch.randn(size, width, device=device) for size in (11, 7, 2)]
    assert_as_exact_as_pytorch(fused, formula, [*tables, *torch.randn(2, width, device=device)], layout=layout)


@pytest.mark.only("triton-fp32", "cpp-fp32")
def test_no_dropout_mask_is_kept_for_the_backward_pass(backend, device):
    saved, x = [], torch.randn(64, 256, device=device, requires_grad=True)
    norm = torch.nn.LayerNorm(256, device=device)
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor.numel()), lambda _: None):
        residual_norm(x, norm.bias, x, norm, 0.1, backend)
    assert sorted(saved) == [64, 256, 64 * 256]  # The scale factors, the gain and the normalised rows.


@pytest.mark.only("cpp-fp32")
def test_results_do_not_depend_on_the_number_of_threads(backend):
    x, norm, threads, results = torch.randn(999, 96), torch.nn.LayerNorm(96), torch.get_num_threads(), []
    for count in (1, 3):
        torch.set_num_threads(count)
        torch.manual_seed(0)
        results.append(torch.autograd.grad(residual_norm(x, norm.bias, x, norm, 0.1, backend), [*norm.parameters()], x))
    torch.set_num_threads(threads)
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_backward_loops_that_turn_more_than_once(backend, device, dtype):
    """On an H100 that takes about 4,000 tokens."""
    width, rows = 256, 200
    if backend == "triton":
        rows = 9 * max(launchers(name, backend).rows_in_a_turn(width, device) for name in ("gelu", "tiling")) // 4
    test_bias_gelu_and_the_product_after_it(backend, device, dtype, rows, width, torch.clone)
    test_residual_norm(backend, device, dtype, rows, width, torch.clone, 0.1)


@pytest.mark.only("cpp-bf16", "avx2-bf16", "portable-bf16")
def test_the_cpu_rounds_to_bf16_as_pytorch_does(backend):
    """With a gain of 0, the output is the shift."""
    halfway = (torch.arange(0x3F00, 0x3F40, dtype=torch.int32) << 16 | 0x8000).view(torch.float32)
    odd_nan = torch.tensor([0x7FFFFFFF], dtype=torch.int32).view(torch.float32)
    shift = torch.cat([torch.randn(99), halfway, -halfway, odd_nan, torch.tensor([torch.inf, 3.4e38, 1e-40])])
    x, zeros = torch.randn(1, len(shift)).bfloat16(), torch.zeros_like(shift)
    found = residual_norm(x, zeros, x, Norm(weight=zeros, bias=shift), 0.0, backend)
    torch.testing.assert_close(found[0], shift.bfloat16(), rtol=0, atol=0, equal_nan=True)

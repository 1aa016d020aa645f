"""The rotation, the pre-norm with its stream, and the gate."""

import pytest
import torch

from spanbert_fast.ops.backend import launchers
from spanbert_fast.ops.gelu import gated_gelu_linear
from spanbert_fast.ops.norm import pre_norm
from spanbert_fast.ops.rotary import angles_at, rotary_linear
from tests.ops.test_encoder_ops import SHAPES, dropped
from tests.support.numerics import Norm, assert_as_exact_as_pytorch, gelu, layer_norm, strided


@pytest.mark.parametrize("rows, heads, size, values", [(37, 4, 64, 128), (5, 3, 26, 0), (0, 2, 16, 16)])
def test_rotary_turns_the_first_heads_and_leaves_the_values(backend, device, dtype, rows, heads, size, values):
    angles = angles_at(torch.randint(8192, (rows,), device=device), 1e4, size)

    def formula(x, weight):
        """A pair of features is a complex number, and its rotation a product."""
        turned, rest = (x @ weight.T).split([heads * size, values], 1)
        pairs = torch.complex(*turned.unflatten(1, (heads, size)).chunk(2, 2)) * torch.complex(*angles)[:, None]
        return torch.cat([torch.cat([pairs.real, pairs.imag], 2).flatten(1), rest], 1)

    assert_as_exact_as_pytorch(
        lambda x, weight: rotary_linear(x, weight, angles, heads, backend),
        formula,
        [torch.randn(rows, 24, device=device, dtype=dtype), torch.randn(heads * size + values, 24, device=device)],
        plain=lambda x, weight: rotary_linear(x, weight, angles, heads, "torch"),
        layout=strided,
    )


@SHAPES
def test_pre_norm(backend, device, dtype, rows, width, layout, dropout):
    def formula(x, stream, gain):
        stream = stream + dropped(x, dropout)
        return torch.stack([stream, layer_norm(stream, gain, 0).to(x.dtype)])

    def fused(x, stream, gain):
        return torch.stack(pre_norm(x, stream, Norm(weight=gain), dropout, backend))

    x, stream = torch.randn(2, rows, width, device=device)
    assert_as_exact_as_pytorch(fused, formula, [x.to(dtype), stream, torch.randn(width, device=device)], layout=layout)


def test_the_stream_keeps_fp32_s_range_and_bits(backend, device, dtype):
    stream, x = 1e5 * torch.randn(3, 40, device=device), torch.randn(3, 40, device=device, dtype=dtype)
    new_stream, out = pre_norm(x, stream, Norm(weight=stream.new_ones(40)), 0.0, backend)
    assert torch.equal(new_stream, stream + x) and out.dtype == dtype and out.isfinite().all()


def test_pre_norm_s_backward_loop_turns_more_than_once(backend, device, dtype):
    rows = 9 * launchers("tiling", backend).rows_in_a_turn(256, device) // 4 if backend == "triton" else 200
    test_pre_norm(backend, device, dtype, rows, 256, torch.clone, 0.1)


@pytest.mark.parametrize(
    "rows, width, layout, dropout", [(1, 1152, torch.clone, 0.0), (37, 301, strided, 0.2), (0, 64, torch.clone, 0.1)]
)
def test_the_gate_and_the_product_after_it(backend, device, dtype, rows, width, layout, dropout):
    assert_as_exact_as_pytorch(
        lambda x, weight: gated_gelu_linear(x, weight, dropout, backend),
        lambda x, weight: dropped(gelu(x[:, :width]) * x[:, width:], dropout) @ weight.to(x.dtype).T,
        [2 * torch.randn(rows, 2 * width, device=device, dtype=dtype), torch.randn(9, width, device=device) / 8],
        layout=layout,
    )

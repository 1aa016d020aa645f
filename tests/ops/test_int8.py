"""Products in int8, against float64 and SciPy's Hadamard matrix."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.linalg import block_diag, hadamard

from spanbert_fast import _cpu_ops
from spanbert_fast.ops import cpu, int8
from spanbert_fast.ops.linear import linear
from tests.support.runs import python

ON_THE_CPU = pytest.mark.only("cpp", "avx", "portable")


@ON_THE_CPU
@pytest.mark.parametrize("width", [5, 64, 149])
def test_rows_are_mixed_and_rounded_each_by_its_own_step(width, backend, dtype):
    x = (torch.randn(37, width) * torch.logspace(-6, 6, 37)[:, None]).to(dtype)
    x[3] = 0
    mixed = x.double().numpy() @ block_diag(*[hadamard(64) / 8] * (width // 64), np.eye(width % 64))
    for quantise, levels in ((cpu.quantise, 127), (cpu.quantise, 63), (int8.quantise, 127)):
        rounded, steps = (part.double().numpy() for part in quantise(x, levels))
        assert steps == pytest.approx(np.abs(mixed).max(1) / levels, rel=1e-5, abs=1e-30)
        assert np.abs(rounded - 128 - mixed / steps[:, None]).max() < 0.501
    x[7, 2] = torch.nan
    assert cpu.quantise(x, 127)[1].isnan().nonzero().tolist() == [[7]]


@ON_THE_CPU
@pytest.mark.parametrize("width", [21, 128])
def test_gelu_on_the_way_to_rounding(width, backend, dtype):
    x, bias = (3 * torch.randn(9, 2 * width)).to(dtype), torch.randn(width)
    inputs, gates = x.double().chunk(2, 1)
    mixing = block_diag(*[hadamard(64) / 8] * (width // 64), np.eye(width % 64))
    for (rounded, steps), expected in (
        (cpu.quantise(x[:, :width], 127, gelu_bias_I=bias), F.gelu(inputs + bias)),
        (cpu.quantise(x, 127, is_gated=True), F.gelu(inputs) * gates),
    ):
        assert (rounded.double() - 128 - expected @ torch.tensor(mixing) / steps[:, None]).abs().max() < 0.55


@pytest.mark.only("cpp", "avx")
@pytest.mark.parametrize("rows", [1, 5, 20])
def test_our_kernel_s_sums_are_exact_even_for_the_worst_inputs(rows, backend, dtype):
    weight, bias, steps = torch.randn(128, 80), torch.randn(128), torch.rand(rows) + 0.5
    weight[0], weight[1] = (torch.tensor(block_diag(hadamard(64) / 8, np.eye(16))).sum(1) * sign for sign in (1, -1))
    if not (panel := cpu.int8_panel(weight)):
        assert _cpu_ops.vector_path() != "avx2"
        return  # This path has no such kernel on this CPU, and oneDNN is used.
    rounded, weight_steps = cpu.quantise(weight, 127, short_sums=panel == 16)
    levels = rounded.double() - 128
    x = (128 + 127 * levels[:rows].sign()).byte()  # Each makes all of an output's products as large as they can be.
    x[3:] = torch.randint(1, 256, x[3:].shape)
    product = int8._ByOurKernel(weight, cpu)
    for own in (bias, None):
        expected = (x.double() - 128) @ levels.T * steps[:, None] * weight_steps + (0 if own is None else own)
        torch.testing.assert_close(product(x, steps, own, dtype), expected.to(dtype))
    assert levels[2:].std() > 20  # The steps are no coarser than they need be.


@ON_THE_CPU
def test_rescaling(backend, dtype):
    x, steps, bias = torch.randn(37, 21).to(dtype), torch.rand(37), torch.randn(21)
    for own in (bias, None):
        expected = (x.double() * steps[:, None] + (0 if own is None else own)).to(dtype)
        torch.testing.assert_close(cpu.rescale(x.clone(), steps, own), expected)


def error_with_outliers(is_fused=True):
    """One feature is 50 times the rest and counts for little, and one token is 1,000 times the rest."""
    x, weight, bias = torch.randn(40, 256), torch.randn(96, 256), torch.randn(96)
    x[:, 9] *= 50
    x[0] *= 1000
    weight[:, 9] /= 50
    int8.use_int8([weight], is_fused)
    found = torch.cat(
        [linear(x, *part, "blas") for part in zip(weight.split([32, 64]), bias.split([32, 64]), strict=True)], 1
    )
    expected = x.double() @ weight.double().T + bias
    return float((found - expected)[1:].norm() / expected[1:].norm())


@pytest.mark.parametrize("is_fused", [True, False])
def test_outliers_do_little_harm(is_fused):
    assert 1e-3 < error_with_outliers(is_fused) < 0.06  # Rounding the tokens unmixed gives 0.12.


@pytest.mark.slow
@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="it limits an x86 CPU to AVX2")
def test_no_sum_overflows_without_vnni():
    code = """
from spanbert_fast import _cpu_ops
from tests.ops.test_int8 import *
torch.manual_seed(0)
_cpu_ops.use_vector_path("avx2")
print(int8.weight_levels(), error_with_outliers(False), error_with_outliers())
"""
    levels, by_onednn, by_ours = python("-c", code, ONEDNN_MAX_CPU_ISA="AVX2").stdout.split()
    assert levels == "63" and float(by_onednn) < 0.08 and float(by_ours) < 0.08

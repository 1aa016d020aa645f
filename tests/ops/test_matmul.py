"""The products in each library, the linear layers on them, and the weights' 16-bit copies."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from spanbert_fast import _cpu_ops
from spanbert_fast.ops import matmul as products
from spanbert_fast.ops.linear import linear, linear_and_residual
from spanbert_fast.ops.matmul import Library
from spanbert_fast.ops.precision import WeightCopies, padded_values_in, values_in
from tests.support.numerics import assert_as_exact_as_pytorch, strided

CPU = torch.device("cpu")
LIBRARIES = [
    (Library.DEFAULT, torch.float32),
    (Library.ONEDNN_FP32, torch.float32),
    (Library.CPP_FP32, torch.float32),
    (Library.ONEDNN_BF16, torch.bfloat16),
    (Library.EMULATED, torch.bfloat16),
    (Library.EMULATED, torch.float16),
]


def needs_avx2():
    if "avx2" not in _cpu_ops.vector_paths():
        pytest.skip("this CPU has no AVX2")


@pytest.fixture
def device():
    return CPU


@pytest.fixture(params=LIBRARIES, ids=lambda pair: f"{pair[0].name}-{pair[1]}")
def dtype(request, monkeypatch):
    """Any x86-64 CPU can run each of them, if slowly."""
    chosen, dtype = request.param
    if chosen is Library.ONEDNN_FP32 and not torch.backends.mkl.is_available():
        pytest.skip("this PyTorch has no MKL, so the rule never takes oneDNN for fp32")
    if chosen is Library.CPP_FP32:
        needs_avx2()
    monkeypatch.setattr(products, "library", lambda _, asked: chosen if asked == dtype else Library.DEFAULT)
    return dtype


@pytest.mark.parametrize("layout", [torch.clone, strided])
@pytest.mark.parametrize("tokens, width", [(37, 48), (1, 16), (0, 8), (5, 1), (3, 520), (101, 100)])
def test_linear_layers_with_a_residual(dtype, layout, tokens, width):
    def run(backend):
        def block(x, weight, bias, second):
            hidden, x = linear_and_residual(x, weight, bias, backend)
            return 2 * x + linear(hidden, second, None, backend)

        return block

    weights = [(torch.randn(width, width) / width**0.5).to(dtype).float() for _ in range(2)]
    assert_as_exact_as_pytorch(
        run("blas"),
        lambda x, weight, bias, second: 2 * x + (x @ weight.T + bias) @ second.T,
        [torch.randn(tokens, width).to(dtype), weights[0], torch.randn(width), weights[1]],
        plain=run("torch"),
        layout=layout,
    )


@pytest.mark.parametrize(
    "rows, depth, columns", [(1, 1, 1), (55, 259, 37), (7, 30, 275), (96, 16, 32)], ids="cpp-{}".format
)
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_our_kernel_is_exact_on_whole_numbers_with_any_threads(rows, depth, columns, transposed):
    needs_avx2()
    random = np.random.default_rng(0)
    a, b, start, bias = (
        random.integers(-9, 10, shape).astype(np.float32)
        for shape in ((rows, depth), (depth, columns), (rows, columns), columns)
    )
    a, b = (np.asfortranarray(x) if name in transposed else x for name, x in (("a", a), ("b", b)))
    for threads in (1, 6):
        written, added = np.full_like(start, np.nan), start.copy()
        _cpu_ops.matmul(a, b, written, bias, False, threads)
        _cpu_ops.matmul(a, b, added, None, True, threads)
        exact = a.astype(int) @ b.astype(int)
        assert np.array_equal(written, exact + bias) and np.array_equal(added, exact + start)


def test_sums_past_the_range_of_fp16_are_kept(dtype):
    a = torch.full((4, 300), 256, dtype=dtype)
    assert products.matmul_fp32(a, a.T).unique().tolist() == [300 * 256**2]


@pytest.mark.parametrize(
    "capabilities, dtype, expected",
    [
        ({"sse4a": True}, torch.float32, Library.CPP_FP32),
        ({"sse4a": True, "avx512_f": True}, torch.float32, Library.ONEDNN_FP32),
        ({"avx512_f": True}, torch.float32, Library.DEFAULT),
        ({"sse4a": True, "avx512_bf16": True}, torch.bfloat16, Library.ONEDNN_BF16),
        ({"amx_bf16": True}, torch.bfloat16, Library.ONEDNN_BF16),
        ({"avx512_f": True}, torch.bfloat16, Library.EMULATED),
        ({"amx_bf16": True}, torch.float16, Library.EMULATED),
        ({"sse4a": True}, torch.float64, Library.DEFAULT),
    ],
)
def test_the_rule(monkeypatch, capabilities, dtype, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(_cpu_ops, "THREADED", True)
    monkeypatch.setattr(_cpu_ops, "vector_paths", lambda: ["avx2"])
    for module in (torch.backends.mkl, torch.backends.mkldnn):
        monkeypatch.setattr(module, "is_available", lambda: True)
    assert products.library.__wrapped__(CPU, dtype) is expected


class RefusesCasts(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation is not torch.ops.aten._to_copy.default
        return operation(*args, **(kwargs or {}))


def test_copies_serve_a_weight_and_its_slices_until_they_are_refreshed():
    weight = torch.nn.Parameter(torch.randn(80, 6)[10:])
    copies, first = WeightCopies([weight], torch.bfloat16), weight.detach().bfloat16()
    with torch.no_grad():
        weight += 1
    with RefusesCasts():
        for part in (slice(None), slice(3, 9), (slice(None), slice(2, 5))):
            assert values_in(weight[part], torch.bfloat16).equal(first[part])
        padded = padded_values_in(weight, torch.bfloat16, 64)
    copies.refresh()
    assert padded.equal(torch.cat([weight.bfloat16(), first.new_zeros(58, 6)]))
    assert values_in(weight, torch.float16).equal(weight.half())

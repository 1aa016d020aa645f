"""Attention as a V100 runs it. Without a GPU, a stand-in takes the place of PyTorch's kernel between our gathers."""

import copy

import pytest
import torch

from spanbert_fast.ops.cases import Cases, Workload, leaves_of
from spanbert_fast.ops.checks import find_problem
from tests.support import efficient

pytestmark = pytest.mark.only("triton-fp16", "triton-fp32")


@pytest.mark.parametrize("query_lengths", [None, (5, 0, 2)])
@pytest.mark.parametrize("lengths, padding", [((24, 24, 24), 0), ((17, 1, 30), 0), ((17, 1, 30), 9), ((8, 8, 8), 8)])
def test_values_and_gradients_are_those_of_float64(backend, device, dtype, lengths, padding, query_lengths):
    case = Cases(Workload(device, dtype, 48, 3, 8, 8, 0.0, 0.0), lengths).attention(query_lengths, padding=padding)
    doubles = [copy.deepcopy(item).double() for item in case.inputs]
    expected = case.exact(*doubles)
    d_out = torch.randn_like(expected).to(dtype)
    with efficient.on_the_cpu():
        found = case.run("efficient", *case.inputs)
        gradients = torch.autograd.grad(found, leaves_of(case.inputs), d_out)
    tolerance = 4e-3 if dtype == torch.float16 else 2e-5
    for ours, exact in zip(
        (found, *gradients), (expected, *torch.autograd.grad(expected, doubles, d_out.double())), strict=True
    ):
        torch.testing.assert_close(ours.double(), exact, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("has_two_masks", [False, True])
def test_the_start_up_check_finds_passes_that_drop_different_weights(backend, device, dtype, has_two_masks):
    if has_two_masks and device.type == "cuda":
        pytest.skip("only the stand-in can be given that fault")

    def backward(*arguments, **options):
        return efficient.backward(*arguments[:12], arguments[12] + has_two_masks, *arguments[13:], **options)

    with efficient.on_the_cpu(backward):
        problem = find_problem("attention", "efficient", Workload(device, dtype, 32, 2, 8, 8, 0.1, 0.1))
    assert "disagrees" in problem if has_two_masks else problem is None

from itertools import accumulate

import pytest
import torch

from spanbert_fast.ops.sbo_head import Spans, gather_boundaries, gelu_norm, span_gelu_norm
from tests.support.numerics import Norm, assert_as_exact_as_pytorch, gelu, layer_norm, strided


def spans_of(lengths, device):
    """Each span's right boundary is the next one's left."""
    left = [0, *accumulate(length + 1 for length in lengths)]
    owners = [span for span, length in enumerate(lengths) for _ in range(length)]
    positions = [position for length in lengths for position in range(length)]
    fields = (left[:-1], left[1:], [0, *accumulate(lengths)], owners, positions)
    return Spans(*(torch.tensor(values, dtype=torch.int32, device=device) for values in fields))


def formula(x, bias, gain, shift):
    return layer_norm(gelu(x + bias), gain, shift)


@pytest.mark.parametrize("layout", [torch.clone, strided])
@pytest.mark.parametrize("lengths, width", [([1], 768), ([3, 1, 2] * 7, 100), ([], 64)])
def test_boundary_gather_adds_the_gradients_of_a_shared_boundary(backend, device, dtype, layout, lengths, width):
    spans = spans_of(lengths, device)
    states = torch.randn(sum(lengths) + len(lengths) + 3, width, device=device, dtype=dtype)
    assert_as_exact_as_pytorch(
        lambda x: gather_boundaries(x, spans, backend),
        lambda x: torch.hstack([x[spans.left_queries], x[spans.right_queries]]),
        [states],
        layout=layout,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "rows, width, layout", [(1, 768, torch.clone), (21, 1000, strided), (150, 128, torch.clone), (0, 64, torch.clone)]
)
def test_gelu_norm(backend, device, dtype, rows, width, layout):
    def run(backend):
        return lambda x, bias, gain, shift: gelu_norm(x, bias, Norm(weight=gain, bias=shift), backend)

    inputs = [2 * torch.randn(rows, width, device=device, dtype=dtype), *torch.randn(3, width, device=device)]
    assert_as_exact_as_pytorch(run(backend), formula, inputs, plain=run("torch"), layout=layout)


@pytest.mark.slow
@pytest.mark.parametrize(
    "lengths, width, layout",
    [([1], 1024, torch.clone), ([3, 40, 1, 0, 7], 200, strided), ([2] * 9, 768, torch.clone), ([], 64, torch.clone)],
)
def test_first_stage_with_a_span_longer_than_the_table(backend, device, dtype, lengths, width, layout):
    spans = spans_of(lengths, device)

    def run(backend):
        return lambda x, table, bias, gain, shift: span_gelu_norm(
            x, table, spans, bias, Norm(weight=gain, bias=shift), backend
        )

    def exact(x, table, *parameters):
        return formula(x[spans.target_spans] + table[spans.target_positions.clamp(max=31)], *parameters)

    activations = [torch.randn(rows, width, device=device, dtype=dtype) for rows in (len(lengths), 32)]
    inputs = [*activations, *torch.randn(3, width, device=device)]
    assert_as_exact_as_pytorch(run(backend), exact, inputs, plain=run("torch"), layout=layout)

from itertools import pairwise

import pytest
import torch

from spanbert_fast.ops.attention import local_attention
from tests.ops.test_attention import gpu_has_the_kernel, sequences_of  # noqa: F401
from tests.support.numerics import assert_as_exact_as_pytorch, dropout_factors, value_and_gradients


def formula(q, k, v, query_tokens, query_sequences, key_sequences, window, dropout=0.0):
    """Sequence by sequence with a dense mask, in the inputs' own type."""
    factors = dropout_factors(dropout, q.shape[1], len(q), len(k), q.device).to(q.dtype)
    output = torch.zeros_like(q)
    bounds = zip(pairwise(query_sequences.offsets.tolist()), pairwise(key_sequences.offsets.tolist()), strict=True)
    for (q0, q1), (k0, k1) in bounds:
        is_far = (query_tokens[q0:q1, None] - torch.arange(k0, k1, device=q.device)).abs() > window
        scores = torch.einsum("qhd,khd->hqk", q[q0:q1], k[k0:k1]) / q.shape[2] ** 0.5
        weights = scores.masked_fill(is_far, -torch.inf).softmax(-1)
        output[q0:q1] = torch.einsum("hqk,khd->qhd", weights * factors[:, q0:q1, k0:k1], v[k0:k1])
    return output


def every_token_asks(backend, device, dtype, lengths, window, dropout=0.0, shape=(2, 16)):
    """The op, its formula and their inputs."""
    sequences = sequences_of(lengths, device, padding=3)
    tokens = torch.arange(sequences.tokens, device=device)
    return (
        lambda x: local_attention(x, sequences, window, dropout, backend),
        lambda x: formula(*x.unbind(1), tokens, sequences, sequences, window, dropout),
        [torch.randn(sequences.tokens, 3, *shape, device=device, dtype=dtype)],
    )


def some_tokens_ask(backend, device, dtype, window, dropout=0.0):
    """The first sequence's queries leave a gap of several blocks, the second has none, the third's are not in order."""
    sequences = sequences_of([290, 4, 100], device, padding=3)
    chosen = [[*range(0, 70), 250, 289], [], [393, 294, 350]]
    query_sequences = sequences_of([len(part) for part in chosen], device, padding=2)
    tokens = torch.tensor([*chosen[0], *chosen[2], 0, 0], device=device)
    return (
        lambda kv, q: local_attention(kv, sequences, window, dropout, backend, (q, query_sequences), tokens),
        lambda kv, q: formula(q, *kv.unbind(1), tokens, query_sequences, sequences, window, dropout),
        [torch.randn(*shape, 1, 32, device=device, dtype=dtype) for shape in ((sequences.tokens, 2), (len(tokens),))],
    )


def test_the_published_window_past_its_reach_and_within_it(backend, device, dtype):
    assert_as_exact_as_pytorch(*every_token_asks(backend, device, dtype, [1, 65, 0, 275], 64, shape=(1, 64)))


@pytest.mark.only("triton-fp16", "cpp", "avx512", "avx2", "portable")
@pytest.mark.parametrize("window, dropout", [(0, 0.0), (5, 0.2), (1000, 0.0)])
def test_odd_windows_and_heads(backend, device, dtype, window, dropout):
    assert_as_exact_as_pytorch(*every_token_asks(backend, device, dtype, [97, 8], window, dropout, (2, 26)))


@pytest.mark.only("triton-fp16", "cpp", "avx512", "avx2", "portable")
@pytest.mark.parametrize("window, dropout", [(3, 0.0), (64, 0.2)])
def test_fewer_queries_than_keys(backend, device, dtype, window, dropout):
    assert_as_exact_as_pytorch(*some_tokens_ask(backend, device, dtype, window, dropout))


@pytest.mark.only("cpp")
def test_every_length_around_the_cpu_s_tiles(backend, device, dtype):
    for window in (7, 16):
        assert_as_exact_as_pytorch(*every_token_asks(backend, device, dtype, range(40, 115), window, shape=(1, 8)))


@pytest.mark.only("triton-fp16", "cpp-fp32")
def test_blocks_outside_the_window_are_never_multiplied(backend, device, dtype):
    """A mask would turn their NaN into a weight of zero, and zero times NaN would show."""
    projected = torch.randn(400, 3, 1, 16, device=device, dtype=dtype)
    projected[-10:] = projected[:10] = torch.nan
    sequences = sequences_of([400], device)
    for result in value_and_gradients(lambda x: local_attention(x, sequences, 8, 0.0, backend), [projected]):
        assert result[160:240].isfinite().all()


@pytest.mark.only("cpp-fp32")
def test_the_cpu_refuses_a_query_outside_its_sequence(backend, device):
    sequences, queries = sequences_of([4, 4], device), (torch.zeros(2, 1, 8), sequences_of([1, 1], device))
    with pytest.raises(ValueError, match="wrong type, shape or layout"):
        local_attention(torch.zeros(8, 2, 1, 8), sequences, 2, 0.0, backend, queries, torch.tensor([5, 6]))


@pytest.mark.only("triton-fp32")  # For its device.
@pytest.mark.parametrize("window", [0, 5, 16, 64, 1000])
def test_the_banded_reference_matches_the_formula(device, window):
    for ours, exact, inputs in (
        every_token_asks("torch", device, torch.float64, [1, 65, 0, 150], window),
        some_tokens_ask("torch", device, torch.float64, window),
    ):
        torch.testing.assert_close(value_and_gradients(ours, inputs), value_and_gradients(exact, inputs))

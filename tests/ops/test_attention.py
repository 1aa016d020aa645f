from itertools import accumulate, pairwise

import pytest
import torch

from spanbert_fast.ops.attention import attention
from spanbert_fast.ops.sequences import Sequences
from tests.support.numerics import assert_as_exact_as_pytorch, dropout_factors, strided, value_and_gradients


@pytest.fixture(autouse=True)
def gpu_has_the_kernel(device):
    if device.type == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("the attention kernel is for sm_80 and later")


def sequences_of(lengths, device, padding=0):
    offsets = torch.tensor([0, *accumulate(lengths)], dtype=torch.int32, device=device)
    return Sequences(offsets, max(1, *lengths), sum(lengths) + padding, padding)


def formula(q, k, v, query_sequences, key_sequences, dropout=0.0):
    """Attention sequence by sequence, in the inputs' own type, with the documented dropout mask."""
    factors = dropout_factors(dropout, q.shape[1], len(q), len(k), q.device).to(q.dtype)
    output = torch.zeros_like(q)
    bounds = zip(pairwise(query_sequences.offsets.tolist()), pairwise(key_sequences.offsets.tolist()), strict=True)
    for (q0, q1), (k0, k1) in bounds:
        weights = (torch.einsum("qhd,khd->hqk", q[q0:q1], k[k0:k1]) / q.shape[2] ** 0.5).softmax(-1)
        output[q0:q1] = torch.einsum("hqk,khd->qhd", weights * factors[:, q0:q1, k0:k1], v[k0:k1])
    return output


def check_self_attention(backend, sequences, projected, dropout=0.0, **options):
    assert_as_exact_as_pytorch(
        lambda x: attention(x, sequences, dropout, backend),
        lambda x: formula(*x.unbind(1), sequences, sequences, dropout),
        [projected],
        **options,
    )


@pytest.mark.slow
@pytest.mark.parametrize("dropout", [0.0, 0.1])
def test_sequences_of_1_17_and_512_tokens_and_an_empty_one(backend, device, dtype, dropout):
    sequences = sequences_of([1, 17, 0, 512], device)
    check_self_attention(
        backend, sequences, torch.randn(sequences.tokens, 3, 1, 64, device=device, dtype=dtype), dropout
    )


@pytest.mark.slow
@pytest.mark.parametrize("heads, size", [(3, 26), (2, 8), (1, 128)])
def test_odd_heads_with_strided_inputs_and_filler(backend, device, dtype, heads, size):
    sequences = sequences_of([65, 3], device, padding=5)
    projected = torch.randn(sequences.tokens, 3, heads, size, device=device, dtype=dtype)
    check_self_attention(backend, sequences, projected, layout=strided)


def test_more_filler_than_the_programs_zero_in_one_turn(backend, device, dtype):
    sequences = sequences_of([3, 2], device, padding=150)
    check_self_attention(backend, sequences, torch.randn(sequences.tokens, 3, 2, 16, device=device, dtype=dtype))


@pytest.mark.slow
def test_dropout_has_one_mask_forward_and_backward(backend, device, dtype):
    sequences = sequences_of([130, 9], device)
    check_self_attention(backend, sequences, torch.randn(sequences.tokens, 3, 2, 64, device=device, dtype=dtype), 0.1)


@pytest.mark.slow
@pytest.mark.parametrize("query_lengths, dropout", [([5, 0, 33], 0.0), ([5, 0, 33], 0.3), ([0, 0, 0], 0.1)])
def test_fewer_queries_than_keys(backend, device, dtype, query_lengths, dropout):
    sequences, query_sequences = (
        sequences_of([70, 4, 40], device, padding=3),
        sequences_of(query_lengths, device, padding=2),
    )
    keys_values = torch.randn(sequences.tokens, 2, 2, 32, device=device, dtype=dtype)
    queries = torch.randn(query_sequences.tokens, 2, 32, device=device, dtype=dtype)
    assert_as_exact_as_pytorch(
        lambda kv, q: attention(kv, sequences, dropout, backend, (q, query_sequences)),
        lambda kv, q: formula(q, *kv.unbind(1), query_sequences, sequences, dropout),
        [keys_values, queries],
    )


@pytest.mark.only("triton-fp16", "cpp-fp32")
@pytest.mark.parametrize("sign", [1, -1])
def test_scores_beyond_the_range_of_fp16_stay_close_to_exact(backend, device, dtype, sign):
    sequences = sequences_of([70], device)
    projected = torch.randn(70, 3, 1, 64, device=device)
    projected[:, 0, 0, 0], projected[:, 1, 0, 0] = 300, sign * 300
    projected = projected.to(dtype)
    assert (projected[:, 0, 0].float() @ projected[:, 1, 0].float().T).abs().min() > 65504
    ours = value_and_gradients(lambda x: attention(x, sequences, 0.0, backend), [projected])
    exact = value_and_gradients(lambda x: formula(*x.unbind(1), sequences, sequences), [projected.double()])
    for our, truth in zip(ours, exact, strict=True):
        assert (our - truth).norm() < 0.01 * truth.norm()


@pytest.mark.only("triton-fp32")  # For its device.
@pytest.mark.parametrize("lengths, padding", [([1, 17, 0, 40], 0), ([8, 8], 0), ([8, 5], 3)])
def test_the_reference_matches_the_formula(device, lengths, padding):
    sequences, query_sequences = (
        sequences_of(lengths, device, padding),
        sequences_of([length // 3 for length in lengths], device, padding),
    )
    inputs = [
        torch.randn(shape, device=device).double()
        for shape in ((sequences.tokens, 3, 2, 8), (query_sequences.tokens, 2, 8))
    ]

    def both(function):
        return value_and_gradients(lambda x, q: torch.cat(function(x, q)), inputs)

    torch.testing.assert_close(
        both(
            lambda x, q: [
                attention(x, sequences, 0, "torch"),
                attention(x[:, 1:], sequences, 0, "torch", (q, query_sequences)),
            ]
        ),
        both(
            lambda x, q: [
                formula(*x.unbind(1), sequences, sequences),
                formula(q, x[:, 1], x[:, 2], query_sequences, sequences),
            ]
        ),
    )

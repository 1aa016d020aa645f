"""PyTorch's memory-efficient attention has no CPU kernel. This one keeps its contract, in float64."""

from contextlib import contextmanager

import torch


def _attend(query, key, value, bias, dropout, seed):
    assert all(part.stride(-1) == 1 and part.stride(1) % 8 == 0 for part in (query, key, value))
    scores = torch.einsum("bqhd,bkhd->bhqk", query.double(), key.double()) * query.shape[-1] ** -0.5
    if bias is not None:
        assert bias.shape == scores.shape and bias.dtype == query.dtype
        assert bias.stride(3) == 1 and all(stride % 8 == 0 for stride in bias.stride()[:3])
        scores = scores + bias
    draws = torch.rand(scores.shape, generator=torch.Generator().manual_seed(int(seed)))
    return scores.softmax(-1), (draws >= dropout) / (1 - dropout)


def _forward(query, key, value, bias, query_offsets, key_offsets, _, __, dropout, mask_type, keeps_lse=False):
    assert query_offsets is None and key_offsets is None and mask_type == 0
    seed = torch.randint(2**31, ()) if dropout else torch.tensor(0)
    weights, kept = _attend(query, key, value, bias, dropout, seed)
    out = torch.einsum("bhqk,bkhd->bqhd", weights * kept, value.double()).to(query.dtype).contiguous()
    return out, torch.zeros(int(keeps_lse)), seed, torch.tensor(0), query.shape[1], key.shape[1]


def backward(d_out, query, key, value, bias, out, *rest, shared_storage_dqdkdv=False):
    _, _, queries, keys, lse, dropout, seed, _, _, wants_bias = rest
    assert (queries, keys) == (query.shape[1], key.shape[1]) and len(lse) and not wants_bias and out.is_contiguous()
    weights, kept = _attend(query, key, value, bias, dropout, seed)
    d_weights = torch.einsum("bqhd,bkhd->bhqk", d_out.double(), value.double()) * kept
    d_scores = weights * (d_weights - (weights * d_weights).sum(-1, keepdim=True)) * query.shape[-1] ** -0.5
    gradients = [
        torch.einsum("bhqk,bkhd->bqhd", d_scores, key.double()).to(query.dtype).contiguous(),
        torch.einsum("bhqk,bqhd->bkhd", d_scores, query.double()).to(query.dtype).contiguous(),
        torch.einsum("bhqk,bqhd->bkhd", weights * kept, d_out.double()).to(query.dtype).contiguous(),
    ]
    return *(torch.stack(gradients, 2).unbind(2) if shared_storage_dqdkdv else gradients), torch.empty(0)


@contextmanager
def on_the_cpu(backward=backward):
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_efficient_attention_forward", _forward, "CPU")
        library.impl("_efficient_attention_backward", backward, "CPU")
        yield

"""ModernBERT's encoder against Transformers', and what it costs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import ElectraConfig, ModernBertConfig, ModernBertModel

from spanbert_fast.model.batch import Queries, from_ids
from spanbert_fast.model.bert import BertEncoder
from spanbert_fast.model.configs import spec_of
from spanbert_fast.model.flops import encoder_flops
from spanbert_fast.model.modernbert import ModernBertEncoder
from spanbert_fast.model.network import workload_of
from spanbert_fast.ops.backend import Backends, fused
from spanbert_fast.ops.checks import check_cases
from spanbert_fast.ops.sequences import Sequences
from tests.support.models import scrambled

CPU = torch.device("cpu")
LENGTHS, SELECTED = (90, 7, 33), ([0, 3, 4, 60, 89], [], [1, 32])


def config_of(layers=3, **changes):
    """Layers 0 and 3 are global."""
    settings = {"vocab_size": 50, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 40}
    tokens = dict.fromkeys([f"{name}_token_id" for name in ("pad", "bos", "eos", "cls", "sep")], 0)
    return ModernBertConfig(num_hidden_layers=layers, **settings | tokens | {"local_attention": 10} | changes)


def both(config, device):
    """Their parameters are in the same order."""
    torch.manual_seed(0)
    theirs = scrambled(ModernBertModel._from_config(config, attn_implementation="eager"))
    ours = ModernBertEncoder(spec_of(config))
    ours.load_state_dict(dict(zip(ours.state_dict(), theirs.state_dict().values(), strict=True)))
    return ours.to(device), theirs.to(device)


def batch_of(lengths, selected, device):
    """The ids of each sequence, the packed tokens and their queries. Both end in padding, as on a GPU."""
    ids = [np.random.default_rng(length).integers(1, 50, length) for length in lengths]
    tokens = from_ids(ids, None, device)
    with_padding = (torch.nn.functional.pad(part, (0, 3)) for part in (tokens.ids, tokens.positions))
    sequences = replace(tokens.sequences, tokens=tokens.sequences.tokens + 3, padding=tokens.sequences.padding + 3)
    tokens = type(tokens)(*with_padding, sequences)
    if selected is None:
        return ids, tokens, None
    index = [sum(lengths[:number]) + position for number, chosen in enumerate(selected) for position in chosen]
    offsets = torch.tensor(np.cumsum([0, *map(len, selected)]), dtype=torch.int32, device=device)
    sequences = Sequences(offsets, max(map(len, selected)), len(index) + 2, 2)
    return ids, tokens, Queries(torch.tensor([*index, 0, 0], dtype=torch.int32, device=device), sequences)


def with_gradients(states, model):
    d_states = torch.randn(states.shape, generator=torch.Generator().manual_seed(1)).to(states)
    return [states, *torch.autograd.grad(states, list(model.parameters()), d_states)]


def largest_error(config, lengths, selected, backends, device, dtype=torch.float32):
    """Of the states and of each gradient, relative to its largest value."""
    ours, theirs = both(config, device)
    ids, tokens, queries = batch_of(lengths, selected, device)
    padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(part, device=device) for part in ids], batch_first=True)
    expected = theirs(padded, padded != 0).last_hidden_state[padded != 0]
    expected = expected if queries is None else expected[queries.index[:-2]]
    with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
        found = ours(tokens, queries, backends)[: len(expected)]
    assert found.dtype == dtype
    pairs = zip(with_gradients(found, ours), with_gradients(expected, theirs), strict=True)
    return max(((our - their).abs().max() / their.abs().max()).item() for our, their in pairs)


@pytest.fixture(params=["torch", "cpp", pytest.param("triton", marks=pytest.mark.slow)])
def backend(request):
    if request.param == "triton":
        request.getfixturevalue("triton")
    return request.param


@pytest.fixture
def device(backend, device):
    return CPU if backend == "cpp" else device


@pytest.fixture
def backends(backend, device):
    chosen = Backends() if backend == "torch" else fused(backend)
    is_old_gpu = device.type == "cuda" and torch.cuda.get_device_capability() < (8, 0)
    return replace(chosen, attention="torch", local_attention="torch") if is_old_gpu else chosen


@pytest.mark.parametrize("layers, selected", [(2, None), (2, SELECTED), (4, SELECTED)], ids=["all", "local", "global"])
def test_states_and_gradients_equal_transformers(backends, device, layers, selected):
    assert largest_error(config_of(layers), LENGTHS, selected, backends, device) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("backends", [Backends(), fused("cpp")], ids=["torch", "cpp"])
def test_the_published_window_and_heads_at_late_positions(backends):
    config = config_of(2, hidden_size=64, num_attention_heads=1, local_attention=128)
    assert largest_error(config, (2100, 130), None, backends, CPU) < 1e-4


@pytest.mark.parametrize("backends", [Backends(), fused("cpp")], ids=["torch", "cpp"])
def test_bf16_stays_close(backends):
    assert largest_error(config_of(), LENGTHS, SELECTED, backends, CPU, torch.bfloat16) < 0.1


@pytest.mark.parametrize("backends", [Backends(), fused("cpp")], ids=["torch", "cpp"])
def test_recomputing_changes_nothing_even_with_dropout(backends):
    encoder, _ = both(config_of(attention_dropout=0.1, mlp_dropout=0.1, embedding_dropout=0.1), CPU)
    _, tokens, queries = batch_of(LENGTHS, SELECTED, CPU)
    results = []
    for encoder.recomputes in (False, True):
        torch.manual_seed(0)
        results.append(with_gradients(encoder(tokens, queries, backends), encoder))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert not torch.allclose(results[0][0], encoder.eval()(tokens, queries, backends), atol=0.01)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_weights_of_another_type(dtype):
    (encoder, _), (_, tokens, _) = both(config_of(), CPU), batch_of(LENGTHS, None, CPU)
    expected = encoder(tokens, None, Backends())
    torch.testing.assert_close(encoder.to(dtype)(tokens, None, Backends()), expected.to(dtype), rtol=0, atol=0.2)


@pytest.mark.parametrize("selects", [False, True])
def test_pytorch_s_path_keeps_memory_linear_in_the_length(selects):
    def kept(length):
        _, tokens, queries = batch_of((length, 9), (range(0, length, 4), [1]) if selects else None, CPU)
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.numel()), lambda _: None):
            encoder(tokens, queries, Backends())
        return sum(sizes)

    encoder, _ = both(config_of(layer_types=["sliding_attention"] * 3, attention_dropout=0.1), CPU)
    assert kept(2048) < 8.1 * kept(256)


def counted_flops(encoder, lengths, selected):
    """PyTorch's count, which takes in the products outside attention."""
    _, tokens, queries = batch_of(lengths, selected, CPU)
    tokens = from_ids([np.ones(length, np.int32) for length in lengths], None, CPU)
    queries = Queries(queries.index[:-2], replace(queries.sequences, tokens=len(queries.index) - 2, padding=0))
    with FlopCounterMode(display=False) as counter:
        encoder(tokens, queries, Backends()).sum().backward()
    counts = counter.get_flop_counts()["Global"]
    return counts.get(torch.ops.aten.mm, 0) + counts.get(torch.ops.aten.addmm, 0)


def test_flops_count_the_gate_and_only_the_pairs_in_a_window():
    spec, lengths, queries = spec_of(config_of(4)), np.array([90, 4]), np.array([2, 1])
    near = sum(abs(i - j) <= 5 for length in lengths for i in range(length) for j in range(length))
    in_attention = 12 * spec.hidden_size * (lengths @ lengths + 2 * near + queries @ lengths)
    in_layers = counted_flops(ModernBertEncoder(spec), (90, 4), ([1, 2], [3]))
    assert encoder_flops(spec, lengths, queries) == in_layers + in_attention


def test_smaller_embeddings_are_counted_and_checked():
    config = ElectraConfig(vocab_size=50, embedding_size=16, hidden_size=32, num_hidden_layers=1, intermediate_size=40)
    spec, lengths, queries = spec_of(config), np.array([90, 4]), np.array([2, 1])
    in_layers = counted_flops(BertEncoder(spec), (90, 4), ([1, 2], [3]))
    assert encoder_flops(spec, lengths, queries) == in_layers + 12 * spec.hidden_size * (queries @ lengths)
    workload = workload_of(spec, CPU, torch.float32)
    for op, sizes in {"embedding_norm": {16}, "sbo_head": {16, 32}}.items():
        assert {case.inputs[0].shape[1] for case in check_cases(op, workload, False)} == sizes

"""Each op on random inputs of a model's shape, for checking its kernels and for timing them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from spanbert_fast.kernels.arguments import ADAM_BETAS, ADAM_EPS, AdamStep, AdamTensors
from spanbert_fast.ops.attention import attention, local_attention
from spanbert_fast.ops.backend import Backend, launchers
from spanbert_fast.ops.cross_entropy import NO_LABEL, linear_cross_entropy
from spanbert_fast.ops.dropout import draw_dropout, keep_factors
from spanbert_fast.ops.gelu import gated_gelu_linear, gelu_linear
from spanbert_fast.ops.linear import linear, linear_and_residual
from spanbert_fast.ops.norm import embedding_norm, pre_norm, residual_norm
from spanbert_fast.ops.rotary import angles_at, rotary_linear
from spanbert_fast.ops.sbo_head import Spans, gather_boundaries, gelu_norm, span_gelu_norm
from spanbert_fast.ops.sequences import Sequences


@dataclass(frozen=True)
class Workload:
    """What the kernels are compiled for."""

    device: torch.device
    dtype: torch.dtype
    hidden_size: int
    heads: int
    intermediate_size: int
    vocab_size: int
    dropout: float
    attention_dropout: float
    embedding_size: int | None = None
    """If it is not the hidden size."""
    windows: tuple[int, ...] = (64,)
    """Those of the local layers, each once."""


@dataclass(frozen=True)
class Case:
    run: Callable[..., Tensor]
    """Takes the back end, then the inputs."""
    inputs: Sequence[Tensor | nn.LayerNorm]
    exact: Callable[..., Tensor] | None = None
    """Takes the inputs in float64, and uses the kernels' dropout mask. Without dropout, the reference does."""


def leaves_of(inputs: Sequence[Any]) -> list[Tensor]:
    return [leaf for item in inputs for leaf in (item.parameters() if isinstance(item, nn.Module) else [item])]


def both_passes(workload: Workload, function: Callable[..., Tensor], *inputs: Any) -> Callable[[], None]:
    """A call to time: `function` forward and backward, in the workload's precision."""

    def run() -> None:
        with torch.autocast(workload.device.type, workload.dtype, enabled=workload.dtype != torch.float32):
            output = function(*inputs)
        torch.autograd.grad(output, leaves_of(inputs), output.detach(), allow_unused=True)

    return run


def adamw_results(backend: Backend, device: torch.device, dtype: torch.dtype) -> Iterator[tuple[Tensor, Tensor]]:
    """What an update leaves, beside its formula in float64: in whole blocks, a part of one, and off a 16-byte line."""
    lr, weight_decay, divisor, applied = 0.5, 0.3, 4.0, 2
    weights, expected = [], []
    for size, shift in ((5000, 0), (5000, 1), (3, 0)):
        weight, gradient, mean, square = (torch.rand(size + shift, device=device)[shift:] for _ in range(4))
        copy = torch.zeros_like(weight, dtype=dtype) if dtype.itemsize == 2 and size > 3 else None
        rate = torch.tensor(lr, device=device)
        weights.append(AdamTensors(weight, gradient, mean, square, copy, rate, weight_decay))
        moments = [
            moment.double().lerp((gradient.double() / divisor) ** power, 1 - beta)
            for moment, power, beta in zip((mean, square), (1, 2), ADAM_BETAS, strict=True)
        ]
        mean, square = (moment / (1 - beta ** (applied + 1)) for moment, beta in zip(moments, ADAM_BETAS, strict=True))
        expected.append([weight.double() * (1 - lr * weight_decay) - lr * mean / (square.sqrt() + ADAM_EPS), *moments])
    for overflow in (1.0, 0.0):
        scalars = (torch.tensor(value, device=device) for value in (applied, divisor, overflow))
        launchers("adamw", backend).adamw(weights, AdamStep(*scalars))
    for tensors, (weight, mean, square) in zip(weights, expected, strict=True):
        yield from [(tensors.weight, weight), (tensors.mean, mean), (tensors.square, square)]
        if tensors.copy is not None:
            yield tensors.copy, weight


class Cases:
    """One method for each op, named as it is."""

    def __init__(self, workload: Workload, lengths: Sequence[int]) -> None:
        self._workload, self._lengths, self._tokens = workload, lengths, sum(lengths)
        self._spans = max(2, self._tokens // 27)  # Of four targets each: 15% of the tokens.

    def _random(self, *shape: int, size: float = 1.0, dtype: torch.dtype = torch.float32) -> Tensor:
        return (size * torch.randn(shape, device=self._workload.device)).to(dtype).requires_grad_()

    def _activations(self, *shape: int) -> Tensor:
        return self._random(*shape, dtype=self._workload.dtype)

    def _integers(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.int32, device=self._workload.device)

    def _positions(self) -> Tensor:
        return self._integers([position for length in self._lengths for position in range(length)])

    def _norm(self, has_shift: bool = True) -> nn.LayerNorm:
        norm = nn.LayerNorm(self._workload.hidden_size, 1e-12, bias=has_shift, device=self._workload.device)
        nn.init.normal_(norm.weight, 1, 0.3)
        if has_shift:
            nn.init.normal_(norm.bias)
        return norm

    def _dropped(self, x: Tensor, probability: float) -> Tensor:
        if not probability:
            return x
        matrices, rows, columns = x.view(-1, *x.shape[-2:]).shape
        factors = keep_factors(draw_dropout(probability, matrices * rows, matrices * columns, x.device), matrices)
        return x * factors.view_as(x)

    def linear(self) -> Case:
        """With a bias and a residual, and then with neither."""
        hidden_size = self._workload.hidden_size

        def run(backend: Backend, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
            hidden, x = linear_and_residual(x, weight, bias, backend)
            return linear(hidden, weight, None, backend) * x

        weight = self._random(hidden_size, hidden_size, size=hidden_size**-0.5)
        return Case(run, [self._activations(self._tokens, hidden_size), weight, self._random(hidden_size)])

    def embedding_norm(self, has_types: bool = False) -> Case:
        w = self._workload
        positions = self._positions()
        type_ids = torch.randint_like(positions, 2 if has_types else 1)
        ids = (torch.randint_like(positions, w.vocab_size), positions, type_ids if has_types else None)

        def run(backend: Backend, tokens: Tensor, positions: Tensor, types: Tensor, norm: nn.LayerNorm) -> Tensor:
            return embedding_norm((tokens, positions, types), ids, norm, w.dropout, w.dtype, backend)

        def exact(tokens: Tensor, positions: Tensor, types: Tensor, norm: nn.LayerNorm) -> Tensor:
            return self._dropped(norm(tokens[ids[0]] + positions[ids[1]] + types[type_ids]), w.dropout)

        tables = [self._random(count, w.hidden_size) for count in (w.vocab_size, max(self._lengths), 2)]
        return Case(run, [*tables, self._norm()], exact)

    def attention(
        self, query_lengths: Sequence[int] | None = None, window: int | None = None, padding: int = 0
    ) -> Case:
        """With `query_lengths`, the last layer's form, in which the queries are a tensor of their own."""
        w, size = self._workload, self._workload.hidden_size // self._workload.heads
        sequences, query_sequences = (
            Sequences(self._integers([0, *accumulate(lengths)]), max(lengths), sum(lengths) + padding, padding)
            for lengths in (self._lengths, query_lengths or self._lengths)
        )
        spread = zip(accumulate([0, *self._lengths]), self._lengths, query_lengths or self._lengths, strict=False)
        query_tokens = self._integers(
            [start + i * keys // count for start, keys, count in spread for i in range(count)] + [0] * padding
        )

        def run(backend: Backend, projected: Tensor, q: Tensor | None = None) -> Tensor:
            queries = None if q is None else (q, query_sequences)
            if window is None:
                return attention(projected, sequences, w.attention_dropout, backend, queries)
            tokens = None if q is None else query_tokens
            return local_attention(projected, sequences, window, w.attention_dropout, backend, queries, tokens)

        def exact(projected: Tensor, q: Tensor | None = None) -> Tensor:
            scores = torch.einsum("qhd,khd->hqk", projected[:, 0] if q is None else q, projected[:, -2]) * size**-0.5
            sequence_of_query = query_sequences.slots // query_sequences.longest
            is_hidden = sequence_of_query[:, None] != sequences.slots // sequences.longest
            if window is not None:
                is_hidden |= (query_tokens[:, None] - torch.arange(sequences.tokens, device=w.device)).abs() > window
            is_real = query_sequences.are_real[:, None]
            weights = scores.masked_fill(is_hidden & is_real, -torch.inf).softmax(-1) * is_real
            weights = self._dropped(weights, w.attention_dropout)
            return torch.einsum("hqk,khd->qhd", weights, projected[:, -1])

        shapes = [(sequences.tokens, 2), (query_sequences.tokens,)] if query_lengths else [(sequences.tokens, 3)]
        return Case(run, [self._activations(*shape, w.heads, size) for shape in shapes], exact)

    def local_attention(self) -> Case:
        return self.attention(window=self._workload.windows[0])

    def rotary(self, parts: int = 3) -> Case:
        """Three parts are queries, keys and values. The last layer projects the first alone, and the other two."""
        w, size = self._workload, self._workload.hidden_size // self._workload.heads
        angles, heads = angles_at(self._positions(), 1e4, size), w.heads * max(1, parts - 1)
        weight = self._random(parts * w.hidden_size, w.hidden_size, size=w.hidden_size**-0.5)
        inputs = [self._activations(self._tokens, w.hidden_size), weight]
        return Case(lambda backend, x, weight: rotary_linear(x, weight, angles, heads, backend), inputs)

    def pre_norm(self) -> Case:
        w = self._workload

        def run(backend: Backend, x: Tensor, stream: Tensor, norm: nn.LayerNorm) -> Tensor:
            return torch.add(*pre_norm(x, stream, norm, w.attention_dropout, backend))

        def exact(x: Tensor, stream: Tensor, norm: nn.LayerNorm) -> Tensor:
            stream = stream + self._dropped(x, w.attention_dropout)
            return stream + norm(stream)

        shape = (self._tokens, w.hidden_size)
        return Case(run, [self._activations(*shape), self._random(*shape), self._norm(has_shift=False)], exact)

    def gated_gelu(self) -> Case:
        w, inner = self._workload, self._workload.intermediate_size

        def exact(x: Tensor, weight: Tensor) -> Tensor:
            return self._dropped(nn.functional.gelu(x[:, :inner]) * x[:, inner:], w.dropout) @ weight.T

        inputs = [self._activations(self._tokens, 2 * inner), self._random(w.hidden_size, inner, size=inner**-0.5)]
        return Case(lambda backend, x, weight: gated_gelu_linear(x, weight, w.dropout, backend), inputs, exact)

    def residual_norm(self) -> Case:
        w = self._workload

        def run(backend: Backend, x: Tensor, bias: Tensor, residual: Tensor, norm: nn.LayerNorm) -> Tensor:
            return residual_norm(x, bias, residual, norm, w.dropout, backend)

        def exact(x: Tensor, bias: Tensor, residual: Tensor, norm: nn.LayerNorm) -> Tensor:
            return norm(residual + self._dropped(x + bias, w.dropout))

        x, residual = (self._activations(self._tokens, w.hidden_size) for _ in range(2))
        return Case(run, [x, self._random(w.hidden_size), residual, self._norm()], exact)

    def bias_gelu(self) -> Case:
        inner = self._workload.intermediate_size
        weight = self._random(self._workload.hidden_size, inner, size=inner**-0.5)
        inputs = [self._activations(self._tokens, inner), self._random(inner), weight]
        return Case(lambda backend, x, bias, weight: gelu_linear(x, bias, weight, backend), inputs)

    def sbo_head(self, spans: int | None = None) -> Case:
        hidden_size, count = self._workload.hidden_size, spans or self._spans
        sides = range(0, 5 * count + 1, 5)  # Each span's right boundary is the next one's left.
        targets = range(4 * count)
        fields = [
            sides[:-1],
            sides[1:],
            range(0, 4 * count + 1, 4),
            [i // 4 for i in targets],
            [i % 4 for i in targets],
        ]
        layout = Spans(*map(self._integers, fields))

        def run(backend: Backend, states: Tensor, table: Tensor, bias: Tensor, *norms: nn.LayerNorm) -> Tensor:
            left, right = gather_boundaries(states, layout, backend).chunk(2, dim=1)
            hidden = span_gelu_norm(left - right, table, layout, bias, norms[0], backend)
            return gelu_norm(hidden, bias, norms[1], backend)

        states, table = self._activations(sides[-1] + 1, hidden_size), self._activations(32, hidden_size)
        return Case(run, [states, table, self._random(hidden_size), self._norm(), self._norm()])

    def cross_entropy(self) -> Case:
        hidden_size, vocab_size = self._workload.hidden_size, self._workload.vocab_size
        scattered = (i * 7919 % vocab_size for i in range(4 * self._spans - 2))
        labels = self._integers([NO_LABEL, vocab_size - 1, *scattered])
        weight = self._random(vocab_size, hidden_size, size=hidden_size**-0.5)
        inputs = [self._activations(2, len(labels), hidden_size), weight, self._random(2, vocab_size)]
        return Case(lambda backend, x, weight, bias: linear_cross_entropy(x, weight, bias, labels, backend), inputs)

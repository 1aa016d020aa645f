"""A step's passes as CUDA graphs, one for each shape of batch, for models so small that launches dominate."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import torch
from torch import Tensor, nn

from spanbert_fast.training.passes import forward_backward
from spanbert_fast.training.world import World

_MOST_GRAPHS = 64  # Further shapes are rare, and run eagerly.


class Recorder:
    """All the CUDA calls. The graphs never run at the same time, so they share one memory pool."""

    def __init__(self) -> None:
        self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def warm_up(self, work: Callable[[], Tensor]) -> Tensor:
        """Run on the recording stream, so that compiling and first-use allocation are over before recording."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = work()
        torch.cuda.current_stream().wait_stream(self._stream)
        return result

    def record(self, work: Callable[[], object]) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        # The prefetching thread goes on copying batches meanwhile.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            work()
        return graph.replay


@dataclass(frozen=True)
class _Graph:
    replay: Callable[[], None]
    inputs: list[Tensor]
    losses: Tensor


class GraphedPasses:
    """The gradients live in one buffer at a fixed address, and one all-reduce follows the last pass."""

    def __init__(self, model: nn.Module, world: World, dtype: torch.dtype, compresses: bool) -> None:
        self._model, self._world, self._dtype = model, world, dtype
        self._parameters = list(model.parameters())
        # Each gradient starts on a 64-byte line, as the fused optimiser prefers.
        sizes = [p.numel() + -p.numel() % 16 for p in self._parameters]
        self._buffer = torch.zeros(sum(sizes), device=world.device)
        self._parts = self._buffer.split(sizes)
        self._halves = self._buffer.half() if compresses and world.is_distributed else None
        self._recorder = Recorder()
        self._seen: set[Hashable] = set()
        self._graphs: dict[Hashable, _Graph] = {}

    def run(self, inputs: Any, weights: Tensor, is_last: bool) -> Tensor:
        if self._parameters[0].grad is None:  # The optimiser has used them, so a step begins.
            self._buffer.zero_()
            for parameter, part in zip(self._parameters, self._parts, strict=True):
                parameter.grad = part[: parameter.numel()].view_as(parameter)
        losses = self._pass(inputs, weights)
        if is_last and self._world.is_distributed:
            self._sum_over_ranks()
        return losses

    def abandon_step(self) -> None:
        self._graphs.clear()
        self._sum_over_ranks()

    def close(self) -> None:
        del self._graphs, self._recorder, self._buffer, self._parts, self._halves
        torch.cuda.empty_cache()  # Only this gives the graphs' pool back.

    def _sum_over_ranks(self) -> None:
        if self._halves is None:
            self._world.sum(self._buffer)
        else:
            self._buffer.copy_(self._world.sum(self._halves.copy_(self._buffer)))

    def _pass(self, inputs: Any, weights: Tensor) -> Tensor:
        tensors = [weights]
        shape = _map_tensors(inputs, lambda tensor: _note(tensor, tensors))
        if shape not in self._graphs:
            if shape not in self._seen or len(self._graphs) >= _MOST_GRAPHS:
                self._seen.add(shape)
                return self._recorder.warm_up(lambda: forward_backward(self._model, inputs, weights, self._dtype))
            self._graphs[shape] = self._record(inputs, tensors)
        graph = self._graphs[shape]
        for fixed, tensor in zip(graph.inputs, tensors, strict=True):
            fixed.copy_(tensor)
        graph.replay()
        return graph.losses

    def _record(self, example: Any, tensors: list[Tensor]) -> _Graph:
        fixed, losses = [tensor.clone() for tensor in tensors], torch.zeros_like(tensors[0])

        def work() -> None:
            # Built anew, so that whatever the batch derives and caches is computed inside the graph.
            weights, *rest = fixed
            inputs = _map_tensors(example, lambda _: rest.pop(0))
            losses.copy_(forward_backward(self._model, inputs, weights, self._dtype))

        return _Graph(self._recorder.record(work), fixed, losses)


def _note(tensor: Tensor, tensors: list[Tensor]) -> Hashable:
    tensors.append(tensor)
    return tensor.shape, tensor.dtype


def _map_tensors(value: Any, function: Callable[[Tensor], Any]) -> Any:
    """A copy of a frozen dataclass, with `function` applied to the tensors in it, however deep."""
    if is_dataclass(value) and not isinstance(value, type):
        return type(value)(*(_map_tensors(getattr(value, field.name), function) for field in fields(value)))
    return function(value) if isinstance(value, Tensor) else value

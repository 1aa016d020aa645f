"""CUDA tensors with no GPU and no values. They take every CUDA branch, and refuse to mix with the CPU's tensors."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_leaves
from triton.runtime.jit import KernelInterface

from benchmarks.shapes_only import without_values

CUDA = torch.device("cuda", 0)


@torch.no_grad()
def _backward(output, gradient):
    """Autograd's engine wants a real CUDA stream, so this walks the graph in its place."""
    waiting, unvisited = Counter(), [output.grad_fn]
    while unvisited:
        for node, _ in unvisited.pop().next_functions:
            waiting[node] += 1
            if node is not None and waiting[node] == 1:
                unvisited.append(node)
    received, ready = {(output.grad_fn, output.output_nr): gradient}, [output.grad_fn]
    while ready:
        node = ready.pop()
        gradients = [received.pop((node, number), None) for number in range(len(node._input_metadata))]
        if hasattr(node, "variable"):
            node.variable.grad = gradients[0] if node.variable.grad is None else node.variable.grad + gradients[0]
            continue
        for (earlier, number), result in zip(node.next_functions, _results_of(node, gradients), strict=True):
            if earlier is not None and result is not None:
                wanted = earlier._input_metadata[number]
                assert result.device == CUDA, f"{node.name()} gave a gradient on {result.device}"
                result = result.sum_to_size(wanted.shape).to(wanted.dtype)
                received[earlier, number] = received.get((earlier, number), 0) + result
            waiting[earlier] -= 1
            if earlier is not None and not waiting[earlier]:
                ready.append(earlier)


def _results_of(node, gradients):
    """One for each of the node's edges. A function written in Python also gives one for each other argument."""
    in_python = isinstance(node, torch.autograd.function.BackwardCFunction)
    results = node.apply(*gradients) if in_python else node(*gradients)
    results = results if isinstance(results, tuple) else (results,)
    if not in_python:
        return results
    wanted = iter([result for result, is_wanted in zip(results, node.needs_input_grad, strict=True) if is_wanted])
    return [None if earlier is None else next(wanted) for earlier, _ in node.next_functions]


def _require_on_gpu(*arguments, **options):
    assert {value.device for value in tree_leaves((arguments, options)) if isinstance(value, torch.Tensor)} == {CUDA}


@contextmanager
def fake_cuda(launched):
    """`launched` gets the name of each Triton kernel, which is not run."""

    def launcher(kernel, grid):
        def launch(*arguments, **_):
            _require_on_gpu(arguments)
            assert all(0 < size < 2 ** (16 if axis else 31) for axis, size in enumerate(grid)), (kernel, grid)
            launched.append(kernel.fn.__name__)

        return launch

    patches = [
        patch.object(KernelInterface, "__getitem__", launcher),
        patch.object(torch.Tensor, "backward", _backward),
        patch.object(torch, "_fused_adamw_", _require_on_gpu),  # With a rate on the device, it has no fake version.
        patch.object(torch.Tensor, "pin_memory", lambda tensor: tensor),
        patch.object(torch.cuda, "default_generators", [torch.Generator()]),
        patch.object(torch.cuda, "is_bf16_supported", lambda: True),
        patch.object(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False),
        patch.object(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(multi_processor_count=132)),
        patch("spanbert_fast.kernels.attention._architecture", lambda: 90),
        *without_values(),
    ]
    with ExitStack() as stack:
        for change in patches:
            stack.enter_context(change)
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        yield

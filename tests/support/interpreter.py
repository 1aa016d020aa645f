"""Makes Triton's interpreter refuse stray accesses and integer overflow, and compute bf16 as a GPU does.

It also skips work that the interpreter repeats, which halves the tests' time.
"""

import operator
from dataclasses import replace

import numpy as np
import torch
import triton.language as tl
from triton.language.semantic import TritonSemantic
from triton.runtime import interpreter
from triton.runtime.interpreter import GridExecutor, InterpreterBuilder, TensorHandle, interpreter_builder

from spanbert_fast.kernels import adamw

_allowed = []  # The address ranges of the running kernel's tensors.
_in_tables = []  # Those of the tensors that it is given by their addresses.
_patched = {}  # In the running kernel: the language's modules that are already turned over to the interpreter.


def _wrap(owner, name):
    def install(replacement):
        original = getattr(owner, name)
        setattr(owner, name, lambda self, *args, **kwargs: replacement(original, self, *args, **kwargs))

    return install


def _extent(tensor):
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size() * (tensor.numel() > 0)


def _check(pointers, mask):
    addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
    if addresses.size:
        low, high = int(addresses.min()), int(addresses.max())
        if not any(start <= low and high < end for start, end in _allowed):
            raise IndexError("a kernel reached outside its tensors")


def _widened(handle):
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    return TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def make_strict():
    interpreter_builder.options = replace(interpreter_builder.options, debug=True)  # As TRITON_DEBUG=1 does.

    @_wrap(GridExecutor, "__call__")
    def launch(original, self, *args, **kwargs):
        _allowed[:] = [_extent(value) for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
        _allowed.extend(_in_tables)
        _patched.clear()
        return original(self, *args, **kwargs)

    @_wrap(interpreter, "_patch_lang")
    def patch_once(original, function):
        modules = tuple(function.__globals__.get(name) for name in ("tl", "core"))
        if modules not in _patched:
            _patched[modules] = original(function)
        return _patched[modules]

    @_wrap(TritonSemantic, "binary_op_sanitize_overflow_impl")
    def refuse_overflow(_, self, left, right, operation):
        kind = left.type.scalar
        if kind.int_bitwidth < 64:
            exact = getattr(operator, operation.__name__)(left.handle.data.astype(np.int64), right.handle.data)
            if exact.min() < kind.get_int_min_value() or exact.max() > kind.get_int_max_value():
                raise OverflowError(f"{kind} overflows in a kernel")

    update = adamw.adamw

    def note_tensors(weights, step):
        _in_tables[:] = [_extent(value) for tensors in weights for value in tensors if isinstance(value, torch.Tensor)]
        update(weights, step)
        _in_tables.clear()

    adamw.adamw = note_tensors

    @_wrap(InterpreterBuilder, "create_masked_load")
    def load(original, self, pointers, mask, *rest):
        _check(pointers, mask)
        return original(self, pointers, mask, *rest)

    def write(original, self, pointers, value, mask, *rest):
        _check(pointers, mask)
        return original(self, pointers, value, mask, *rest)

    _wrap(InterpreterBuilder, "create_masked_store")(write)

    @_wrap(InterpreterBuilder, "create_atomic_rmw")
    def atomic(original, self, operation, pointers, value, mask, *rest):
        _check(pointers, mask)
        return original(self, operation, pointers, value, mask, *rest)

    @_wrap(InterpreterBuilder, "cast_impl")
    def cast(original, self, source, target_type):
        if target_type.scalar != tl.bfloat16:
            return original(self, _widened(source), target_type)
        rounded = torch.tensor(np.asarray(source.data, np.float32)).bfloat16()
        return TensorHandle(rounded.view(torch.uint16).numpy(), tl.bfloat16)

    @_wrap(InterpreterBuilder, "create_dot")
    def dot(original, self, a, b, *rest):
        return original(self, _widened(a), _widened(b), *rest)

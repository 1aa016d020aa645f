"""The scheme of `int8` as nodes for ONNX Runtime. T counts tokens, I input features and O output features."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from spanbert_fast.ops.int8 import BLOCK, LEVELS, ZERO, hadamard

FUSED = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""
Weights = NDArray[np.float32]


class Nodes:
    """Collects nodes and their constants. A value is known by its name, and anything else given is a constant."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._numbers = count()
        self._stored: dict[Any, str] = {}
        self._rounded: dict[str, tuple[str, str]] = {}

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        name = self.name(op)
        given = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(op, given, [name], name, **attributes))
        return name

    def name(self, kind: str) -> str:
        return f"int8/{kind}_{next(self._numbers)}"

    def constant(self, value: Any) -> str:
        """Python's own numbers become fp32 or int64. Equal ones are stored once, as are ALBERT's shared weights."""
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        key = (array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest())
        if key not in self._stored:
            self._stored[key] = self.name("constant")
            self.constants.append(numpy_helper.from_array(array, self._stored[key]))
        return self._stored[key]

    @contextmanager
    def apart(self) -> Iterator[list[Any]]:
        """The nodes made meanwhile go into this list, for the body of a loop."""
        outer, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outer

    def rows(self, table_VD: Weights, ids: str) -> str:
        """Of a table that is stored in 8 bits, with a step for each row."""
        steps_V1 = np.abs(table_VD).max(1, keepdims=True).clip(1e-30) / LEVELS
        levels = self("Gather", np.rint(table_VD / steps_V1).astype(np.int8), ids)
        return self("Mul", self("Cast", levels, to=TensorProto.FLOAT), self("Gather", steps_V1, ids))

    def product(self, x_TI: str, weight_OI: Weights, mixed_by: int | None = None) -> str:
        """`mixed_by` is the size of the blocks, if x comes mixed already."""
        width = weight_OI.shape[1]
        block = mixed_by or block_for(width)
        if x_TI not in self._rounded:
            blocks = x_TI if mixed_by else self("MatMul", self("Reshape", x_TI, [-1, block]), hadamard(block).numpy())
            self._rounded[x_TI] = self._round(self("Reshape", blocks, [-1, width]))
        rounded_TI, steps_T1 = self._rounded[x_TI]
        levels_OI, steps_O = rounded_weights(mixed(weight_OI, block))
        sums_TO = self("MatMulIntegerToFloat", rounded_TI, levels_OI.T, 1.0, steps_O, np.uint8(ZERO), domain=FUSED)
        return self("Mul", sums_TO, steps_T1)

    def _round(self, x_TI: str) -> tuple[str, str]:
        largest_T1 = self("Max", self("ReduceMax", x_TI, [1]), self("Neg", self("ReduceMin", x_TI, [1])), 1e-30)
        steps_T1 = self("Div", largest_T1, float(LEVELS))
        steps_T = self("Reshape", steps_T1, [-1])
        zeros_T = self("Expand", np.uint8(ZERO), self("Shape", steps_T))
        return self("QuantizeLinear", x_TI, steps_T, zeros_T, axis=0), steps_T1

    def for_each_sequence(self, starts: Sequence[str], body: Any) -> str:
        """Joins what `body` makes of each one's rows. Each of `starts` is [sequences + 1], and gives it two bounds."""
        number, goes_on, earlier = (self.name(kind) for kind in ("number", "goes_on", "earlier"))
        with self.apart() as nodes:
            places = [self("Add", number, [offset]) for offset in (0, 1)]
            result = body(*([self("Gather", own, place) for place in places] for own in starts))
            outputs = self("Identity", goes_on), self("SequenceInsert", earlier, result)

        def flag(name: str) -> Any:
            return helper.make_tensor_value_info(name, TensorProto.BOOL, [])

        def results(name: str) -> Any:
            return helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)

        inputs = [helper.make_tensor_value_info(number, TensorProto.INT64, []), flag(goes_on), results(earlier)]
        graph = helper.make_graph(nodes, self.name("sequence"), inputs, [flag(outputs[0]), results(outputs[1])])
        sequences = self("Sub", self("Size", starts[0]), 1)
        return self("ConcatFromSequence", self("Loop", sequences, np.True_, self("SequenceEmpty"), body=graph), axis=1)


def block_for(width: int) -> int:
    return math.gcd(width, BLOCK)


def mixed(rows: Weights, block: int) -> Weights:
    return (rows.reshape(-1, block) @ hadamard(block).numpy()).reshape(rows.shape)


def rounded_weights(weight_OI: Weights) -> tuple[NDArray[np.int8], Weights]:
    """Without VNNI, a CPU adds each two neighbours' products in 16 bits. So no two weights add up to over 128."""
    pairs = weight_OI[:, :-1:2] + weight_OI[:, 1::2]
    steps_O = np.maximum(np.abs(weight_OI).max(1), np.abs(pairs).max(1, initial=1e-30)) / LEVELS
    return np.rint(weight_OI / steps_O[:, None]).astype(np.int8), steps_O

"""A part of an exported head that runs apart from the encoder, since its inputs depend on earlier results."""

from typing import Any

from spanbert_fast.inference.onnx_runtime import open_graph, run_graph
from spanbert_fast.inference.runtime import Logits


class SmallGraph:
    """It runs on its caller's thread, and so works in a forked process too. It is pickled whole."""

    def __init__(self, name: str, content: bytes) -> None:
        self._name, self._content = name, content
        self._session = open_graph(name, 1, content)

    def __reduce__(self) -> tuple[Any, ...]:
        return SmallGraph, (self._name, self._content)

    def __call__(self, **inputs: Any) -> Logits:
        return run_graph(self._name, self._session, inputs)

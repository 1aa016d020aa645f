"""A part of an exported head that runs apart from the encoder, since its inputs depend on earlier results."""

from typing import Any

from spanbert_fast.inference.onnx_runtime import import_onnxruntime
from spanbert_fast.inference.runtime import Logits
from spanbert_fast.io.errors import InputError, RunError, first_line


class SmallGraph:
    """It runs on its caller's thread, and so works in a forked process too. It is pickled whole."""

    def __init__(self, name: str, content: bytes) -> None:
        self._name, self._content = name, content
        onnxruntime = import_onnxruntime("an exported model")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no other base.
            raise InputError(
                f"{name}: ONNX Runtime {onnxruntime.__version__} cannot open it ({first_line(error)}). Upgrade that, "
                "or export the model again."
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return SmallGraph, (self._name, self._content)

    def __call__(self, **inputs: Any) -> Logits:
        try:
            return self._session.run(None, {given.name: inputs[given.name] for given in self._session.get_inputs()})[0]
        except Exception as error:
            raise RunError(f"{self._name}: ONNX Runtime cannot run it ({first_line(error)}).") from None

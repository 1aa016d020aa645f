"""Transformers' own model, in PyTorch, ONNX Runtime, OpenVINO or CTranslate2, in the place of our runtime.

So the peers have our tokenising, windows and decoding, and their batches are sorted over all the texts.
"""

import copy
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import local
from typing import Any

import numpy as np
import torch

from spanbert_fast.inference.onnx_runtime import graph_inputs, import_onnxruntime
from spanbert_fast.inference.runtime import Logits, by_length
from spanbert_fast.model.sequence import TokenSequence

Forward = Callable[[dict[str, Any]], Logits]


class PaddedRuntime:
    batch_tokens = 10**8

    def __init__(self, forward: Forward, batch_size: int, streams: int = 1) -> None:
        """So many `streams` of batches run at once."""
        self._forward, self._size = forward, batch_size
        self._map = ThreadPoolExecutor(streams).map if streams > 1 else map

    def logits(self, sequences: Sequence[TokenSequence]) -> list[Logits]:
        return by_length(sequences, self._run)

    def _run(self, sequences: list[TokenSequence]) -> Logits:
        def real_logits(inputs: dict[str, Any]) -> Logits:
            return self._forward(inputs)[inputs["attention_mask"] > 0]

        batches = (graph_inputs(sequences[at : at + self._size]) for at in range(0, len(sequences), self._size))
        return np.concatenate(list(self._map(real_logits, batches)))


def with_peer(predictor: Any, forward: Forward, batch_size: int, streams: int = 1) -> Any:
    peer = copy.copy(predictor)
    peer._runtime = PaddedRuntime(forward, batch_size, streams)
    return peer


class _Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.inputs = ["input_ids", "attention_mask", "token_type_ids"][: 2 + hasattr(model.config, "type_vocab_size")]

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        output = self.model(**dict(zip(self.inputs, inputs, strict=True)))
        return output.logits if "logits" in output else torch.stack([output.start_logits, output.end_logits], 2)


def in_pytorch(model: Any) -> Forward:
    module = _Logits(model).eval()
    return torch.inference_mode()(lambda given: module(*(torch.from_numpy(given[n]) for n in module.inputs)).numpy())


def _as_onnx(model: Any, path: Path, attention: str) -> list[str]:
    """Returns its inputs. The peers' optimisers know the older exporter's patterns best."""
    model = copy.deepcopy(model)
    model.set_attn_implementation(attention)
    module, example = _Logits(model).eval(), torch.ones(2, 9, dtype=torch.long).tril(7)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module, (example,) * len(module.inputs), path, input_names=module.inputs, output_names=["logits"],
            dynamic_axes={name: {0: "batch", 1: "length"} for name in module.inputs}, opset_version=17, dynamo=False,
        )  # fmt: skip
    return module.inputs


def in_onnx_runtime(model: Any, folder: Path) -> tuple[Callable[[int], Forward], dict[str, int]]:
    """Optimised, then with dynamic int8. The result takes the number of streams. The fusions are counted."""
    onnxruntime = import_onnxruntime("this peer")
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    plain, rounded = folder / "plain.onnx", folder / "int8.onnx"
    inputs = _as_onnx(model, plain, "eager")
    optimised = optimize_model(str(plain), "bert", model.config.num_attention_heads, model.config.hidden_size)
    optimised.save_model_to_file(str(plain))
    quantize_dynamic(plain, rounded, extra_options={"DefaultTensorType": 1})

    def with_streams(streams: int) -> Forward:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads() // streams
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Or it would slow whoever runs next.
        session = onnxruntime.InferenceSession(rounded, options, providers=["CPUExecutionProvider"])
        return lambda given: session.run(None, {name: given[name] for name in inputs})[0]

    return with_streams, {name: count for name, count in optimised.get_fused_operator_statistics().items() if count}


def in_openvino(model: Any, folder: Path, calibration: Sequence[dict[str, Any]]) -> Callable[[int], Forward]:
    """With NNCF's static int8, symmetric, which is its fastest. The result takes the number of streams."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Without it, they report to nobody.
    import nncf
    import openvino

    inputs, core = _as_onnx(model, folder / "openvino.onnx", "eager"), openvino.Core()
    samples = nncf.Dataset([{name: given[name] for name in inputs} for given in calibration])
    rounded = nncf.quantize(
        core.read_model(folder / "openvino.onnx"), samples, subset_size=len(calibration),
        model_type=nncf.ModelType.TRANSFORMER, preset=nncf.QuantizationPreset.PERFORMANCE,
    )  # fmt: skip

    def with_streams(streams: int) -> Forward:
        settings = {"NUM_STREAMS": streams, "INFERENCE_NUM_THREADS": torch.get_num_threads()}
        compiled, own = (
            core.compile_model(
                rounded, "CPU", settings | {"ENABLE_HYPER_THREADING": True, "ENABLE_CPU_PINNING": False}
            ),
            local(),
        )

        def forward(given: dict[str, Any]) -> Logits:
            if not hasattr(own, "request"):
                own.request = compiled.create_infer_request()
            return own.request.infer({name: given[name] for name in inputs})[0]

        return forward

    return with_streams


def in_ctranslate2(model: Any, name: str, folder: Path) -> Callable[[int], Forward]:
    """With int8. It runs only encoders, so the head is in NumPy. The result takes the number of streams."""
    import ctranslate2

    ctranslate2.converters.TransformersConverter(name).convert(str(folder / "ctranslate2"), quantization="int8")
    head = getattr(model, "qa_outputs", None) or model.classifier
    weight, bias = head.weight.detach().numpy().T, head.bias.detach().numpy()
    has_types = hasattr(model.config, "type_vocab_size")

    def with_streams(streams: int) -> Forward:
        ours = torch.get_num_threads()
        threads = {"inter_threads": streams, "intra_threads": ours // streams}
        encoder = ctranslate2.Encoder(str(folder / "ctranslate2"), compute_type="int8", **threads)
        torch.set_num_threads(ours)  # It has just set the OpenMP runtime that both use.

        def forward(given: dict[str, Any]) -> Logits:
            ids, types = (
                [row[mask > 0].tolist() for row, mask in zip(given[name], given["attention_mask"], strict=True)]
                for name in ("input_ids", "token_type_ids")
            )
            states = encoder.forward_batch(ids, token_type_ids=types if has_types else None).last_hidden_state
            return np.einsum("bld,do->blo", np.asarray(states), weight) + bias  # BLAS would start threads of its own.

        return forward

    return with_streams

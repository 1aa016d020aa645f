"""Giving an exported graph int8 weights, with ONNX Runtime's two tools for that.

Its dynamic quantisation is the faster, but rounds all the values of a batch with one step. Where a few are far larger
than the rest, little is then left of the rest. Such matmuls get the other, which has a step for each block of a token.
"""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.quantization.onnx_model import ONNXModel

_MOST_NOISE = 0.04  # Of rounding, as a share of a usual token's spread.
_BLOCK, _IN_INT8 = 128, 4  # The second is an accuracy level of ONNX Runtime's.


def write_in_int8(
    model: onnx.ModelProto, inputs: Mapping[str, NDArray[np.int64]], hidden_size: int, path: Path, is_large: bool
) -> None:
    """`inputs` are a batch of ordinary text. Embeddings, and the heads' small matmuls, stay in fp32."""
    editor = ONNXModel(model)
    editor.replace_gemm_with_matmul()
    editor.remove_unused_constant()
    editor.clean_initializers()
    del model.graph.value_info[:]
    weights = {weight.name for weight in model.graph.initializer if min(weight.dims, default=0) >= hidden_size}
    products = {n.name: n.input[0] for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in weights}
    with TemporaryDirectory(dir=path.parent) as scratch:
        file = Path(scratch, path.name)
        noise = _noise_in(model, sorted(set(products.values())), inputs, file)
        others = [n.name for n in model.graph.node if n.name not in products or noise[n.input[0]] <= _MOST_NOISE]
        by_blocks = MatMulNBitsQuantizer(
            model, bits=8, block_size=_BLOCK, is_symmetric=True, accuracy_level=_IN_INT8, nodes_to_exclude=others
        )
        by_blocks.process()
        # With weights of 7 bits, the file is right on CPUs without VNNI too, whose sums overflow with 8.
        quantize_dynamic(
            by_blocks.model.model, path, ["MatMul"], per_channel=True, reduce_range=True, weight_type=QuantType.QInt8,
            nodes_to_quantize=list(products), use_external_data_format=is_large,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )  # fmt: skip


def _noise_in(
    model: onnx.ModelProto, names: list[str], inputs: Mapping[str, NDArray[np.int64]], file: Path
) -> dict[str, float]:
    """What one step for the whole batch would do to each of these values."""
    showing = onnx.ModelProto()
    showing.CopyFrom(model)
    showing.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    onnx.save(showing, file, save_as_external_data=True, size_threshold=1 << 16)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    values = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"]).run(names, inputs)
    return {name: np.ptp(x) / 255 / 12**0.5 / np.median(x.std(-1)) for name, x in zip(names, values, strict=True)}

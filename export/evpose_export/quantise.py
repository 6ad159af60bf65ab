"""int8 graphs, in the form that each target runs fastest."""

import copy
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from evpose.model.bundle import Target

_OPERATORS = [
    *("Conv", "Add", "Relu", "LeakyRelu", "Resize", "Transpose"),
    *("Reshape", "Gather", "Concat", "GlobalAveragePool"),
]


class _Calibration(CalibrationDataReader):
    def __init__(self, name: str, batches: np.ndarray) -> None:
        self._feeds = ({name: batch} for batch in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def to_int8(
    graph: onnx.ModelProto, batches: np.ndarray, target: Target, in_float: Sequence[str]
) -> onnx.ModelProto:
    """`batches` calibrate it. The nodes named in `in_float` are left alone."""
    graph = copy.deepcopy(graph)
    options: dict[str, Any] = {}
    scaling = _input_scaling(graph) if target == "cpu" else None
    if scaling:
        scaled, scale = scaling
        options["ForceQuantizeNoInputCheck"] = True
        options["TensorQuantOverrides"] = {
            scaled: [{"scale": np.array(scale, np.float32), "zero_point": np.array(0, np.uint8)}]
        }
    if target == "gpu":
        options |= {"ActivationSymmetric": True, "QuantizeBias": False}
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)  # it advises a pre-processing that tracing has done
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantize_static(
                graph,
                Path(folder) / "int8.onnx",
                _Calibration(graph.graph.input[0].name, batches),
                op_types_to_quantize=_OPERATORS if target == "cpu" else ["Conv"],
                nodes_to_exclude=list(in_float),
                per_channel=True,
                # Eight-bit weights would saturate on x86 processors that lack VNNI.
                reduce_range=target == "cpu",
                activation_type=QuantType.QUInt8 if target == "cpu" else QuantType.QInt8,
                extra_options=options,
            )
            quantised = onnx.load(Path(folder) / "int8.onnx")
    finally:
        logging.disable(level)
    if scaling:
        _skip_input_scaling(quantised.graph, scaling[0])
    return quantised


def _input_scaling(model: onnx.ModelProto) -> tuple[str, float] | None:
    """If the input is bytes that are only cast and scaled: the scaled tensor, and the scale."""
    graph = model.graph
    if graph.input[0].type.tensor_type.elem_type != onnx.TensorProto.UINT8:
        return None
    product = next(node for node in graph.node if node.op_type == "Mul")
    constant = next(node for node in graph.node if node.output[0] == product.input[1])
    return product.output[0], numpy_helper.to_array(constant.attribute[0].t).item()


def _skip_input_scaling(graph: onnx.GraphProto, scaled: str) -> None:
    """Such an input is quantised already: it need not go to floats and back."""
    quantiser = next(node for node in graph.node if scaled in node.input)
    for node in graph.node:
        if node.input and node.input[0] == quantiser.output[0]:
            node.input[0] = graph.input[0].name
    needed = {output.name for output in graph.output}
    for node in reversed(list(graph.node)):
        if needed.isdisjoint(node.output):
            graph.node.remove(node)
        else:
            needed.update(node.input)

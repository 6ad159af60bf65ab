"""int8 graphs, in the form that each target runs fastest."""

import copy
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from evpose.model.bundle import Target
from evpose_export.graph import without_advice

_OPERATORS = [
    *("Conv", "Add", "Relu", "LeakyRelu", "Resize", "Transpose"),
    *("Reshape", "Gather", "Concat"),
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
    with without_advice(), tempfile.TemporaryDirectory() as folder:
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
    return _skip_input_scaling(quantised, scaling[0]) if scaling else quantised


def _input_scaling(traced: onnx.ModelProto) -> tuple[str, float] | None:
    """If the input is bytes that are only cast and scaled: the scaled tensor, and the scale."""
    graph = ir.from_proto(traced).graph
    if graph.inputs[0].dtype != ir.DataType.UINT8:
        return None
    product: Any = next(node for node in graph if node.op_type == "Mul")
    return product.outputs[0].name, product.inputs[1].const_value.numpy().item()


def _skip_input_scaling(quantised: onnx.ModelProto, scaled: str) -> onnx.ModelProto:
    """Such an input is quantised already: it need not go to floats and back."""
    model = ir.from_proto(quantised)
    (quantiser,) = ir.convenience.create_value_mapping(model.graph)[scaled].consumers()
    quantiser.outputs[0].replace_all_uses_with(model.graph.inputs[0])
    return ir.to_proto(RemoveUnusedNodesPass()(model).model)

"""From a PyTorch module to an ONNX graph that TensorRT accepts: opset 17, static shapes."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
import onnx
import torch
from onnxruntime.transformers.float16 import convert_float_to_float16
from torch import nn

OPSET = 17


def trace(
    module: nn.Module, inputs: dict[str, np.ndarray], output_names: Sequence[str]
) -> onnx.ModelProto:
    """Batch norm is folded into the convolutions on the way."""
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The newer exporter starts at opset 18, which TensorRT 8.6 does not read.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(torch.from_numpy(array) for array in inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(output_names),
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    _unshare_weights(model.graph)
    return model


def _unshare_weights(graph: onnx.GraphProto) -> None:
    """Equal weights are exported once, as an untrained model's are, and would not be quantised."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in list(graph.node):
        if node.op_type == "Identity" and node.input[0] in weights:
            graph.initializer.append(weights[node.input[0]])
            graph.initializer[-1].name = node.output[0]
            graph.node.remove(node)


def to_fp16(graph: onnx.ModelProto, in_fp32: list[str]) -> onnx.ModelProto:
    return convert_float_to_float16(graph, keep_io_types=True, node_block_list=in_fp32)

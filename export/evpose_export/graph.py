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
    return onnx.load_from_string(file.getvalue())


def to_fp16(graph: onnx.ModelProto) -> onnx.ModelProto:
    return convert_float_to_float16(graph, keep_io_types=True)

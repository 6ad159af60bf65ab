"""From a PyTorch module to an ONNX graph that TensorRT accepts, through `torch.export`."""

import ast
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript import opset18, optimizer
from torch import nn

#: The oldest that the exporter writes, and so the best supported. TensorRT 10.13 parses it.
OPSET = 18

_ANY_SIZE = 2**40


def trace(
    module: nn.Module,
    inputs: dict[str, np.ndarray],
    output_names: Sequence[str],
    any_batch: bool = False,
) -> onnx.ModelProto:
    """Batch norm, and all else that depends on weights alone, is folded on the way.

    With `any_batch` the first axis may have any length, and the examples' must be 2 or more.
    """
    batch = {0: torch.export.Dim("batch", min=1)}
    with without_advice(), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            tuple(torch.from_numpy(array) for array in inputs.values()),
            input_names=list(inputs),
            output_names=list(output_names),
            opset_version=OPSET,
            dynamic_shapes=(batch,) * len(inputs) if any_batch else None,
            custom_translation_table={torch.ops.aten.index.Tensor: _index},
            optimize=False,
            verbose=False,
        )
        assert program is not None
        model = program.model
        optimizer.optimize_ir(model, input_size_limit=_ANY_SIZE, output_size_limit=_ANY_SIZE)
    for number, node in enumerate(model.graph):
        node.name = f"{_traced_in(node)}/{node.op_type}_{number}"
    ClearMetadataAndDocStringPass()(model)  # stack traces, with the paths of local files
    return ir.to_proto(model)


def _traced_in(node: ir.Node) -> str:
    """A node that the optimiser made goes with the first that uses it."""
    if scopes := node.metadata_props.get("pkg.torch.onnx.name_scopes"):
        *_, module, _operator = ast.literal_eval(scopes)
        return module
    return next(map(_traced_in, node.successors()), "")


def _index(values: Any, indices: Sequence[Any]) -> Any:
    """The models index one axis at a time. The stock form, a transposed GatherND, is slower."""
    ((axis, index),) = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    return opset18.Gather(values, index, axis=axis)


def module_of(node: onnx.NodeProto | ir.Node) -> str:
    """The path of the module that a traced node came from, such as `backbone.layers.0`."""
    return (node.name or "").rpartition("/")[0]


def nodes_within(graph: onnx.ModelProto, modules: Sequence[str]) -> list[str]:
    """The names of the nodes that come from `modules`, each given by any stretch of its path."""
    return [
        node.name
        for node in graph.graph.node
        if any(f".{module}." in f".{module_of(node)}." for module in modules)
    ]


@contextmanager
def without_advice() -> Iterator[None]:
    """The exporter and the quantiser warn of much that does not apply, such as no torchvision."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)

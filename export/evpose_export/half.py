"""fp16 graphs, and a way to run them in real half precision without a GPU."""

from collections.abc import Collection
from functools import cache

import onnx
import onnx_ir as ir
import onnxruntime
from onnx_ir.passes.common import RemoveUnusedNodesPass, TopologicalSortPass

from evpose.model.engines.ort import CPU, BatchedOrtEngine

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT
_PRODUCTS = ("Conv", "Gemm", "MatMul")


def to_fp16(traced: onnx.ModelProto, in_fp32: Collection[str]) -> onnx.ModelProto:
    """Products run in fp16, and so does what follows them, but for the nodes named in `in_fp32`.

    So coordinates keep their precision from the input up to the first layer. ONNX Runtime's
    converter would round every tensor, even between two nodes that it leaves in fp32.
    """
    model = ir.from_proto(traced)
    graph = model.graph

    @cache
    def converted(value: ir.Value, dtype: ir.DataType) -> ir.Value:
        new = ir.val(f"{value.name}_{dtype.short_name()}", dtype, value.shape)
        if value.const_value is None:
            graph.append(ir.node("Cast", [value], {"to": dtype}, outputs=[new], name=new.name))
        else:
            new.const_value = ir.tensor(value.const_value.numpy().astype(dtype.numpy()))
            graph.register_initializer(new)
        return new

    for node in list(graph):
        follows = any(value and value.dtype == _HALF for value in node.inputs)
        gives_output = any(value.is_graph_output() for value in node.outputs)
        kept = node.name in in_fp32 or gives_output or node.op_type == "Cast"
        dtype = _HALF if (follows or node.op_type in _PRODUCTS) and not kept else _FLOAT
        for index, value in enumerate(node.inputs):
            if value and value.dtype in (_HALF, _FLOAT) and value.dtype != dtype:
                node.replace_input_with(index, converted(value, dtype))
        for value in node.outputs:
            if value.dtype == _FLOAT:
                value.type = ir.TensorType(dtype)
    ir.passes.Sequential(RemoveUnusedNodesPass(), TopologicalSortPass())(model)
    return ir.to_proto(model)


def open_in_half_precision(content: bytes, rows: int) -> BatchedOrtEngine:
    """An engine on the CPU that rounds every fp16 tensor, and overflows, as a GPU does.

    Left to itself, ONNX Runtime would keep them all in fp32 there.
    """
    model = ir.from_proto(onnx.load_from_string(content))
    for node in list(model.graph):
        for value in node.outputs:
            if value.dtype == _HALF:
                # It has fp16 kernels for copies, but would skip one that stood alone.
                uses, first = list(value.uses()), ir.node("Identity", [value])
                second = ir.node("Identity", first.outputs)
                model.graph.insert_after(node, [first, second])
                for user, index in uses:
                    user.replace_input_with(index, second.outputs[0])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString(), options, [CPU])
    return BatchedOrtEngine(session, rows, "cpu")

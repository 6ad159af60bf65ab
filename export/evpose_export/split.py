"""Cuts a one-view graph at its model's `Step` modules, for `evpose.model.engines.split` to run."""

import io
import json
import zipfile
from typing import Any

import onnx
from onnx import helper, numpy_helper
from torch import nn

from evpose.model.engines.split import PLAN
from evpose_sdk.models.steps import Step

# Each piece repeats these, so that weights stay constants and quantised tensors stay bytes.
_REPEATED = ("Constant", "DequantizeLinear")


def steps_of(model: nn.Module) -> dict[str, Step]:
    return {name: module for name, module in model.named_modules() if isinstance(module, Step)}


def module_of(node: onnx.NodeProto) -> str:
    """Tracing names a node by the path of the module that it came from."""
    return "" if "Linear" in node.op_type else ".".join(node.name.split("/")[1:-1])


class _Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.nodes = model, list(model.graph.node)
        typed = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        self.types = {
            value.name: value for value in (*typed.input, *typed.value_info, *typed.output)
        }
        self.weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self.makers = {name: at for at, node in enumerate(self.nodes) for name in node.output}

    def edges(self, inside: list[onnx.NodeProto]) -> tuple[list[str], list[str]]:
        """What some nodes take from the rest and give to it, in order, without constants."""
        made = [name for node in inside for name in node.output]
        taken = dict.fromkeys(n for node in inside for n in node.input if n in self.makers)
        wanted = {name for node in self.nodes if node not in inside for name in node.input}
        taken_in = [n for n in taken if n not in made and self._maker(n).op_type != "Constant"]
        return taken_in, [name for name in made if name in wanted]

    def _maker(self, name: str) -> onnx.NodeProto:
        return self.nodes[self.makers[name]]

    def as_stored(self, name: str) -> tuple[str, list[float]]:
        """The bytes that a tensor is made from, with their scale and zero point, or itself."""
        maker = self._maker(name)
        if maker.op_type != "DequantizeLinear":
            return name, [1, 0]
        return maker.input[0], [
            numpy_helper.to_array(self.weights[n]).item() for n in maker.input[1:]
        ]

    def needed_for(
        self, targets: list[str], known: set[str]
    ) -> tuple[list[onnx.NodeProto], set[str]]:
        """The nodes that lead from `known` tensors to `targets`, and the tensors that they read."""
        wanted, nodes = set(targets), []
        for node in reversed(self.nodes):
            if any(name in wanted and name not in known for name in node.output):
                nodes.append(node)
                wanted.update(node.input)
        return nodes[::-1], wanted

    def piece(self, nodes: list[onnx.NodeProto], inputs: list[str], outputs: list[str]) -> bytes:
        read = dict.fromkeys(name for node in nodes for name in node.input)
        graph = helper.make_graph(
            nodes,
            "piece",
            [self.types[name] for name in inputs],
            [self.types[name] for name in outputs],
            [self.weights[name] for name in read if name in self.weights],
        )
        return helper.make_model(
            graph, opset_imports=self.model.opset_import, ir_version=self.model.ir_version
        ).SerializeToString()


def split(traced: onnx.ModelProto, modules: dict[str, Step]) -> bytes:
    graph = _Graph(traced)
    inputs, outputs = (
        [end.name for end in ends] for ends in (traced.graph.input, traced.graph.output)
    )
    known, read = set(inputs), set(outputs)
    steps: list[dict[str, Any]] = []
    pieces: dict[str, tuple[list[onnx.NodeProto], list[str]]] = {}

    def add_piece(targets: list[str]) -> None:
        nodes, wanted = graph.needed_for(targets, known)
        name = f"{len(pieces)}.onnx"
        pieces[name] = nodes, sorted(wanted & known)
        read.update(wanted & known, targets)
        known.update(n for node in nodes if node.op_type not in _REPEATED for n in node.output)
        steps.append({"piece": name})

    working = [node for node in graph.nodes if node.op_type != "Constant"]
    for scope in dict.fromkeys(filter(modules.__contains__, map(module_of, working))):
        taken, given = graph.edges([node for node in graph.nodes if module_of(node) == scope])
        stored, levels = zip(*map(graph.as_stored, taken), strict=True)
        add_piece(list(stored))
        known.update(given)
        kernel = {"kernel": modules[scope].kernel, "setting": modules[scope].setting}
        steps.append({**kernel, "levels": levels, "tensors": [*stored, *given]})
    add_piece(outputs)

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        plan = {"inputs": inputs, "outputs": outputs, "steps": steps}
        archive.writestr(zipfile.ZipInfo(PLAN), json.dumps(plan, indent=1))
        for name, (nodes, taken) in pieces.items():
            made = [n for node in nodes if node.op_type not in _REPEATED for n in node.output]
            content = graph.piece(nodes, taken, [n for n in made if n in read])
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()

"""Cuts a one-view graph at its model's `Step` modules, for `evpose.model.engines.split` to run."""

import io
import json
import zipfile
from collections.abc import Iterable
from typing import Any

import onnx
import onnx_ir as ir
from torch import nn

from evpose.model.engines.split import PLAN
from evpose_export.graph import module_of
from evpose_sdk.models.steps import Step

# Each piece repeats it, so that weights stay constants and quantised tensors stay bytes.
_REPEATED = "DequantizeLinear"


def steps_of(model: nn.Module) -> dict[str, Step]:
    return {name: module for name, module in model.named_modules() if isinstance(module, Step)}


def split(traced: onnx.ModelProto, modules: dict[str, Step]) -> bytes:
    model = ir.from_proto(onnx.shape_inference.infer_shapes(traced, data_prop=True))
    graph = model.graph
    known, read = set(graph.inputs), set(graph.outputs)
    steps: list[dict[str, Any]] = []
    pieces: dict[str, tuple[list[ir.Value], list[ir.Value]]] = {}

    def add_piece(targets: Iterable[ir.Value]) -> None:
        taken, made = _path_to(graph, targets, known)
        name = f"{len(pieces)}.onnx"
        pieces[name] = taken, made
        read.update(taken, targets)
        known.update(made)
        steps.append({"piece": name})

    for scope in dict.fromkeys(filter(modules.__contains__, map(module_of, graph))):
        taken, given = _edges([node for node in graph if module_of(node) == scope])
        stored, levels = zip(*map(_as_stored, taken), strict=True)
        add_piece(stored)
        known.update(given)
        kernel = {"kernel": modules[scope].kernel, "setting": modules[scope].setting}
        steps.append({**kernel, "levels": levels, "tensors": _names([*stored, *given])})
    add_piece(graph.outputs)

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        plan = {"inputs": _names(graph.inputs), "outputs": _names(graph.outputs), "steps": steps}
        archive.writestr(zipfile.ZipInfo(PLAN), json.dumps(plan, indent=1))
        for name, (taken, made) in pieces.items():
            part = ir.convenience.extract(graph, taken, [value for value in made if value in read])
            piece = ir.to_proto(ir.Model(part, ir_version=model.ir_version))
            archive.writestr(zipfile.ZipInfo(name), piece.SerializeToString())
    return file.getvalue()


def _names(values: Iterable[ir.Value]) -> list[str | None]:
    return [value.name for value in values]


def _edges(inside: list[ir.Node]) -> tuple[list[ir.Value], list[ir.Value]]:
    """What some nodes take from the rest and give to it, in order, without constants."""
    read = dict.fromkeys(value for node in inside for value in node.inputs if value)
    made = [value for node in inside for value in node.outputs]
    return (
        [value for value in read if value.producer() not in (None, *inside)],
        [value for value in made if any(node not in inside for node in value.consumers())],
    )


def _as_stored(value: ir.Value) -> tuple[ir.Value, list[float]]:
    """The bytes that a tensor is made from, with their scale and zero point, or itself."""
    maker: Any = value.producer()
    if maker.op_type != _REPEATED:
        return value, [1, 0]
    stored, *levels = maker.inputs
    return stored, [level.const_value.numpy().item() for level in levels]


def _path_to(
    graph: ir.Graph, targets: Iterable[ir.Value], known: set[ir.Value]
) -> tuple[list[ir.Value], list[ir.Value]]:
    """The `known` tensors that `targets` depend on, and those that are made on the way."""
    wanted = dict.fromkeys(targets)
    made: list[ir.Value] = []
    for node in reversed(graph):
        if any(value in wanted and value not in known for value in node.outputs):
            wanted |= dict.fromkeys(filter(None, node.inputs))
            made += [] if node.op_type == _REPEATED else node.outputs
    return [value for value in wanted if value in known], made[::-1]

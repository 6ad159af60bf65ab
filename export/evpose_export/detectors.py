"""A detector's graphs: one for each target, in the fastest precision that keeps its accuracy."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import onnx

from evpose.errors import ModelError
from evpose.model.bundle import Graph, Target
from evpose.model.engines import Engine, open_engine
from evpose_export.decoding import Decoded
from evpose_export.factor import factored
from evpose_export.graph import nodes_within, trace
from evpose_export.half import open_in_half_precision, to_fp16
from evpose_export.parity import Reference
from evpose_export.quantise import to_int8
from evpose_export.samples import samples_for
from evpose_export.split import split, steps_of
from evpose_sdk.models.base import Detector

# Fastest first. CPUs gain nothing from fp16, and GPUs little from int8 at these sizes.
_PREFERRED = {"cpu": ("int8", "fp32"), "gpu": ("fp16", "fp32")}
_RANKS = (96, 192)
# Not the batch that was traced, so that a graph which only fits that one is found out.
_VERIFIED_ROWS = 3


class DetectorExport:
    def __init__(
        self, model: Detector, data: str | None, verify: bool, say: Callable[[str], None]
    ) -> None:
        self._model, self._data, self._verify, self._say = model, data, verify, say
        self._traces: dict[tuple[Target, int | None], onnx.ModelProto] = {}

    @cached_property
    def _samples(self) -> list[np.ndarray]:
        """A quarter to calibrate on, and the rest to verify with."""
        samples = samples_for(
            self._model, self._data, self._model.export_samples if self._verify else 32
        )
        return np.split(samples, [len(samples) // 8 * 2])

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._model, self._samples[1])

    def graphs(self, precision: str | None) -> dict[Graph, bytes]:
        graphs = {}
        for target in ("cpu", "gpu"):
            asked = "fp32" if (target, precision) == ("cpu", "fp16") else precision
            in_pieces = target == "cpu" and bool(steps_of(self._model))
            # On a CPU each ROI has its own thread.
            rows = 1 if target == "cpu" else self._model.largest_batch
            for option, rank in self._forms(target, (asked,) if asked else _PREFERRED[target]):
                graph = Graph("detector", target, rows, option, in_pieces)
                content = self._lower(graph, rank)
                if self.holds(graph, content, "cpu", rank):
                    break
            else:
                raise ModelError(
                    f"In {option} the detector is too far from PyTorch, so nothing was written. "
                    "Try a higher --precision, or --data of your own. An untrained model needs "
                    "--no-verify."
                )
            graphs[graph] = content
        return graphs

    def _forms(self, target: Target, precisions: tuple[str, ...]) -> list[tuple[str, int | None]]:
        """What to try, fastest first: each precision, with the rank of the widest layer."""
        factors = target == "cpu" and self._model.widest_layer
        return [
            (precision, rank)
            for precision in precisions
            for rank in (*(_RANKS if factors and precision == "int8" else ()), None)
        ]

    def holds(self, graph: Graph, content: bytes, backend: str, rank: int | None = None) -> bool:
        title = f"detector for the {graph.target}, {graph.precision}"
        title += f" at rank {rank}" if rank else ""
        if not self._verify:
            self._say(f"{title}: not verified")
            return True
        engine: Engine
        if backend != "cpu":
            engine = open_engine(content, backend, threads=1, rows=graph.views)
        elif graph.precision == "fp16":
            engine = open_in_half_precision(content, _VERIFIED_ROWS)
        else:
            engine = open_engine(content, "cpu", 1, graph.split, _VERIFIED_ROWS)
        parity = self._reference.compare(engine, _VERIFIED_ROWS)
        verdict = "" if parity.holds_for(graph.precision) else ": too far"
        where = "one core" if backend == "cpu" else backend
        self._say(f"{title}: {parity} an ROI on {where}{verdict}")
        return not verdict

    def _lower(self, graph: Graph, rank: int | None) -> bytes:
        model, steps = self._model, steps_of(self._model)
        if (graph.target, rank) not in self._traces:
            self._traces[graph.target, rank] = self._trace(graph.target, rank)
        traced = self._traces[graph.target, rank]
        if graph.precision == "fp16":
            traced = to_fp16(traced, nodes_within(traced, ["decode", *model.kept_in_fp32]))
        elif graph.precision == "int8":
            in_float = nodes_within(traced, ["decode", *model.kept_in_float, *steps])
            traced = to_int8(traced, self._samples[0]["input"][:, None], graph.target, in_float)
        return split(traced, steps) if graph.split else traced.SerializeToString()

    def _trace(self, target: Target, rank: int | None) -> onnx.ModelProto:
        model, spec = self._model, self._model.spec
        pair: np.ndarray = np.zeros((2, *spec.shape), spec.dtype)
        if target == "gpu":
            return trace(Decoded(model), {spec.kind: pair}, ["detections"], any_batch=True)
        if rank and model.widest_layer:
            model = factored(model, model.widest_layer, rank, self._samples[0]["input"])
        return trace(model, {spec.kind: pair[:1]}, model.output_names)

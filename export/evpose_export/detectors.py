"""A detector's graphs: one for each target, in the fastest precision that keeps its accuracy."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from evpose.errors import ModelError
from evpose.model.bundle import Graph, Target
from evpose.model.engines import open_engine
from evpose_export.decoding import Decoded
from evpose_export.factor import factored
from evpose_export.graph import to_fp16, trace
from evpose_export.parity import Reference
from evpose_export.quantise import to_int8
from evpose_export.samples import samples_for
from evpose_export.split import module_of, split, steps_of
from evpose_sdk.models.base import Detector

# Fastest first. CPUs gain nothing from fp16, and GPUs little from int8 at these sizes.
_PREFERRED = {"cpu": ("int8", "fp32"), "gpu": ("fp16", "fp32")}
# On a CPU each view has its own thread. A GPU takes no longer for two views than for one.
_VIEWS = {"cpu": 1, "gpu": 2}
_RANKS = (96, 192)


class DetectorExport:
    def __init__(
        self, model: Detector, data: str | None, verify: bool, say: Callable[[str], None]
    ) -> None:
        self._model, self._data, self._verify, self._say = model, data, verify, say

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
            for option, rank in self._forms(target, (asked,) if asked else _PREFERRED[target]):
                graph = Graph("detector", target, _VIEWS[target], option, in_pieces)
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
        engine = open_engine(content, backend, threads=1, split=graph.split)
        parity = self._reference.compare(engine)
        verdict = "" if parity.holds_for(graph.precision) else ": too far"
        where = "one core" if backend == "cpu" else backend
        self._say(f"{title}: {parity} a view on {where}{verdict}")
        return not verdict

    def _lower(self, graph: Graph, rank: int | None) -> bytes:
        model, steps = self._model, steps_of(self._model)
        if rank and model.widest_layer:
            model = factored(model, model.widest_layer, rank, self._samples[0]["input"])
        blank: np.ndarray = np.zeros((graph.views, *model.spec.shape), model.spec.dtype)
        if graph.target == "gpu":
            traced = trace(Decoded(model), {model.spec.kind: blank}, ["detections"])
        else:
            traced = trace(model, {model.spec.kind: blank}, model.output_names)
        nodes = traced.graph.node
        decoding = [node.name for node in nodes if node.name.startswith("/decode/")]
        if graph.precision == "fp16":
            traced = to_fp16(traced, decoding)
        elif graph.precision == "int8":
            in_float = decoding + [
                node.name
                for node in nodes
                if any(part in node.name for part in model.kept_in_float)
                or module_of(node) in steps
            ]
            batches = self._samples[0]["input"].reshape(-1, *blank.shape)
            traced = to_int8(traced, batches, graph.target, in_float)
        return split(traced, steps) if graph.split else traced.SerializeToString()

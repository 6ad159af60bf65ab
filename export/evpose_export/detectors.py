"""A detector's graphs: one for each target, in the fastest precision that keeps its accuracy."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import onnx

from evpose.bundle import Graph, Target
from evpose.engines import Engine, open_engine, usual_threads
from evpose.errors import ModelError
from evpose_export.graph import to_fp16, trace
from evpose_export.parity import Reference
from evpose_export.quantise import to_int8
from evpose_export.samples import samples_for
from evpose_sdk.models.base import Detector

# Fastest first. CPUs gain nothing from fp16, and GPUs little from int8 at these sizes.
_PREFERRED = {"cpu": ("int8", "fp32"), "gpu": ("fp16", "fp32")}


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
            for option in (asked,) if asked else _PREFERRED[target]:
                graph = Graph("detector", target, 2, option)
                graphs[graph] = self._lower(graph)
                if self.holds(graph, graphs[graph], "cpu"):
                    break
                del graphs[graph]
            else:
                raise ModelError(
                    f"In {option} the detector is too far from PyTorch, so nothing was written. "
                    "Try a higher --precision, or --data of your own. An untrained model needs "
                    "--no-verify."
                )
            if target == "cpu":  # a GPU takes no longer for two views than for one
                single = Graph("detector", target, 1, option)
                graphs[single] = self._lower(single)
        return graphs

    def holds(self, graph: Graph, content: bytes, backend: str) -> bool:
        title = f"detector for the {graph.target}, {graph.precision}"
        if not self._verify:
            self._say(f"{title}: not verified")
            return True
        engine: Engine = open_engine(content, backend, usual_threads(self._model.spec))
        parity = self._reference.compare(engine)
        verdict = "" if parity.holds_for(graph.precision) else ": too far"
        self._say(f"{title}: {parity} for two views on {backend}{verdict}")
        return not verdict

    def _lower(self, graph: Graph) -> bytes:
        model = self._model
        blank: np.ndarray = np.zeros((graph.views, *model.spec.shape), model.spec.dtype)
        traced = trace(model, {model.spec.kind: blank}, model.output_names)
        if graph.precision == "fp16":
            traced = to_fp16(traced)
        elif graph.precision == "int8":
            traced = self._quantised(traced, blank.shape, graph.target)
        return traced.SerializeToString()

    def _quantised(
        self, traced: onnx.ModelProto, shape: tuple[int, ...], target: Target
    ) -> onnx.ModelProto:
        return to_int8(
            traced, self._samples[0]["input"].reshape(-1, *shape), target, self._model.kept_in_float
        )

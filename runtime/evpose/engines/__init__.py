"""Back ends that run a bundle's graphs."""

import logging
import os
from typing import Literal, get_args

from evpose.bundle import Bundle, Stage
from evpose.engines.base import Engine
from evpose.engines.ort import CUDA, OrtEngine
from evpose.engines.tensorrt import open_tensorrt
from evpose.errors import ModelError
from evpose.spec import InputSpec, SurfaceSpec

__all__ = ["Backend", "Engine", "Engines", "open_engine", "usual_threads"]

Backend = Literal["auto", "cpu", "cuda", "tensorrt"]

_MOST_THREADS = 4
_log = logging.getLogger("evpose")


def open_engine(graph: bytes, backend: str, threads: int) -> Engine:
    if backend == "tensorrt":
        return open_tensorrt(graph)
    return OrtEngine(graph, threads, CUDA) if backend == "cuda" else OrtEngine(graph, threads)


def usual_threads(spec: InputSpec) -> int:
    # The default detector is so small that waking a second thread costs what it saves.
    return 1 if isinstance(spec, SurfaceSpec) else min(_MOST_THREADS, os.cpu_count() or 1)


class Engines:
    """A bundle's graphs on one back end, each loaded when it is first needed."""

    def __init__(self, bundle: Bundle, backend: Backend, threads: int | None) -> None:
        if backend not in get_args(Backend):
            raise ModelError(f"backend is one of {', '.join(get_args(Backend))}, not {backend!r}.")
        if threads is not None and threads < 1:
            raise ModelError(f"threads must be 1 or more, not {threads}.")
        self._bundle, self._threads = bundle, threads or usual_threads(bundle.detector)
        self._loaded: dict[tuple[Stage, int], Engine] = {}
        self.backend: str = backend
        self.detector, self.lifter = bundle.detector, bundle.lifter

    def get(self, stage: Stage, views: int) -> Engine:
        if (stage, views) not in self._loaded:
            self._loaded[stage, views] = self._load(stage, views)
        return self._loaded[stage, views]

    def _load(self, stage: Stage, views: int) -> Engine:
        if stage == "lifter":
            # It takes less time than a trip to the GPU would.
            return self._open(stage, views, "cpu", 1)
        if self.backend != "auto":
            return self._open(stage, views, self.backend, self._threads)
        for self.backend in ("tensorrt", "cuda"):
            try:
                return self._open(stage, views, self.backend, self._threads)
            except ModelError as error:
                _log.info("Not using %s: %s", self.backend, error)
        self.backend = "cpu"
        return self._open(stage, views, self.backend, self._threads)

    def _open(self, stage: Stage, views: int, backend: str, threads: int) -> Engine:
        graph = self._bundle.graph_for(stage, "cpu" if backend == "cpu" else "gpu", views)
        return open_engine(self._bundle.read(graph), backend, threads)

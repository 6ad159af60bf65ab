"""Back ends that run a bundle's graphs."""

import logging
from typing import Literal, get_args

from numba import config

from evpose._util.workers import Helper, Together, in_turn
from evpose.errors import ModelError
from evpose.model.bundle import Bundle
from evpose.model.engines.base import Engine
from evpose.model.engines.ort import CPU, CUDA, OrtEngine, open_session
from evpose.model.engines.split import open_split
from evpose.model.engines.tensorrt import open_tensorrt
from evpose.model.spec import InputSpec, SurfaceSpec

__all__ = ["Backend", "Engine", "Engines", "open_engine"]

Backend = Literal["auto", "cpu", "cuda", "tensorrt"]

_log = logging.getLogger("evpose")


def open_engine(graph: bytes, backend: str, threads: int, split: bool = False) -> Engine:
    return _open_engines(graph, backend, threads, split, 1)[0]


def _open_engines(
    graph: bytes, backend: str, threads: int, split: bool, count: int
) -> list[Engine]:
    """They share the weights, and can run at the same time."""
    if backend == "tensorrt":
        return [open_tensorrt(graph)]
    if split:
        return open_split(graph, threads, count)
    session = open_session(graph, threads, CUDA if backend == "cuda" else CPU)
    return [OrtEngine(session, {}) for _ in range(count)]


def _usual_threads(spec: InputSpec, views: int) -> int:
    # A view of the default detector is so little work that waking more threads costs what it saves.
    wanted = views if isinstance(spec, SurfaceSpec) else 4
    return min(wanted, config.NUMBA_DEFAULT_NUM_THREADS)  # the cores that this process may use


class Engines:
    """A bundle's graphs on one back end, each loaded when it is first needed."""

    def __init__(self, bundle: Bundle, backend: Backend, threads: int | None) -> None:
        if backend not in get_args(Backend):
            raise ModelError(f"backend is one of {', '.join(get_args(Backend))}, not {backend!r}.")
        if threads is not None and threads < 1:
            raise ModelError(f"threads must be 1 or more, not {threads}.")
        self._bundle, self._threads = bundle, threads
        self._detectors: dict[int, list[Engine]] = {}
        self._lifters: dict[int, Engine] = {}
        self.backend: str = backend
        self.detector, self.lifter = bundle.detector, bundle.lifter

    def detectors_for(self, views: int) -> list[Engine]:
        """A CPU has one engine for each view, and a GPU one for all."""
        if views not in self._detectors:
            self._detectors[views] = self._choose(views)
        return self._detectors[views]

    def lifter_for(self, views: int) -> Engine:
        """It runs on the CPU, where it takes less time than a trip to the GPU would."""
        if views not in self._lifters:
            graph = self._bundle.graph_for("lifter", "cpu", views)
            self._lifters[views] = open_engine(self._bundle.read(graph), "cpu", 1)
        return self._lifters[views]

    def together(self, views: int) -> Together:
        """How two views' work is done."""
        apart = min(len(self.detectors_for(views)), self._threads_for(views)) > 1
        return Helper() if apart else in_turn

    def _threads_for(self, views: int) -> int:
        return self._threads or _usual_threads(self.detector, views)

    def _choose(self, views: int) -> list[Engine]:
        if self.backend == "auto":
            for self.backend in ("tensorrt", "cuda"):
                try:
                    return self._open(views)
                except ModelError as error:
                    _log.info("Not using %s: %s", self.backend, error)
            self.backend = "cpu"
        return self._open(views)

    def _open(self, views: int) -> list[Engine]:
        if self.backend != "cpu":
            graph = self._bundle.graph_for("detector", "gpu", views)
            return [open_engine(self._bundle.read(graph), self.backend, 1)]
        graph = self._bundle.graph_for("detector", "cpu", 1)
        # The caller's thread and the helper both draw on the one pool of further threads.
        threads = max(self._threads_for(views) - views + 1, 1)
        return _open_engines(self._bundle.read(graph), "cpu", threads, graph.split, views)

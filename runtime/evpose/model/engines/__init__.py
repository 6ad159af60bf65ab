"""Back ends that run a bundle's graphs."""

import logging
from typing import Literal, get_args

from evpose._util.compiler import config
from evpose.errors import ModelError
from evpose.model.bundle import Bundle
from evpose.model.engines.base import Engine
from evpose.model.engines.ort import (
    BatchedOrtEngine,
    OrtEngine,
    open_cuda,
    open_session,
    takes_any_batch,
)
from evpose.model.engines.split import open_split
from evpose.model.engines.tensorrt import open_tensorrt
from evpose.model.spec import PointSpec

__all__ = ["Backend", "Engine", "Engines", "open_engine"]

Backend = Literal["auto", "cpu", "cuda", "tensorrt"]

_MOST_THREADS = 8
# Each point cloud is much work, so further threads do more good inside its graph.
_MOST_POINT_CLOUDS = 2

_log = logging.getLogger("evpose")


def open_engine(
    graph: bytes, backend: str, threads: int, split: bool = False, rows: int = 1
) -> Engine:
    """`rows` is the largest batch, for a graph that leaves it open."""
    if backend == "tensorrt":
        return open_tensorrt(graph, rows)
    if backend == "cuda":
        return open_cuda(graph, rows)
    return _open_on_cpu(graph, threads, split, 1, rows)[0]


def _open_on_cpu(
    graph: bytes, threads: int, split: bool, count: int, rows: int = 1
) -> list[Engine]:
    """They share the weights, and can run at the same time."""
    if split:
        return open_split(graph, threads, count)
    session = open_session(graph, threads)
    if takes_any_batch(session):
        return [BatchedOrtEngine(session, rows, "cpu") for _ in range(count)]
    return [OrtEngine(session, {}) for _ in range(count)]


class Engines:
    """A bundle's graphs on one back end. `auto` tries TensorRT, then CUDA, then the CPU."""

    def __init__(self, bundle: Bundle, backend: Backend, threads: int | None) -> None:
        if backend not in get_args(Backend):
            raise ModelError(f"backend is one of {', '.join(get_args(Backend))}, not {backend!r}.")
        if threads is not None and threads < 1:
            raise ModelError(f"threads must be 1 or more, not {threads}.")
        self._bundle = bundle
        # Numba counts the cores that this process may use, not all of the machine's.
        self._cores: int = threads or min(config.NUMBA_DEFAULT_NUM_THREADS, _MOST_THREADS)
        self._detectors: dict[int, list[Engine]] = {}
        self._lifters: dict[int, Engine] = {}
        self.joints, self.detector, self.lifter = bundle.joints, bundle.detector, bundle.lifter
        self.backend, self._on_gpu = self._choose(backend)

    @property
    def threads(self) -> int:
        """How many threads, with the caller's, should share the ROIs of an instant."""
        if self._on_gpu:
            return 1
        if isinstance(self.detector, PointSpec):
            return min(self._cores, _MOST_POINT_CLOUDS)
        return self._cores

    def detectors(self, count: int) -> list[Engine]:
        """On a CPU, `count` engines of one ROI each, which can run at once in different threads.

        A GPU always has one engine, whose input has a row for each ROI that it takes at once.
        """
        if self._on_gpu:
            return [self._on_gpu]
        if count not in self._detectors:
            graph = self._bundle.graph_for("detector", "cpu", 1)
            # Surfaces are so little work that waking more threads would cost what it saves. For
            # point clouds, every calling thread draws on one pool of the remaining ones.
            spare = self._cores - min(count, self.threads)
            threads = 1 + spare if isinstance(self.detector, PointSpec) else 1
            content = self._bundle.read(graph)
            self._detectors[count] = _open_on_cpu(content, threads, graph.split, count)
        return self._detectors[count]

    def lifter_for(self, views: int) -> Engine:
        """It runs on the CPU, where it takes less time than a trip to the GPU would."""
        if views not in self._lifters:
            graph = self._bundle.graph_for("lifter", "cpu", views)
            self._lifters[views] = open_engine(self._bundle.read(graph), "cpu", 1)
        return self._lifters[views]

    def _choose(self, backend: Backend) -> tuple[str, Engine | None]:
        """The back end's name, and its engine if it is a GPU's."""
        if backend == "auto":
            for candidate in ("tensorrt", "cuda"):
                try:
                    return candidate, self._open_on_gpu(candidate)
                except ModelError as error:
                    _log.info("Not using %s: %s", candidate, error)
        elif backend != "cpu":
            return backend, self._open_on_gpu(backend)
        return "cpu", None

    def _open_on_gpu(self, backend: str) -> Engine:
        graph = self._bundle.graph_for("detector", "gpu", 1)
        return open_engine(self._bundle.read(graph), backend, 1, rows=graph.views)

"""CUDA plumbing that knows nothing of TensorRT: pinned buffers, one stream, and graph replay."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from evpose.errors import ModelError

#: A tensor's shape and type.
Layout = tuple[tuple[int, ...], np.dtype]
#: Queues the work on a stream, given the device addresses of the inputs and then the outputs.
Enqueue = Callable[[int, list[int]], None]


def cuda_runtime() -> ModuleType:
    """The CUDA runtime, once a GPU has answered. Without one, some TensorRT builds would crash."""
    try:
        from cuda.bindings import runtime
    except ImportError as error:
        raise ModelError(
            "This needs cuda-bindings: pip install cuda-bindings ('cuda-bindings<13' on JetPack 6)"
        ) from error
    try:
        (count,) = checked(runtime.cudaGetDeviceCount())
    except (ModelError, RuntimeError):
        count = 0
    if not count:
        raise ModelError("No NVIDIA GPU answers. Check its driver with nvidia-smi, or use the cpu.")
    return runtime


def checked(result: tuple[Any, ...]) -> tuple[Any, ...]:
    status, *values = result
    if int(status):
        raise ModelError(f"CUDA failed with {status.name}. Check the GPU with nvidia-smi.")
    return tuple(values)


def gpu_name(runtime: ModuleType) -> str:
    (properties,) = checked(runtime.cudaGetDeviceProperties(*checked(runtime.cudaGetDevice())))
    name = bytes(properties.name).rstrip(b"\0").decode()
    return f"{name} {properties.major}.{properties.minor}"


class CudaEngine:
    """Records the copies in, the work and the copies out once, and replays them in one launch."""

    def __init__(
        self,
        runtime: ModuleType,
        inputs: Sequence[Layout],
        outputs: Sequence[Layout],
        enqueue: Enqueue,
    ) -> None:
        self._runtime, self._enqueue = runtime, enqueue
        self._releases: list[tuple[Callable[[Any], object], Any]] = []
        weakref.finalize(self, _release, self._releases)
        self._stream = self._own(
            runtime.cudaStreamCreateWithFlags(runtime.cudaStreamNonBlocking),
            runtime.cudaStreamDestroy,
        )
        self.inputs = [self._pinned(*layout) for layout in inputs]
        self._outputs = [self._pinned(*layout) for layout in outputs]
        self._addresses = [
            int(self._own(runtime.cudaMalloc(array.nbytes), runtime.cudaFree))
            for array in (*self.inputs, *self._outputs)
        ]
        # The first run allocates and tunes, which cannot be captured.
        self._queue()
        checked(runtime.cudaStreamSynchronize(self._stream))
        mode = runtime.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        checked(runtime.cudaStreamBeginCapture(self._stream, mode))
        try:
            self._queue()
        finally:
            captured = runtime.cudaStreamEndCapture(self._stream)
        graph = self._own(captured, runtime.cudaGraphDestroy)
        self._replay = self._own(
            runtime.cudaGraphInstantiate(graph, 0), runtime.cudaGraphExecDestroy
        )

    def run(self, rows: int | None = None) -> list[np.ndarray]:
        checked(self._runtime.cudaGraphLaunch(self._replay, self._stream))
        checked(self._runtime.cudaStreamSynchronize(self._stream))
        return self._outputs

    def _own(self, result: tuple[Any, ...], release: Callable[[Any], object]) -> Any:
        (handle,) = checked(result)
        self._releases.append((release, handle))
        return handle

    def _pinned(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        size = int(np.prod(shape)) * dtype.itemsize
        (address,) = checked(self._runtime.cudaMallocHost(size))
        memory = (ctypes.c_byte * size).from_address(int(address))
        # The array may outlive the engine, so it is the array that frees it.
        weakref.finalize(memory, self._runtime.cudaFreeHost, address)
        array = np.ctypeslib.as_array(memory).view(dtype).reshape(shape)
        array[...] = 0
        return array

    def _queue(self) -> None:
        runtime, stream, kinds = self._runtime, self._stream, self._runtime.cudaMemcpyKind
        for array, address in zip(self.inputs, self._addresses, strict=False):
            up = kinds.cudaMemcpyHostToDevice
            checked(runtime.cudaMemcpyAsync(address, array.ctypes.data, array.nbytes, up, stream))
        self._enqueue(int(stream), self._addresses)
        for array, address in zip(self._outputs, self._addresses[len(self.inputs) :], strict=True):
            down = kinds.cudaMemcpyDeviceToHost
            checked(runtime.cudaMemcpyAsync(array.ctypes.data, address, array.nbytes, down, stream))


def _release(releases: list[tuple[Callable[[Any], object], Any]]) -> None:
    for release, handle in reversed(releases):
        release(handle)

"""CUDA plumbing that knows nothing of TensorRT: pinned buffers, one stream, and graph replay."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from evpose.errors import ModelError, pip_command
from evpose.model.engines.base import fitting_size

#: The shape of one row of a tensor, and its type.
Layout = tuple[tuple[int, ...], np.dtype]
#: Queues the work on a stream for a batch size, given the device addresses of the inputs and then
#: the outputs, and that of its scratch memory.
Enqueue = Callable[[int, int, list[int], int], None]


def cuda_runtime() -> ModuleType:
    """The CUDA runtime, once a GPU has answered. Without one, some TensorRT builds would crash."""
    try:
        from cuda.bindings import runtime
    except ImportError as error:
        raise ModelError(
            f"This needs cuda-bindings: {pip_command('install', 'cuda-bindings')}"
        ) from error
    try:
        status, count = runtime.cudaGetDeviceCount()
        _, driver = runtime.cudaDriverGetVersion()
    except RuntimeError as error:  # one of its libraries does not load
        raise ModelError(f"CUDA does not start, so no NVIDIA GPU answers: {error}") from error
    # The status is the same where there is no driver at all, whose version is then zero.
    if status == runtime.cudaError_t.cudaErrorInsufficientDriver and driver:
        major, minor = divmod(driver // 10, 100)
        raise ModelError(
            f"The NVIDIA driver is too old for this cuda-bindings: it has CUDA {major}.{minor}. "
            f"Update the driver, or run: {pip_command('install', f'cuda-bindings=={major}.*')}"
        )
    if int(status) or not count:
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
    """For each batch size, records the copies in, the work and the copies out as one launch."""

    def __init__(
        self,
        runtime: ModuleType,
        inputs: Sequence[Layout],
        outputs: Sequence[Layout],
        enqueue: Enqueue,
        sizes: Sequence[int],
        scratch_bytes: int,
    ) -> None:
        self._runtime, self._enqueue, self._sizes = runtime, enqueue, sizes
        self._releases: list[tuple[Callable[[Any], object], Any]] = []
        weakref.finalize(self, _release, self._releases)
        self._stream = self._own(
            runtime.cudaStreamCreateWithFlags(runtime.cudaStreamNonBlocking),
            runtime.cudaStreamDestroy,
        )
        self.inputs = [self._pinned((sizes[-1], *row), dtype) for row, dtype in inputs]
        self._outputs = [self._pinned((sizes[-1], *row), dtype) for row, dtype in outputs]
        self._addresses = [self._allocate(a.nbytes) for a in (*self.inputs, *self._outputs)]
        self._scratch = self._allocate(scratch_bytes)
        self._replays = {size: self._record(size) for size in sizes}

    def run(self, rows: int | None = None) -> list[np.ndarray]:
        replay = self._replays[fitting_size(self._sizes, rows)]
        checked(self._runtime.cudaGraphLaunch(replay, self._stream))
        checked(self._runtime.cudaStreamSynchronize(self._stream))
        return self._outputs

    def _record(self, size: int) -> Any:
        runtime = self._runtime
        # The first run allocates and tunes, which cannot be captured.
        self._queue(size)
        checked(runtime.cudaStreamSynchronize(self._stream))
        mode = runtime.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        checked(runtime.cudaStreamBeginCapture(self._stream, mode))
        try:
            self._queue(size)
        finally:
            captured = runtime.cudaStreamEndCapture(self._stream)
        graph = self._own(captured, runtime.cudaGraphDestroy)
        return self._own(runtime.cudaGraphInstantiate(graph, 0), runtime.cudaGraphExecDestroy)

    def _allocate(self, size: int) -> int:
        return int(self._own(self._runtime.cudaMalloc(max(size, 1)), self._runtime.cudaFree))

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

    def _queue(self, size: int) -> None:
        runtime, stream, kinds = self._runtime, self._stream, self._runtime.cudaMemcpyKind
        for array, address in zip(self.inputs, self._addresses, strict=False):
            up, length = kinds.cudaMemcpyHostToDevice, array[:size].nbytes
            checked(runtime.cudaMemcpyAsync(address, array.ctypes.data, length, up, stream))
        self._enqueue(int(stream), size, self._addresses, self._scratch)
        for array, address in zip(self._outputs, self._addresses[len(self.inputs) :], strict=True):
            down, length = kinds.cudaMemcpyDeviceToHost, array[:size].nbytes
            checked(runtime.cudaMemcpyAsync(array.ctypes.data, address, length, down, stream))


def _release(releases: list[tuple[Callable[[Any], object], Any]]) -> None:
    for release, handle in reversed(releases):
        release(handle)

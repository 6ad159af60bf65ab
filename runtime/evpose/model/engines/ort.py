"""ONNX Runtime, on the CPU or with CUDA."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime import InferenceSession, NodeArg, OrtValue

from evpose.errors import ModelError, pip_command
from evpose.model.engines.base import batch_sizes, fitting_size

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

_DTYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8, "tensor(int64)": np.int64}


def open_session(
    graph: bytes, threads: int, provider: str = CPU, **settings: Any
) -> InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Left alone, the pool's threads would spin between poses.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = InferenceSession(graph, options, [(provider, settings)], enable_fallback=False)
    except Exception as error:  # its errors share no narrower base
        raise ModelError(f"ONNX Runtime cannot load the model: {error}") from error
    if session.get_providers()[0] != provider:
        raise ModelError(
            "ONNX Runtime could not start CUDA. Check that nvidia-smi works, and that the "
            "CUDA and cuDNN versions are those that onnxruntime-gpu asks for."
        )
    return session


def takes_any_batch(session: InferenceSession) -> bool:
    return not isinstance(session.get_inputs()[0].shape[0], int)


def open_cuda(graph: bytes, rows: int) -> "BatchedOrtEngine":
    with redirect_stdout(sys.stderr):  # poses may be going to the standard output
        onnxruntime.preload_dlls()  # or it does not find the CUDA libraries that pip installed
    if CUDA not in onnxruntime.get_available_providers():
        raise ModelError(
            "This ONNX Runtime has no CUDA support. Replace it: "
            f"{pip_command('uninstall', 'onnxruntime')} && "
            f"{pip_command('install', 'onnxruntime-gpu[cuda,cudnn]')}"
        )
    with suppress(ModelError):  # a graph with a node that needs the CPU cannot be captured
        return _warm_on_cuda(open_session(graph, 1, CUDA, enable_cuda_graph=1), rows)
    return _warm_on_cuda(open_session(graph, 1, CUDA), rows)


def _warm_on_cuda(session: InferenceSession, rows: int) -> "BatchedOrtEngine":
    """The first run of each batch size tunes its kernels, and captures its CUDA graph."""
    try:
        engine = BatchedOrtEngine(session, rows, "cuda")
        for size in reversed(engine.sizes):
            engine.run(size)
    except Exception as error:  # its errors share no narrower base
        raise ModelError(f"ONNX Runtime cannot run the model with CUDA: {error}") from error
    return engine


class OrtEngine:
    """For the CPU alone, which reads and writes the bound arrays in place."""

    def __init__(self, session: InferenceSession, buffers: dict[str, np.ndarray]) -> None:
        """A tensor is the array of its name in `buffers`, which gains those that it lacks."""
        self._session, self._binding, self._buffers = session, session.io_binding(), buffers
        self.inputs = self._bind(session.get_inputs(), self._binding.bind_input)
        self._outputs = self._bind(session.get_outputs(), self._binding.bind_output)

    def _bind(self, nodes: list[NodeArg], bind: Callable[..., None]) -> list[np.ndarray]:
        for node in nodes:
            array = self._buffers.setdefault(node.name, np.zeros(node.shape, _DTYPES[node.type]))
            bind(node.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return [self._buffers[node.name] for node in nodes]

    def run(self, rows: int | None = None) -> list[np.ndarray]:
        self._session.run_with_iobinding(self._binding)
        return self._outputs


class BatchedOrtEngine:
    """Keeps tensors on a device for each of a few batch sizes, and copies into them at every run.

    Host memory would be copied to a GPU only once, as it is bound.
    """

    def __init__(self, session: InferenceSession, rows: int, device: str) -> None:
        nodes = session.get_inputs()
        self.sizes = batch_sizes(rows) if takes_any_batch(session) else [nodes[0].shape[0]]
        self.inputs = [np.zeros((self.sizes[-1], *n.shape[1:]), _DTYPES[n.type]) for n in nodes]
        self._batches = {size: _BoundBatch(session, size, device) for size in self.sizes}

    def run(self, rows: int | None = None) -> list[np.ndarray]:
        return self._batches[fitting_size(self.sizes, rows)].run(self.inputs)


class _BoundBatch:
    def __init__(self, session: InferenceSession, size: int, device: str) -> None:
        def bound(node: NodeArg, bind: Callable[[str, OrtValue], None]) -> OrtValue:
            shape, dtype = [size, *node.shape[1:]], _DTYPES[node.type]
            bind(node.name, value := OrtValue.ortvalue_from_shape_and_type(shape, dtype, device))
            return value

        self._session, self._size = session, size
        self._binding = binding = session.io_binding()
        self._inputs = [bound(node, binding.bind_ortvalue_input) for node in session.get_inputs()]
        self._outputs = [bound(n, binding.bind_ortvalue_output) for n in session.get_outputs()]
        self._options = onnxruntime.RunOptions()
        self._options.add_run_config_entry("gpu_graph_id", str(size))

    def run(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        for value, array in zip(self._inputs, inputs, strict=True):
            value.update_inplace(array[: self._size])
        self._session.run_with_iobinding(self._binding, self._options)
        return [value.numpy() for value in self._outputs]

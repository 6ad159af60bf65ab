"""ONNX Runtime, on the CPU or with CUDA."""

from collections.abc import Callable

import numpy as np
import onnxruntime
from onnxruntime import InferenceSession

from evpose.errors import ModelError

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

_DTYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8, "tensor(int64)": np.int64}


def open_session(graph: bytes, threads: int, provider: str = CPU) -> InferenceSession:
    if provider not in onnxruntime.get_available_providers():
        raise ModelError(
            "This ONNX Runtime has no CUDA support. Replace it: "
            "pip uninstall onnxruntime && pip install onnxruntime-gpu"
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Left alone, the pool's threads would spin between poses.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = InferenceSession(graph, options, [provider], enable_fallback=False)
    except Exception as error:  # its errors share no narrower base
        raise ModelError(f"ONNX Runtime cannot load the model: {error}") from error
    if session.get_providers()[0] != provider:
        raise ModelError(
            "ONNX Runtime could not start CUDA. Check that nvidia-smi works, and that the "
            "CUDA and cuDNN versions are those that onnxruntime-gpu asks for."
        )
    return session


class OrtEngine:
    def __init__(self, session: InferenceSession, buffers: dict[str, np.ndarray]) -> None:
        """A tensor is the array of its name in `buffers`, which gains those that it lacks."""
        self._session, self._binding, self._buffers = session, session.io_binding(), buffers
        self.inputs = self._bind(session.get_inputs(), self._binding.bind_input)
        self._outputs = self._bind(session.get_outputs(), self._binding.bind_output)

    def _bind(
        self, nodes: list[onnxruntime.NodeArg], bind: Callable[..., None]
    ) -> list[np.ndarray]:
        for node in nodes:
            array = self._buffers.setdefault(node.name, np.zeros(node.shape, _DTYPES[node.type]))
            bind(node.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return [self._buffers[node.name] for node in nodes]

    def run(self, rows: int | None = None) -> list[np.ndarray]:
        self._session.run_with_iobinding(self._binding)
        return self._outputs

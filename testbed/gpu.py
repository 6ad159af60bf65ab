"""Stand-ins for CUDA, TensorRT and onnxruntime-gpu, which run graphs on the CPU."""

import ctypes
from types import SimpleNamespace

import numpy as np

import evpose  # noqa: F401  (it turns ONNX Runtime's telemetry off, and so has to come first)

# isort: split
import onnxruntime

from evpose.model.engines.ort import CPU, CUDA, open_session


class FakeCuda:
    """Memory is the host's. Work waits on the stream until it is synchronised, or is captured."""

    cudaStreamNonBlocking = 1
    cudaMemcpyKind = SimpleNamespace(
        cudaMemcpyHostToDevice=1, cudaMemcpyDeviceToHost=2, cudaMemcpyDeviceToDevice=3
    )
    cudaStreamCaptureMode = SimpleNamespace(cudaStreamCaptureModeThreadLocal=1)

    def __init__(self):
        self.owned, self.queue, self.copied = {}, [], []
        self.cudaMalloc = self.cudaMallocHost = lambda size: self._own(
            ctypes.create_string_buffer(size)
        )
        self.cudaFree = self.cudaFreeHost = self.cudaStreamDestroy = self.owned.pop
        self.cudaGraphDestroy = self.cudaGraphExecDestroy = self.owned.pop

    def _own(self, thing):
        handle = id(thing) if isinstance(thing, list) else ctypes.addressof(thing)
        self.owned[handle] = thing
        return 0, handle

    def cudaStreamCreateWithFlags(self, flags):
        return self._own([])

    def cudaMemcpyAsync(self, target, source, size, kind, stream):
        self.queue.append(lambda: (ctypes.memmove(target, source, size), self.copied.append(size)))
        return (0,)

    def cudaStreamSynchronize(self, stream):
        while self.queue:
            self.queue.pop(0)()
        return (0,)

    def cudaStreamBeginCapture(self, stream, mode):
        assert not self.queue
        return (0,)

    def cudaStreamEndCapture(self, stream):
        captured, self.queue = self.queue, []
        return self._own(captured)

    def cudaGraphInstantiate(self, graph, flags):
        return self._own(list(self.owned[graph]))

    def cudaGraphLaunch(self, replay, stream):
        self.queue += self.owned[replay]
        return (0,)


class FakePlan:
    """TensorRT's `ICudaEngine`, for a `FakeCuda`. `trt` is the real module, for its constants."""

    device_memory_size_v2 = 1000

    def __init__(self, trt, cuda, graph, rows):
        self.trt, self.cuda, self.rows, self.session = trt, cuda, rows, open_session(graph, 1)
        self._nodes = {n.name: n for n in (*self.session.get_inputs(), *self.session.get_outputs())}
        self.num_io_tensors = len(self._nodes)

    def get_tensor_name(self, index):
        return list(self._nodes)[index]

    def get_tensor_mode(self, name):
        modes = self.trt.TensorIOMode
        return modes.INPUT if name == self.get_tensor_name(0) else modes.OUTPUT

    def get_tensor_shape(self, name):
        return [length if isinstance(length, int) else -1 for length in self._nodes[name].shape]

    def get_tensor_dtype(self, name):
        return self.trt.uint8 if "uint8" in self._nodes[name].type else self.trt.float32

    def create_runtime_config(self):
        return SimpleNamespace(set_execution_context_allocation_strategy=lambda _: None)

    def create_execution_context(self, setting):
        return FakeContext(self)


class FakeContext:
    """Like the real one, it holds the state that a captured launch goes on using."""

    def __init__(self, plan):
        self._plan, self._addresses, self._shape, self._has_scratch = plan, {}, None, False

    def set_input_shape(self, name, shape):
        batch, *row = self._plan.get_tensor_shape(name)
        assert list(shape[1:]) == row
        assert 1 <= shape[0] <= self._plan.rows if batch == -1 else shape[0] == batch
        self._shape = shape

    def set_tensor_address(self, name, address):
        self._addresses[name] = address

    def set_device_memory(self, address, size):
        owned = len(self._plan.cuda.owned[address])
        self._has_scratch = owned >= size >= self._plan.device_memory_size_v2

    def execute_async_v3(self, stream):
        self._plan.cuda.queue.append(self._execute)
        return self._has_scratch

    def _execute(self):
        plan = self._plan
        taken, *given = (plan.cuda.owned[address] for address in self._addresses.values())
        name = plan.get_tensor_name(0)
        dtype = plan.trt.nptype(plan.get_tensor_dtype(name))
        batch = np.frombuffer(taken, dtype, np.prod(self._shape)).reshape(self._shape)
        for memory, output in zip(given, plan.session.run(None, {name: batch}), strict=True):
            np.frombuffer(memory, output.dtype, output.size)[:] = output.ravel()


class FakeCudaSession(onnxruntime.InferenceSession):
    """Like a GPU's, it copies host memory as it is bound, and never looks at it again."""

    def __init__(self, graph, options, providers, **rest):
        ((self.claimed, self.settings),) = providers
        super().__init__(graph, options, [CPU], **rest)
        self.captured = {}

    def get_providers(self):
        return [self.claimed]

    def io_binding(self):
        binding = super().io_binding()

        def bind_input(name, _device, _number, dtype, shape, address):
            content = ctypes.string_at(address, int(np.prod(shape)) * np.dtype(dtype).itemsize)
            binding.bind_cpu_input(name, np.frombuffer(content, dtype).reshape(shape))

        if self.claimed == CUDA:
            binding.bind_input = bind_input
        return binding

    def run_with_iobinding(self, binding, options=None):
        if self.settings.get("enable_cuda_graph"):  # a replay uses the addresses that it captured
            binding = self.captured.setdefault(
                options.get_run_config_entry("gpu_graph_id"), binding
            )
        super().run_with_iobinding(binding, options)

"""Back ends. The stand-ins for CUDA and TensorRT check the order of calls, and run no model."""

import ctypes
import gc
import json
import zipfile
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import evpose
from evpose import EvposeError
from evpose.model.bundle import DEFAULT_MODEL
from evpose.model.engines import tensorrt
from evpose.model.engines.cuda import CudaEngine, cuda_runtime

LAYOUT = ((4,), np.dtype(np.float32))


def has_gpu():
    try:
        return bool(cuda_runtime())
    except EvposeError:
        return False


class FakeCuda:
    """Memory is the host's. Work waits on the stream until it is synchronised, or is captured."""

    cudaStreamNonBlocking = 1
    cudaMemcpyKind = SimpleNamespace(cudaMemcpyHostToDevice=1, cudaMemcpyDeviceToHost=2)
    cudaStreamCaptureMode = SimpleNamespace(cudaStreamCaptureModeThreadLocal=1)

    def __init__(self):
        self.owned, self.queue = {}, []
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
        self.queue.append(lambda: ctypes.memmove(target, source, size))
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


@pytest.mark.parametrize(
    "real",
    [False, pytest.param(True, marks=pytest.mark.skipif(not has_gpu(), reason="needs a GPU"))],
)
def test_the_work_is_captured_once_replayed_and_freed(real):
    cuda, calls = cuda_runtime() if real else FakeCuda(), []

    def copy(stream, addresses):
        calls.append(stream)
        cuda.cudaMemcpyAsync(
            addresses[1],
            addresses[0],
            16,
            cuda.cudaMemcpyKind.cudaMemcpyDeviceToDevice if real else 3,
            stream,
        )

    engine = CudaEngine(cuda, [LAYOUT], [LAYOUT], copy)
    for value in range(5):
        engine.inputs[0][:] = value
        assert engine.run()[0].tolist() == [value] * 4
    assert len(calls) == 2
    del engine
    gc.collect()
    assert real or not cuda.owned


def test_the_stand_in_has_only_the_real_runtimes_names():
    runtime = pytest.importorskip("cuda.bindings.runtime")
    assert {name for name in dir(FakeCuda()) if name.startswith("cuda")} <= set(dir(runtime))


def test_an_engine_is_cached_and_rebuilt_when_stale_or_damaged(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    build = mock.Mock(return_value=b"plan")
    monkeypatch.setattr(tensorrt, "build_plan", build)
    trt = mock.Mock(__name__="tensorrt", __version__="10.3")

    def builds(graph=b"graph", gpu="Orin"):
        build.reset_mock()
        tensorrt._load_engine(trt, graph, gpu)
        return build.called

    assert builds() and not builds() and "Building a TensorRT engine" in caplog.text
    (cached,) = tmp_path.rglob("*.plan")
    cached.write_bytes(cached.read_bytes()[:-1])
    assert builds() and builds(gpu="Thor") and builds(graph=b"other") and not builds()
    trt.__version__ = "11.4"
    assert builds()


@pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")
@pytest.mark.parametrize(
    ("backend", "message"), [("cuda", "CUDA"), ("tensorrt", "GPU|cuda-bindings")]
)
def test_a_named_back_end_never_falls_back_and_auto_says_what_it_chose(backend, message):
    with pytest.raises(EvposeError, match=message):
        evpose.Tracker(backend=backend)
    assert evpose.Tracker().backend == "cpu"


def test_a_damaged_or_newer_bundle_is_refused(tmp_path):
    path, content = tmp_path / "model.evpose", DEFAULT_MODEL.read_bytes()
    scratched = np.frombuffer(content, np.uint8).copy()
    scratched[50_000:-50_000:50_000] ^= 1
    for damaged in (content[:-1000], scratched.tobytes(), b"text"):
        path.write_bytes(damaged)
        with pytest.raises(EvposeError, match="damaged"):
            evpose.Tracker(model=path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"evpose_bundle": 99}))
    with pytest.raises(EvposeError, match="newer evpose"):
        evpose.Tracker(model=path)

"""Back ends. Those for a GPU run on the stand-ins of `testbed.gpu`."""

import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
import pytest

import evpose
from evpose import EvposeError
from evpose.model import engines
from evpose.model.bundle import DEFAULT_MODEL, Bundle
from evpose.model.engines import Engines, ort, tensorrt
from evpose.model.engines.cuda import CudaEngine, cuda_runtime
from evpose.model.spec import PointSpec
from testbed.gpu import FakeContext, FakeCuda, FakeCudaSession, FakePlan

LAYOUT = ((4,), np.dtype(np.float32))
RELEASED = Path(__file__).parent / "released"


def has_gpu():
    try:
        return bool(cuda_runtime())
    except EvposeError:
        return False


def bundle_of(version=None, most_rows=12):
    """The stand-ins would take long to warm up the largest batches."""
    bundle = Bundle.load(RELEASED / f"v{version}.evpose" if version else DEFAULT_MODEL)
    graph = bundle.graph_for("detector", "gpu", 1)
    content, graph = bundle.read(graph), replace(graph, views=min(graph.views, most_rows))
    return mock.Mock(bundle, **vars(bundle), graph_for=lambda *_: graph, read=lambda _: content)


def assert_runs_any_count(chosen, bundle, counts):
    """Each ROI must give what a plain session gives for it."""
    (engine,), rng = chosen.detectors(5), np.random.default_rng(0)
    (rois,), session = engine.inputs, ort.open_session(bundle.read(None), 1)
    assert chosen.threads == 1 and len(rois) == max(counts)
    for count in counts:
        rois[:count] = rng.integers(0, 256, rois[:count].shape)
        expected = session.run(None, {"surfaces": rois[: max(count, 2)]})
        for found, true in zip(engine.run(count), expected, strict=True):
            np.testing.assert_allclose(found[:count], true[:count], atol=1e-3)
    assert len(engine.run()[0]) == len(rois)


@pytest.fixture
def fake_tensorrt(monkeypatch):
    pytest.importorskip("tensorrt_rtx")
    cuda = FakeCuda()
    monkeypatch.setattr(tensorrt, "cuda_runtime", lambda: cuda)
    monkeypatch.setattr(tensorrt, "gpu_name", lambda _: "Orin")
    return cuda


@pytest.fixture
def fake_onnxruntime_gpu(monkeypatch):
    calls, allocate = mock.Mock(), onnxruntime.OrtValue.ortvalue_from_shape_and_type
    calls.session.side_effect = FakeCudaSession
    calls.allocate.side_effect = lambda shape, dtype, _device: allocate(shape, dtype, "cpu")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [ort.CUDA, ort.CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", calls.preload_dlls)
    monkeypatch.setattr(onnxruntime.OrtValue, "ortvalue_from_shape_and_type", calls.allocate)
    monkeypatch.setattr(ort, "InferenceSession", calls.session)
    return calls


BATCHES = [(None, (1, 2, 3, 12, 5, 1, 9)), (1, (2, 1, 2)), (3, (2, 1, 2))]


@pytest.mark.parametrize(("version", "counts"), BATCHES)
def test_tensorrt_takes_any_count_of_rois(fake_tensorrt, monkeypatch, version, counts):
    monkeypatch.setattr(
        tensorrt,
        "_load_engine",
        lambda trt, graph, rows, _: (None, FakePlan(trt, fake_tensorrt, graph, rows)),
    )
    bundle = bundle_of(version)
    assert_runs_any_count(Engines(bundle, "tensorrt", None), bundle, counts)


@pytest.mark.parametrize(("version", "counts"), BATCHES)
def test_cuda_sees_each_new_input_of_any_count(fake_onnxruntime_gpu, version, counts):
    bundle = bundle_of(version)
    assert_runs_any_count(Engines(bundle, "cuda", None), bundle, counts)
    loading, opening = fake_onnxruntime_gpu.mock_calls[:2]
    assert loading == mock.call.preload_dlls()
    assert opening.args[2] == [(ort.CUDA, {"enable_cuda_graph": 1})]
    assert {call.args[2] for call in fake_onnxruntime_gpu.allocate.mock_calls} == {"cuda"}


def test_cuda_does_without_graphs_that_it_cannot_capture(fake_onnxruntime_gpu):
    def session(graph, options, providers, **rest):
        if providers[0][1]:
            raise RuntimeError("This session cannot use the graph capture feature")
        return FakeCudaSession(graph, options, providers, **rest)

    fake_onnxruntime_gpu.session.side_effect = session
    assert_runs_any_count(Engines(bundle_of(3), "cuda", None), bundle_of(3), (2, 1))


@pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")
def test_auto_leaves_a_cuda_that_loads_but_does_not_run(fake_onnxruntime_gpu, monkeypatch):
    assert Engines(bundle_of(3), "auto", None).backend == "cuda"
    failing = mock.Mock(side_effect=RuntimeError("no cuDNN"))
    monkeypatch.setattr(FakeCudaSession, "run_with_iobinding", failing)
    assert Engines(bundle_of(3), "auto", None).backend == "cpu"
    with pytest.raises(EvposeError, match="no cuDNN"):
        Engines(bundle_of(3), "cuda", None)


@pytest.mark.parametrize("failing", ["Runtime", "Builder"])
def test_auto_falls_back_when_tensorrt_raises(fake_tensorrt, monkeypatch, tmp_path, failing):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    trt = mock.Mock(__name__="tensorrt", __version__="10.16")
    getattr(trt, failing).side_effect = TypeError("factory function returned nullptr")
    monkeypatch.setattr(tensorrt, "import_tensorrt", lambda: trt)
    assert Engines(bundle_of(3), "auto", None).backend != "tensorrt"
    with pytest.raises(EvposeError, match=r"TensorRT failed.*nullptr"):
        Engines(bundle_of(3), "tensorrt", None)


@pytest.mark.parametrize(
    ("driver", "message"), [(12060, r"too old.*12\.6.*cuda-bindings==12"), (0, "No NVIDIA GPU")]
)
def test_an_old_driver_is_told_from_none(monkeypatch, driver, message):
    runtime = pytest.importorskip("cuda.bindings.runtime")
    errors = runtime.cudaError_t
    count = (errors.cudaErrorInsufficientDriver, None)
    monkeypatch.setattr(runtime, "cudaGetDeviceCount", lambda: count)
    monkeypatch.setattr(runtime, "cudaDriverGetVersion", lambda: (errors.cudaSuccess, driver))
    with pytest.raises(EvposeError, match=message):
        cuda_runtime()


@pytest.mark.parametrize(
    "real",
    [False, pytest.param(True, marks=pytest.mark.skipif(not has_gpu(), reason="needs a GPU"))],
)
def test_each_batch_size_is_captured_once_replayed_and_freed(real):
    cuda, calls = cuda_runtime() if real else FakeCuda(), []

    def copy(stream, size, addresses, _scratch):
        calls.append(size)
        kind = cuda.cudaMemcpyKind.cudaMemcpyDeviceToDevice
        cuda.cudaMemcpyAsync(addresses[1], addresses[0], 16 * size, kind, stream)

    engine = CudaEngine(cuda, [LAYOUT], [LAYOUT], copy, [1, 2, 4], 0)
    for rows, size in ((1, 1), (4, 4), (2, 2), (3, 4), (1, 1)):
        engine.inputs[0][:] = 10 * rows + np.arange(4)[:, None]
        assert engine.run(rows)[0][:rows, 3].tolist() == list(range(10 * rows, 11 * rows))
        assert real or cuda.copied[-3:] == [16 * size] * 3
    assert calls == [1, 1, 2, 2, 4, 4]
    del engine
    gc.collect()
    assert real or not cuda.owned


def test_the_stand_ins_have_only_the_real_libraries_names():
    runtime, trt = map(pytest.importorskip, ("cuda.bindings.runtime", "tensorrt_rtx"))
    assert {name for name in dir(FakeCuda()) if name.startswith("cuda")} <= set(dir(runtime))
    for fake, real in ((FakePlan, trt.ICudaEngine), (FakeContext, trt.IExecutionContext)):
        assert {name for name in dir(fake) if not name.startswith("_")} <= set(dir(real))
    config = mock.NonCallableMock(spec_set=trt.IRuntimeConfig)
    assert tensorrt._context_setting(trt, mock.Mock(create_runtime_config=lambda: config)) is config


@pytest.mark.parametrize("version", [None, 1, 2, 3])
def test_the_shipped_and_the_released_graphs_build(version):
    pytest.importorskip("tensorrt_rtx")
    bundle = bundle_of(version, most_rows=128)
    rows = bundle.graph_for().views
    assert rows == (2 if version else 128)
    assert len(tensorrt.build_plan(bundle.read(None), rows)) > 10_000


def test_an_engine_is_cached_and_rebuilt_when_stale_or_damaged(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    build = mock.Mock(return_value=b"plan")
    monkeypatch.setattr(tensorrt, "build_plan", build)
    trt = mock.Mock(__name__="tensorrt", __version__="10.13")

    def builds(graph=b"graph", rows=8, gpu="Orin"):
        build.reset_mock()
        tensorrt._load_engine(trt, graph, rows, gpu)
        return build.called

    assert builds() and not builds() and "Building a TensorRT engine" in caplog.text
    (cached,) = tmp_path.rglob("*.plan")
    cached.write_bytes(cached.read_bytes()[:-1])
    assert builds() and builds(gpu="Thor") and builds(graph=b"other") and builds(rows=2)
    assert not builds()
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


def test_a_cpus_engines_run_at_once_and_give_what_one_gives():
    detectors = Engines(Bundle.load(DEFAULT_MODEL), "cpu", 4).detectors(4)
    rois = np.random.default_rng(0).integers(0, 256, (4, 20, *detectors[0].inputs[0].shape))

    def detect(engine, share):
        found = []
        for engine.inputs[0][:] in share:
            found.append(engine.run(1)[0].copy())
        return found

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(detect, detectors, rois))
    np.testing.assert_array_equal(together, [detect(detectors[0], share) for share in rois])


@pytest.mark.parametrize(
    ("points", "cores", "asked", "count", "sharing", "within"),
    [
        *((False, 3, None, 3, 3, 1), (False, 64, None, 8, 8, 1), (False, 2, 12, 2, 12, 1)),
        *((True, 4, None, 2, 2, 3), (True, 4, None, 1, 2, 4), (True, 4, 1, 1, 1, 1)),
    ],
)
def test_threads_share_rois_or_go_inside_a_point_detector(
    monkeypatch, points, cores, asked, count, sharing, within
):
    monkeypatch.setattr(engines, "config", mock.Mock(NUMBA_DEFAULT_NUM_THREADS=cores))
    monkeypatch.setattr(engines, "open_session", opened := mock.Mock(wraps=ort.open_session))
    bundle = Bundle.load(RELEASED / "v3.evpose")
    chosen = Engines(replace(bundle, detector=PointSpec()) if points else bundle, "cpu", asked)
    assert (chosen.threads, len(chosen.detectors(count))) == (sharing, count)
    opened.assert_called_once_with(mock.ANY, within)

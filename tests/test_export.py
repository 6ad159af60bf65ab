import importlib.util
import zipfile

import numpy as np
import onnx
import pytest
import torch

import evpose
from evpose import EvposeError, demo
from evpose.detection.keypoints import DETECTION_DTYPE, decode
from evpose.model.bundle import Bundle, Graph
from evpose.model.engines import Engines, open_engine
from evpose.scoring import mean_error_mm
from evpose_export import detectors
from evpose_export.exporter import export
from evpose_export.factor import factored
from evpose_sdk import build_model, load_checkpoint, save_checkpoint
from evpose_sdk.samples import cut_samples
from testbed import scenes
from testbed.support import run

TENSORRT = any(map(importlib.util.find_spec, ("tensorrt", "tensorrt_rtx")))
needs_tensorrt = pytest.mark.skipif(not TENSORRT, reason="needs TensorRT: pip install tensorrt-rtx")
POINT_MODELS = ("pointnet", "dgcnn", "point-transformer")


def untrained(folder, name, **options):
    torch.manual_seed(0)
    model = build_model(name, **options)
    save_checkpoint(model, folder / "model.ckpt")
    return model, folder / "model.ckpt"


def assert_decodes_as_the_runtime(bundle, precision, model, inputs, tolerance):
    engine = open_engine(bundle.read(Graph("detector", "gpu", 2, precision)), "cpu", 1)
    engine.inputs[0][:] = inputs
    found, expected = np.zeros((2, 2), DETECTION_DTYPE)
    decode(model.spec, engine.run(), found)
    decode(model.spec, model.infer(inputs), expected)
    assert engine.run()[0].shape == (2, 41)
    for field in DETECTION_DTYPE.names:
        np.testing.assert_allclose(found[field], expected[field], atol=tolerance, rtol=tolerance)


def test_the_shipped_checkpoint_exports_to_as_good_a_bundle(tmp_path, rig, take, poses):
    said = run("evpose-export", "default", *["--trt"] * TENSORRT, cwd=tmp_path)
    assert "cpu, int8" in said and "px from PyTorch" in said and "too far" not in said
    assert len(list(tmp_path.glob("*.engine"))) == 2 * TENSORRT
    exported = scenes.poses_of(evpose.Tracker(rig, tmp_path / "default.evpose"), take)
    errors = [
        mean_error_mm(one, take[0].label_t_us, take[0].joints_xyz) for one in (exported, poses)
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.15)
    model = load_checkpoint("default")
    inputs = cut_samples(take[0], model.spec, np.random.default_rng(0))["input"][20:22]
    bundle = Bundle.load(tmp_path / "default.evpose")
    assert_decodes_as_the_runtime(bundle, "fp16", model, inputs, 0.01)


def test_an_export_that_is_off_writes_nothing(tmp_path, monkeypatch):
    other = build_model(**load_checkpoint("default").recipe)
    trace = detectors.trace
    monkeypatch.setattr(detectors, "trace", lambda _, *rest: trace(other, *rest))
    with pytest.raises(EvposeError, match="too far from PyTorch"):
        export("default", tmp_path / "model.evpose", data=str(demo.RECORDINGS[0]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", POINT_MODELS)
def test_a_point_models_graph_is_pytorchs_and_runs_in_the_tracker(tmp_path, rig, take, name):
    model, checkpoint = untrained(tmp_path, name)
    (path,) = export(checkpoint, precision="fp32", verify=False)
    inputs = cut_samples(take[0], model.spec, np.random.default_rng(0))["input"][20:22]
    inputs[1, 1:3] = 0
    bundle, expected = Bundle.load(path), model.infer(inputs)
    (engine,) = Engines(bundle, "cpu", 1).detectors(1)
    for view in (0, 1):
        engine.inputs[0][:] = inputs[view]
        for found, true in zip(engine.run(), expected, strict=True):
            np.testing.assert_allclose(found[0], true[view], atol=2e-3 * np.abs(true).max())
    assert_decodes_as_the_runtime(bundle, "fp32", model, inputs, 1e-3)
    tracker = evpose.Tracker(rig, path, rate_hz=50)
    assert len(list(evpose.track(tracker, *(r.events[r.events["t"] < 65_000] for r in take)))) == 3


def test_a_factored_layer_is_the_nearer_to_the_whole_one_the_higher_its_rank(take):
    torch.manual_seed(0)
    model = build_model("pointnet").eval()
    inputs = cut_samples(take[0], model.spec, np.random.default_rng(0))["input"]
    true = model.infer(inputs[-1:])[0]
    low, high, full = (
        np.abs(
            factored(model, model.widest_layer, rank, inputs[10:30:5]).infer(inputs[-1:])[0] - true
        )
        for rank in (4, 96, 1024)
    )
    assert full.max() < 1e-5 and full.mean() < high.mean() < low.mean() / 3


@needs_tensorrt
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("name", ["gridnet", *POINT_MODELS])
def test_every_detector_builds_an_engine_in_every_precision(tmp_path, name, precision):
    bundle, *engines = export(
        untrained(tmp_path, name)[1], precision=precision, trt=True, verify=False
    )
    assert [path.name for path in engines] == ["model.detector.engine", "model.lifter.engine"]
    assert all(path.stat().st_size > 100_000 for path in engines)
    with zipfile.ZipFile(bundle) as archive:
        graph = onnx.load_from_string(archive.read(f"detector.gpu.2view.{precision}.onnx"))
    operators = {node.op_type for node in graph.graph.node}
    assert ("QuantizeLinear" in operators) == (precision == "int8")
    assert not operators & {
        "BatchNormalization",
        "ScatterElements",
        "ScatterND",
        "NonZero",
        "Unique",
    }


@needs_tensorrt
@pytest.mark.parametrize("frames", [27, 81, 243])
def test_the_papers_lifters_export_and_build(tmp_path, frames):
    graph, engine = export(untrained(tmp_path, "stunet", frames=frames)[1], trt=True)
    assert graph.suffix == ".onnx" and engine.stat().st_size > 0.4 * graph.stat().st_size


def test_without_tensorrt_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(EvposeError, match="pip install tensorrt"):
        export("default", trt=True)

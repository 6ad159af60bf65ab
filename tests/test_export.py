import importlib.util
import io
import json
import tempfile
import zipfile
from collections import Counter, OrderedDict
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import evpose
from evpose import EvposeError, demo
from evpose.detection.keypoints import DETECTION_DTYPE
from evpose.errors import ModelError
from evpose.model.bundle import DEFAULT_MODEL, Bundle, Graph, write_bundle
from evpose.model.engines import Engines, tensorrt
from evpose.model.engines.tensorrt import build_plan
from evpose.scoring import mean_error_mm
from evpose_export import detectors
from evpose_export.exporter import export
from evpose_export.factor import factored
from evpose_export.graph import nodes_within, trace
from evpose_export.half import open_in_half_precision, to_fp16
from evpose_export.parity import Reference
from evpose_export.split import steps_of
from evpose_sdk import build_model, load_checkpoint, save_checkpoint
from evpose_sdk.models.base import read_detections
from evpose_sdk.models.lifters import LifterStep
from evpose_sdk.samples import cut_samples
from testbed import scenes
from testbed.support import run

TENSORRT = any(map(importlib.util.find_spec, ("tensorrt", "tensorrt_rtx")))
needs_tensorrt = pytest.mark.skipif(not TENSORRT, reason="needs TensorRT: pip install tensorrt-rtx")
POINT_MODELS = ("pointnet", "dgcnn", "point-transformer")
REFUSED = {"BatchNormalization", "GatherND", "ScatterElements", "ScatterND", "NonZero", "Unique"}


def untrained(folder, name, **options):
    torch.manual_seed(0)
    model = build_model(name, **options)
    save_checkpoint(model, folder / "model.ckpt")
    return model, folder / "model.ckpt"


def some_samples(take, model, count):
    return cut_samples(take[0], model.spec, np.random.default_rng(0))[20 : 20 + count]


def assert_decodes_as_the_runtime(content, model, inputs, tolerance):
    """In batches of one and of all. An fp16 graph is really run in half precision."""
    engine = open_in_half_precision(content, len(inputs))
    expected = read_detections(model.spec, model.infer(inputs))
    engine.inputs[0][:] = inputs
    for rows in (1, len(inputs)):
        (output,) = engine.run(rows)
        assert output.shape == (rows, 41)
        found = read_detections(model.spec, [output])
        for field in DETECTION_DTYPE.names:
            np.testing.assert_allclose(
                found[field], expected[field][:rows], atol=tolerance, rtol=tolerance
            )


def operators(content):
    """What ONNX Runtime really runs."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = f"{folder}/ran.onnx", 3
        onnxruntime.InferenceSession(content, options)
        return Counter(node.op_type for node in onnx.load(f"{folder}/ran.onnx").graph.node)


def test_the_shipped_checkpoint_exports_to_as_good_a_bundle(tmp_path, rig, take, poses):
    said = run("evpose-export", "default", *["--trt"] * TENSORRT, cwd=tmp_path)
    assert "cpu, int8" in said and "px from PyTorch" in said and "too far" not in said
    assert len(list(tmp_path.glob("*.engine"))) == 2 * TENSORRT
    exported = scenes.poses_of(evpose.Tracker(rig, tmp_path / "default.evpose"), take)
    errors = [
        mean_error_mm(one, take[0].label_t_us, take[0].joints_xyz) for one in (exported, poses)
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.15)
    model, bundle = load_checkpoint("default"), Bundle.load(tmp_path / "default.evpose")
    inputs = some_samples(take, model, 3)["input"]
    for one in (bundle, Bundle.load(DEFAULT_MODEL)):
        content = one.read(Graph("detector", "gpu", 128, "fp16"))
        assert_decodes_as_the_runtime(content, model, inputs, 0.01)
        assert b".py" not in content  # no stack traces, with the paths of whoever exported it
    # The shipped graph for the CPU is the yardstick: as many layers in bytes, and no more copies.
    fresh, shipped = (
        operators(one.read(Graph("detector", "cpu", 1, "int8")))
        for one in (bundle, Bundle.load(DEFAULT_MODEL))
    )
    assert (fresh - shipped).keys() <= {"Squeeze"} and (shipped - fresh).keys() <= {"Flatten"}


def test_an_export_that_is_off_writes_nothing(tmp_path, monkeypatch):
    other = build_model(**load_checkpoint("default").recipe)
    monkeypatch.setattr(detectors, "trace", lambda _, *rest: trace(other, *rest))
    with pytest.raises(EvposeError, match="too far from PyTorch"):
        export("default", tmp_path / "model.evpose", data=str(demo.RECORDINGS[0]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("field", DETECTION_DTYPE.names)
def test_parity_sees_a_fault_in_any_output(take, field, precision):
    model = load_checkpoint("default")
    reference = Reference(model, some_samples(take, model, 6))

    def holds(spoil):
        def run(rows):
            detections = read_detections(model.spec, model.infer(inputs[:rows]))
            spoil(detections[field])
            return [detections.view(np.float64).reshape(rows, -1)]

        inputs = np.zeros((6, *model.spec.shape), np.uint8)
        return reference.compare(SimpleNamespace(inputs=[inputs], run=run), 6).holds_for(precision)

    assert holds(lambda values: None)
    assert not holds(lambda values: np.multiply(values, 2, out=values))
    assert not holds(lambda values: values.put(0, np.nan))


def test_a_lifter_that_is_wrong_only_about_its_past_is_refused(tmp_path, monkeypatch):
    forward = LifterStep.forward
    monkeypatch.setattr(
        LifterStep, "forward", lambda step, poses, history: forward(step, poses, history.flip(1))
    )
    with pytest.raises(EvposeError, match="lifter differs"):
        export(untrained(tmp_path, "stunet-causal", widths=(4, 6, 8))[1])


def test_half_precision_on_the_cpu_rounds_and_overflows_and_spares_what_is_kept():
    class Square(torch.nn.Module):
        def forward(self, values):
            return values * values / 1000

    layers = OrderedDict(first=torch.nn.Linear(1, 1, bias=False), square=Square())
    torch.nn.init.ones_(layers["first"].weight)
    traced = trace(torch.nn.Sequential(layers), {"x": np.ones((2, 1), "f4")}, ["y"], any_batch=True)
    for kept, expected in (([], [1 / 1000, np.inf]), (["square"], [1 / 1000, 90])):
        content = to_fp16(traced, nodes_within(traced, kept)).SerializeToString()
        engine = open_in_half_precision(content, 2)
        engine.inputs[0][:, 0] = 1.0004, 300
        assert engine.run()[0].ravel() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", ["gridnet", *POINT_MODELS])
def test_a_detectors_graphs_are_pytorchs_and_build_in_every_precision(
    tmp_path, monkeypatch, rig, take, name
):
    """One test for all, since tracing is slow."""
    options = {"vote_reach": 3.0, "vote_spreads": (0.2, 2.0)} if name == "gridnet" else {"sigma": 5}
    model = load_checkpoint(untrained(tmp_path, name, **options)[1])
    samples, shipped = some_samples(take, model, 8), Bundle.load(DEFAULT_MODEL)
    monkeypatch.setattr(detectors, "samples_for", lambda *_: samples)
    inputs = samples["input"][:3].copy()
    inputs[1, 1:3], inputs[2] = 0, 0  # empty slices, and an empty room
    detector = detectors.DetectorExport(model, None, verify=False, say=print)
    graphs = {precision: detector.graphs(precision) for precision in ("fp32", "fp16", "int8")}

    for precision, tolerance in (("fp32", 1e-3), ("fp16", 0.01), ("int8", None)):
        content = graphs[precision][Graph("detector", "gpu", model.largest_batch, precision)]
        onnx.checker.check_model(content, full_check=True)  # order and types, among much else
        used = {node.op_type for node in onnx.load_from_string(content).graph.node}
        assert ("QuantizeLinear" in used) == (precision == "int8") and not used & REFUSED
        if tolerance:
            assert_decodes_as_the_runtime(content, model, inputs, tolerance)
        if TENSORRT:
            assert len(build_plan(content, model.largest_batch)) > 100_000

    expected, path = model.infer(inputs), tmp_path / "model.evpose"
    lifters = {graph: shipped.read(graph) for graph in shipped.graphs if graph.stage == "lifter"}
    write_bundle(path, model.spec, shipped.lifter, graphs["fp32"] | lifters)
    (engine,) = Engines(Bundle.load(path), "cpu", 1).detectors(1)
    for view in (0, 1):
        engine.inputs[0][:] = inputs[view]
        for found, true in zip(engine.run(), expected, strict=True):
            np.testing.assert_allclose(found[0], true[view], atol=2e-3 * np.abs(true).max())

    write_bundle(path, model.spec, shipped.lifter, graphs["int8"] | lifters)
    tracker = evpose.Tracker(rig, path, rate_hz=50)
    assert len(list(evpose.track(tracker, *(r.events[r.events["t"] < 65_000] for r in take)))) == 3
    if steps := steps_of(model):
        for_cpu = graphs["int8"][Graph("detector", "cpu", 1, "int8", split=True)]
        plan = json.loads(zipfile.ZipFile(io.BytesIO(for_cpu)).read("plan.json"))
        unused = ["pool"] if model.spec.farthest else []
        kernels = [step.kernel for where, step in steps.items() if where not in unused]
        assert sorted(step["kernel"] for step in plan["steps"] if "kernel" in step) == sorted(
            kernels
        )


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
@pytest.mark.parametrize("frames", [27, 81, 243])
def test_the_papers_lifters_export_and_build(tmp_path, frames):
    graph, engine = export(untrained(tmp_path, "stunet", frames=frames)[1], trt=True)
    assert graph.suffix == ".onnx" and engine.stat().st_size > 0.4 * graph.stat().st_size


def test_a_tensorrt_that_cannot_build_here_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(tensorrt, "import_tensorrt", lambda: mock.Mock(__name__="tensorrt"))
    monkeypatch.setattr(tensorrt, "cuda_runtime", mock.Mock(side_effect=ModelError("No GPU.")))
    said = []
    with pytest.raises(EvposeError, match=r"needs a GPU to build.*tensorrt-rtx"):
        export("default", tmp_path / "model.evpose", trt=True, say=said.append)
    assert not said and not list(tmp_path.iterdir())


def test_without_tensorrt_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(EvposeError, match="pip install tensorrt"):
        export("default", trt=True)

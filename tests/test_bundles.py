"""Bundles, and the migrations of those that earlier releases wrote."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import evpose
from evpose import EvposeError
from evpose.detection.keypoints import DETECTION_DTYPE, decode
from evpose.lifting.features import FEATURES
from evpose.model.bundle import DEFAULT_MODEL, Bundle, write_bundle
from evpose.model.engines import Engines
from evpose.model.spec import LIFTER_OUTPUTS, PointSpec, SurfaceSpec
from testbed import scenes

RELEASED = Path(__file__).parent / "released"
SURFACES = (np.arange(128 * 128 * 4) % 251).astype(np.uint8).reshape(1, 128, 128, 4)
FADE_MS = (20.0, 80.0, 350.0, 1500.0)


def edited(source, folder, **changes):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(folder / "new.evpose", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            is_manifest = name == "manifest.json"
            new.writestr(
                name, json.dumps(json.loads(content) | changes) if is_manifest else content
            )
    return folder / "new.evpose"


@pytest.mark.parametrize(("version", "width", "mono"), [(1, 128, 1), (2, 96, 0), (3, 96, 0)])
def test_an_old_bundle_is_given_its_releases_values(tmp_path, version, width, mono):
    bundle = Bundle.load(RELEASED / f"v{version}.evpose")
    assert bundle.joints == evpose.JOINTS == Engines(bundle, "cpu", 1).joints
    assert bundle.detector == SurfaceSpec(128, FADE_MS, width, 16, 1.5, (0.05, 1.2))
    lifter, spec = Engines(bundle, "cpu", 1).lifter_for(1), bundle.lifter
    assert spec.features == FEATURES[: 6 if mono else 23]
    assert spec.outputs == LIFTER_OUTPUTS[: 6 if mono else 7]
    channels = lifter.inputs[0].shape[-1], lifter.run()[0].shape[-1]
    assert channels == (len(spec.features), len(spec.outputs))
    graphs = {graph: bundle.read(graph) for graph in bundle.graphs}
    write_bundle(tmp_path / "again.evpose", bundle.detector, spec, graphs)
    assert vars(Bundle.load(tmp_path / "again.evpose")) | {"path": bundle.path} == vars(bundle)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_old_bundle_runs_its_own_graphs(rig, take, version):
    path, expected = RELEASED / f"v{version}.evpose", np.load(RELEASED / f"v{version}.outputs.npz")
    bundle, detections = Bundle.load(path), np.zeros(1, DETECTION_DTYPE)
    (engine,) = Engines(bundle, "cpu", 1).detectors(1)
    engine.inputs[0][:] = SURFACES[:, :, : bundle.detector.width]
    np.testing.assert_allclose(engine.run()[0][0, :, 5, 5], expected["detector"], atol=1e-5)
    if "detection" in expected:
        decode(bundle.detector, engine.run(), detections)
        np.testing.assert_allclose(detections.view(np.float64), expected["detection"], atol=1e-5)
    # Its detector is untrained, but a Tracker lifts a made-up person as it starts.
    assert len(scenes.poses_of(evpose.Tracker(rig, path), take)) >= 299


def test_a_one_view_lifter_in_a_later_bundle_keeps_its_six_channels(tmp_path):
    lifter = Bundle.load(edited(RELEASED / "v1.evpose", tmp_path, evpose_bundle=3)).lifter
    assert (len(lifter.features), len(lifter.outputs)) == (6, 6)


def test_an_old_point_detector_loses_only_the_graph_that_overflows(tmp_path):
    graphs = [
        {"stage": "detector", "target": target, "views": views, "precision": precision}
        for target, views, precision in (("cpu", 1, "int8"), ("gpu", 2, "fp16"))
    ]
    points = {"kind": "points", "farthest": 512}
    bundle = Bundle.load(edited(RELEASED / "v3.evpose", tmp_path, detector=points, graphs=graphs))
    assert bundle.detector == PointSpec(farthest=512, sigma=8.0)
    assert [graph.target for graph in bundle.graphs] == ["cpu"]
    with pytest.raises(EvposeError, match="Export it again"):
        Engines(bundle, "tensorrt", None)


@pytest.mark.parametrize("joints", [["nose", "left_eye"], evpose.JOINTS[::-1]])
def test_an_unknown_skeleton_is_refused(tmp_path, joints):
    with pytest.raises(EvposeError, match=f"skeleton that this evpose does not know: {joints[0]}"):
        Bundle.load(edited(DEFAULT_MODEL, tmp_path, joints=joints))


def test_a_damaged_or_newer_bundle_is_refused(tmp_path):
    path, content = tmp_path / "model.evpose", DEFAULT_MODEL.read_bytes()
    scratched = np.frombuffer(content, np.uint8).copy()
    scratched[50_000:-50_000:50_000] ^= 1
    for damaged in (content[:-1000], scratched.tobytes(), b"text"):
        path.write_bytes(damaged)
        with pytest.raises(EvposeError, match="damaged"):
            evpose.Tracker(model=path)
    for version, message in ((99, "newer evpose"), (0, "damaged"), ("4", "damaged")):
        with pytest.raises(EvposeError, match=message):
            Bundle.load(edited(DEFAULT_MODEL, tmp_path, evpose_bundle=version))

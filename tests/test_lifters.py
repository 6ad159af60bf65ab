import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from evpose import EvposeError
from evpose.config import TrackerConfig
from evpose.lifting import features
from evpose.lifting.lifter import StreamingLifter
from evpose.model.engines import open_engine
from evpose.scene import KEYPOINT, SHAPE, empty_scene, make_up_person
from evpose.skeleton import MIRROR, TRUNK
from evpose_export.lifters import streaming_graphs
from evpose_sdk import build_model
from evpose_sdk.datasets.human36m import read_videopose3d
from evpose_sdk.datasets.track_samples import cut_sequence, mirrored
from evpose_sdk.datasets.tracks import SIGHTING_DTYPE, Track
from evpose_sdk.evaluation.lifters import aligned
from testbed import scenes
from testbed.support import run
from tests.test_models import Trap

UP = np.array([0.0, 0, 1])


def random_lifter(**options):
    torch.manual_seed(0)
    model = build_model("stunet-causal", **options).eval()
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return model


@pytest.mark.parametrize("options", [{}, {"stereo": False}, {"graph": False}, {"taps": 1}])
@pytest.mark.parametrize("repeats", [1, 4])
def test_streaming_equals_the_whole_sequence_at_any_rate(rig, take, options, repeats):
    model = random_lifter(**options)
    graph = next(
        content for graph, content in streaming_graphs(model, print).items() if graph.views == 2
    )
    engine, step_s = open_engine(graph, "cpu", 1), 0.02 / repeats
    engines = SimpleNamespace(lifter=model.spec, lifter_for=lambda _: engine)
    lifter = StreamingLifter(engines, 2, step_s)
    scene, inputs, streamed = empty_scene(rig.cameras, UP, TrackerConfig()), [], []
    make_up_person(scene)
    scene.tracks["moving"] = True
    for pixels in np.stack([one.joints_px for one in take], axis=1)[: 60 * repeats]:
        scene.keypoints[0]["position"], scene.keypoints[0]["error"] = pixels, 3
        lifter.run(scene, step_s)
        inputs.append(engine.inputs[0].copy())
        streamed.append(engine.run()[0].copy())
    (whole,) = model.infer(np.stack(inputs[::repeats], axis=1))
    np.testing.assert_allclose(np.stack(streamed[::repeats][2::3], axis=1), whole, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_exact_keypoints_give_the_true_depths_as_features(seed):
    rng = np.random.default_rng(seed)
    rig = scenes.rig_apart(rng.uniform(60, 120), rng)
    xyz = scenes.MIDDLE + rng.normal(0, 0.3, (13, 3))
    joints, shapes = np.zeros((2, 13), KEYPOINT), np.zeros(2, SHAPE)
    joints["position"], joints["error"] = rig.project(xyz), 3
    told = np.zeros((2, 13, len(features.FEATURES)), np.float32)
    for view, camera in enumerate(rig.cameras):
        features.describe(joints[view], camera.optics[0], -UP, shapes[view], told[view])
    first, second = (camera.centre for camera in rig.cameras)
    features.relate(shapes[0], shapes[1], tuple(second - first), told[0], told[1])
    depths = (xyz - first) @ shapes[0]["axes"][2]
    found = told[0, :, features.DEPTHS] * shapes[0]["spread"] * depths[TRUNK].mean()
    np.testing.assert_allclose(found, depths - depths[TRUNK].mean(), atol=0.04)
    assert (
        np.abs(told[0, :, features.MISSES]).max()
        < 1e-4
        < np.abs(told[0, 1:, features.MISSES + 1]).min()
    )


def test_a_mirrored_world_gives_the_mirrored_sample(rig, take):
    def sample(cameras, xyz):
        sightings = np.zeros((len(xyz), 2, 13), SIGHTING_DTYPE)
        sightings["position"] = np.stack([camera.project(xyz) for camera in cameras], axis=1)
        sightings["velocity"][1:], sightings["error"] = np.diff(sightings["position"], axis=0), 3
        return cut_sequence(Track(cameras, sightings, xyz), [0, 1], 0, None)

    # The rig is symmetric about y = 0, so the mirror exchanges its cameras.
    xyz = take[0].joints_xyz
    direct = mirrored(sample(rig.cameras, xyz))
    other = sample(rig.cameras[::-1], xyz[:, MIRROR] * [1, -1, 1])
    np.testing.assert_allclose(direct["input"], other["input"], atol=0.03)
    np.testing.assert_allclose(direct["joints"], other["joints"], atol=1e-3)


def test_a_pose_depends_on_27_frames_and_on_no_later_one():
    poses = torch.randn(1, 60, 13, len(features.FEATURES), requires_grad=True)
    random_lifter()(poses)[0][0, 41 // 3].sum().backward()
    assert poses.grad[0].abs().sum((1, 2)).nonzero().flatten().tolist() == list(range(15, 42))


@pytest.mark.parametrize(("frames", "joints"), [(27, 13), (81, 15), (243, 17)])
def test_the_papers_lifter_uses_every_frame(frames, joints):
    keypoints = torch.randn(2, frames, joints, 2, requires_grad=True)
    (lifted,) = build_model("stunet", frames=frames, joints=joints, scale=0.1).eval()(keypoints)
    lifted.sum().backward()
    assert lifted.shape == (2, joints, 3) and keypoints.grad.abs().sum((0, 2, 3)).all()


def test_alignment_undoes_a_similarity_but_not_a_mirror():
    true = np.random.default_rng(0).normal(size=(1, 17, 3))
    moved = 3 * true @ Rotation.from_rotvec([1, 2, 0.5]).as_matrix() + 7
    np.testing.assert_allclose(aligned(moved, true), true, atol=1e-9)
    assert np.abs(aligned(-moved, true) - true).mean() > 0.3


def test_human36m_goes_through_prepare_train_and_eval(tmp_path):
    rng, rig = np.random.default_rng(0), scenes.rig_apart(70, size=(1000, 1000))
    moving = [0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27]
    poses = {
        s: {a: rng.normal(scenes.MIDDLE, 0.25, (30, 32, 3)) for a in ("Walking 1", "Eating")}
        for s in ("S1", "S9")
    }
    pixels = {
        s: {a: list(rig.project(xyz[:, moving])) for a, xyz in takes.items()}
        for s, takes in poses.items()
    }
    np.savez_compressed(tmp_path / "3d.npz", positions_3d=poses)
    np.savez_compressed(tmp_path / "2d.npz", positions_2d=pixels, metadata={"num_joints": 17})
    first = read_videopose3d(tmp_path / "3d.npz", tmp_path / "2d.npz")["test"][0]
    xyz = poses["S9"]["Eating"][:, moving]
    np.testing.assert_allclose(
        first.joints, (xyz - xyz[:, :1]) @ rig.cameras[0].world_to_camera[:3, :3].T, atol=1e-3
    )

    run("evpose-data", "human36m", "3d.npz", "2d.npz", "--out", ".", cwd=tmp_path)
    small = (
        "--set",
        "options.scale=0.05",
        "--set",
        "batch_size=32",
        "--set",
        "val_samples=32",
        "--set",
        "epochs=2",
    )
    assert "step 7:" in run(
        "evpose-train",
        "stunet-27",
        "--data",
        "train.npz",
        "--val-data",
        "test.npz",
        *small,
        cwd=tmp_path,
    )
    run(
        "evpose-eval", "runs/stunet-27/best.ckpt", "test.npz", "--json", "scores.json", cwd=tmp_path
    )
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert list(scores["3D mm"]["actions"]) == ["Eating", "Walking"]
    assert scores["aligned mm"]["mean"] < scores["3D mm"]["mean"]

    np.savez(tmp_path / "3d.npz", positions_3d={"S1": Trap()})
    with pytest.raises(EvposeError, match="would call"):
        read_videopose3d(tmp_path / "3d.npz", tmp_path / "2d.npz")


def test_a_streaming_lifter_goes_from_tracks_to_a_bundle(tmp_path):
    run("evpose-data", "tracks", "--count", 8, "--out", "tracks.npz", cwd=tmp_path)
    run(
        "evpose-train",
        "lifter",
        "--data",
        "tracks.npz",
        "--val-data",
        "tracks.npz",
        "--steps",
        3,
        "--set",
        "val_samples=8",
        cwd=tmp_path,
    )
    assert "MPJPE" in run("evpose-eval", "runs/lifter/best.ckpt", "tracks.npz", cwd=tmp_path)
    run("evpose-export", "runs/lifter/best.ckpt", "--out", "model.evpose", cwd=tmp_path)
    assert "tracked" in run("evpose-run", "--demo", "--model", "model.evpose", cwd=tmp_path)

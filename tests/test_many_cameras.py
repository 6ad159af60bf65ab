"""evpose-rig, the simulator and evpose-eval on rigs of one to eight cameras."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from evpose import EvposeError, Rig, demo
from evpose.cli.rig import app as rig_app
from evpose.geometry.rigfiles.parts import rigid, rotation_of
from evpose.recording import LabelledRecording
from evpose_sdk.cli.data import app as data_app
from evpose_sdk.cli.evaluate import app as eval_app
from testbed import scenes
from testbed.rigs import mixed_ring

ROLLS = (0, 90, 180, 35)


def said_by(app, *arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("count", [1, 3, 8])
def test_show_draws_every_camera(tmp_path, count):
    mixed_ring(count, rolls=ROLLS).save(tmp_path / "rig.yaml")
    said = said_by(rig_app, "show", tmp_path / "rig.yaml", "--picture", tmp_path / "rig.png")
    words, plan = said.split("From above:")
    assert sorted(filter(str.isdigit, plan)) == list(map(str, range(count)))
    assert f"Camera {count - 1} " in words and "Up is not stated" in words
    assert ("Longest baseline 8.4" in words) == (count > 1)


@pytest.mark.parametrize(
    ("options", "up"),
    [
        ((), None),
        (("--up", "-y", "--cameras", "3,2"), [0, -1, 0]),
        (("--origin", "0,0,1,-90,0,-90"), [0, 0, 1]),
        (("--origin", "0,0,1,90,0,0", "--up", "z"), [0, -1, 0]),
    ],
)
def test_import_states_up_only_where_it_is_known(tmp_path, options, up):
    mixed_ring(4).save(tmp_path / "given.yaml")
    said_by(rig_app, "import", tmp_path / "given.yaml", "--out", tmp_path / "rig.yaml", *options)
    assert Rig.load(tmp_path / "rig.yaml").up == (up and pytest.approx(up))


@pytest.mark.parametrize("count", [1, 5])
def test_calibrating_unlike_cameras_from_points(tmp_path, count):
    ring, rng = mixed_ring(count, rolls=ROLLS), np.random.default_rng(0)
    rig = Rig(
        [replace(c, distortion=[-0.1, 0, 0, 0], distortion_model="radtan") for c in ring.cameras]
    )
    xyz = scenes.MIDDLE + rng.uniform(-0.9, 0.9, (40, 3))
    pixels = [
        f"{camera},{point},{u},{v}"
        for camera, view in enumerate(rig.project(xyz))
        for point, (u, v) in enumerate(view)
        if rng.random() < 0.6
    ]
    places = [f"{point},{x},{y},{z}" for point, (x, y, z) in enumerate(xyz)]
    (tmp_path / "pixels.csv").write_text("\n".join(["camera,point,u,v", *pixels]))
    (tmp_path / "places.csv").write_text("\n".join(["point,x,y,z", *places]))
    said_by(
        rig_app,
        *("calibrate", "--pixels", tmp_path / "pixels.csv", "--places", tmp_path / "places.csv"),
        *(f"--size={camera.size[0]}x{camera.size[1]}" for camera in rig.cameras),
        *("--unit", "m", "--up", "z", "--out", tmp_path / "rig.yaml"),
    )
    found = Rig.load(tmp_path / "rig.yaml")
    np.testing.assert_allclose(found.project(xyz), rig.project(xyz), atol=0.01)
    assert [c.size for c in found.cameras] == [c.size for c in rig.cameras] and found.up[2] == 1


def simulated(folder, rig, *options):
    rig.save(folder / "given.yaml")
    takes = folder / "takes"
    said_by(data_app, "simulate", "--rig", folder / "given.yaml", "--out", takes, *options)
    return takes, [LabelledRecording.load(path) for path in sorted(takes.glob("*.npz"))]


@pytest.mark.parametrize(
    ("turn", "shift", "floor_known"),
    [
        ((0, 0, 0), (0, 0, 0), True),
        ((-np.pi / 2, 0, 0), (1, 0, 2), True),
        ((1, 2, 0), (5, 9, 4), False),
    ],
)
def test_simulated_people_stand_upright_in_the_rigs_own_world(tmp_path, turn, shift, floor_known):
    frame = rigid(rotation_of(turn), shift)
    rig = Rig(mixed_ring(3, rolls=ROLLS[1:]).cameras, "z").transformed(frame)
    takes, take = simulated(
        tmp_path, rig, "--seconds", 0.5, "--walking", "--noise-hz", 0, "--hot-pixels", 0
    )
    xyz = take[0].joints_xyz
    heights = (xyz - shift) @ rig.up
    assert (heights[:, 0] - heights[:, 11:].min(axis=1) > 1.3).all()
    assert heights.min() == pytest.approx(0.05, abs=0.06 if floor_known else 0.3)
    np.testing.assert_allclose(
        Rig.load(takes / "rig.yaml").project(xyz), rig.project(xyz), atol=1e-6
    )
    for recording, camera in zip(take, rig.cameras, strict=True):
        np.testing.assert_allclose(recording.joints_px, camera.project(xyz), atol=1e-6)
        middle = [np.median(recording.events[axis]) for axis in "xy"]
        assert np.linalg.norm(middle - recording.joints_px.mean(axis=(0, 1))) < 25


def test_simulating_again_leaves_no_camera_of_the_old_take(tmp_path):
    optical = mixed_ring(4).transformed(mixed_ring(4).cameras[0].world_to_camera)
    _, first = simulated(tmp_path, optical, "--seconds", 0.2)
    takes, second = simulated(
        tmp_path, optical, "--seconds", 0.2, "--cameras", "2,1", "--overwrite"
    )
    assert (len(first), len(second)) == (4, 2)
    assert Rig.load(takes / "rig.yaml").up.tolist() == [0, -1, 0]


def scores_of(folder):
    said_by(eval_app, "default", folder, "--json", folder.parent / "scores.json", "--overwrite")
    return json.loads((folder.parent / "scores.json").read_text())


def saved_exercise(folder, rig, cameras):
    rig.save(folder / "takes/rig.yaml")
    take = scenes.exercising(Rig([rig.cameras[camera] for camera in cameras]), 0, seconds=2)
    for camera, recording in zip(cameras, take, strict=True):
        recording.save(folder / f"takes/a.cam{camera}.npz")
    return folder / "takes"


@pytest.mark.parametrize(
    ("count", "cameras", "most_mm"), [(1, [0], 400), (4, [2, 3], 100), (4, [0, 1, 2, 3], 80)]
)
def test_scoring_a_take_of_any_cameras(tmp_path, count, cameras, most_mm):
    scores = scores_of(saved_exercise(tmp_path, mixed_ring(count, radius=3.6), cameras))
    assert scores["3D mm"]["mean"] < most_mm and scores["2D px"]["mean"] < 8
    assert scores["2D px"]["labels"] == len(cameras) * scores["3D mm"]["labels"]


@pytest.mark.parametrize(
    "clock",
    [
        lambda t: t + 1_700_000_000_000_000,
        lambda t: t + 1_500_000,
        lambda t: t - 1_500_000,
        lambda t: t // 1000,
        lambda t: t * 1000,
    ],
)
def test_labels_from_another_clock_are_refused(tmp_path, clock):
    recording = LabelledRecording.load(demo.RECORDINGS[0])
    replace(recording, label_t_us=clock(recording.label_t_us)).save(tmp_path / "takes/a.npz")
    with pytest.raises(EvposeError, match=r"a\.npz has labels from.*events' clock"):
        scores_of(tmp_path / "takes")

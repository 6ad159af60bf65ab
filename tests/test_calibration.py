import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from evpose import EvposeError, Rig, demo
from evpose.calibration.points import calibrate_from_points
from evpose.calibration.walking import calibrate_recordings, fit_sightings
from evpose.skeleton import stature
from evpose_sdk.sim import motion, procedural
from testbed import scenes
from testbed.rigs import mixed_ring
from testbed.support import run


def saved(take, folder):
    paths = [folder / f"{camera}.npz" for camera in range(len(take))]
    for path, recording in zip(paths, take, strict=True):
        recording.save(path)
    return paths


def test_a_walk_gives_the_rig_with_the_floor_at_zero(tmp_path):
    rig = scenes.rig_apart(100)
    take, height = scenes.walking_about(rig, 100)
    left, right = saved(take, tmp_path)
    said = run(
        "evpose-rig",
        "calibrate",
        "--cam",
        left,
        "--cam",
        right,
        "--height",
        height,
        "--fov",
        55,
        cwd=tmp_path,
    )
    found = Rig.load(tmp_path / "rig.yaml")
    degrees, share = scenes.rig_difference(found, rig)
    assert degrees < 2 and share < 0.05 and "good to about" in said
    assert [camera.centre[2] for camera in found.cameras] == pytest.approx([1.9, 1.9], abs=0.2)


def sightings(seed, stoop=0.0, noise_m=0.02):
    """A walk's true joints in each camera's axes, with noise. `stoop` bends it at the hips."""
    rng = np.random.default_rng(seed)
    rig, xyz = scenes.rig_apart(rng.uniform(50, 120), rng), procedural.walk_about(30, rng)
    xyz = motion.markers(motion.placed(xyz, np.zeros(2), 0))[::6]
    height, hips = stature(xyz), xyz[:, 5:7].mean(axis=1, keepdims=True)
    across = motion.unit(xyz[:, 6] - xyz[:, 5])
    upper, bend = [0, 1, 2, 3, 4, 7, 8], Rotation.from_rotvec(stoop * across).as_matrix()
    xyz[:, upper] = hips + (xyz[:, upper] - hips) @ bend.swapaxes(1, 2)
    poses = [camera.world_to_camera for camera in rig.cameras]
    seen = np.stack([xyz @ pose[:3, :3].T + pose[:3, 3] for pose in poses])
    return seen + rng.normal(0, noise_m, seen.shape), rig, height


@pytest.mark.parametrize("seed", range(4))
def test_the_scale_does_not_depend_on_standing_upright(seed):
    seen, rig, height = sightings(seed, stoop=0.3 * seed, noise_m=0.01)
    degrees, share = scenes.rig_difference(fit_sightings(seen, rig.cameras, height).rig, rig)
    assert degrees < 1 and share < 0.02


def ring_sightings(rig, seed, noise_m=0.02):
    rng = np.random.default_rng(seed)
    xyz = motion.markers(motion.placed(procedural.walk_about(30, rng, 2), np.zeros(2), 0))[::6]
    poses = [camera.world_to_camera for camera in rig.cameras]
    seen = np.stack([xyz @ pose[:3, :3].T + pose[:3, 3] for pose in poses])
    return seen + rng.normal(0, noise_m, seen.shape), stature(xyz)


def assert_stands_like(found, true, degrees, metres):
    """Both have the floor at z = 0, but each its own origin and heading."""

    def facts(rig):
        poses = np.array([camera.world_to_camera[:3, :3] for camera in rig.cameras])
        centres = np.array([camera.centre for camera in rig.cameras])
        apart = np.linalg.norm(centres - centres[:, None], axis=-1)
        return Rotation.from_matrix(poses @ poses[0].T), poses[..., 2], apart, centres[:, 2]

    (turns, ups, apart, heights), expected = facts(found), facts(true)
    assert np.degrees((turns * expected[0].inv()).magnitude()).max() < degrees
    assert np.degrees(np.linalg.norm(ups - expected[1], axis=1)).max() < 2 * degrees
    assert (
        np.abs(apart - expected[2]).max() < metres and np.abs(heights - expected[3]).max() < metres
    )
    assert found.up.tolist() == [0, 0, 1]


@pytest.mark.parametrize("count", [1, 3, 4])
def test_sightings_from_any_number_of_cameras_mounted_any_way(count):
    rig = mixed_ring(count, rolls=(90, 0, 180, 35))
    seen, height = ring_sightings(rig, count, noise_m=0.01)
    if count == 4:  # the first and the last never see the person together
        seen[0, :150] = seen[3, 150:] = np.nan
    assert_stands_like(fit_sightings(seen, rig.cameras, height).rig, rig, 1, 0.12)


@pytest.mark.parametrize("late", [0, 2])
def test_the_camera_with_a_late_clock_is_named(late):
    rig = mixed_ring(3)
    seen, height = ring_sightings(rig, 0, noise_m=0.01)
    seen[late] = np.roll(seen[late], 3, axis=0)
    with pytest.raises(EvposeError, match=f"links camera {late} to.*share a clock"):
        fit_sightings(seen[:, 3:], rig.cameras, height)


def test_a_walk_before_three_unlike_cameras_on_their_side_and_upside_down(tmp_path):
    rig = mixed_ring(3, radius=3.8, rolls=(90, 180, 0))
    take, height = scenes.walking_about(rig, 1, seconds=20, width=1.5)
    paths = saved(take, tmp_path)
    assert_stands_like(calibrate_recordings(paths, height, rig.cameras).rig, rig, 2, 0.3)


def test_the_stated_uncertainty_grows_with_the_noise():
    low, high = (
        fit_sightings(seen, rig.cameras, height).angle_deg
        for seen, rig, height in (sightings(0, noise_m=0.005), sightings(0, noise_m=0.02))
    )
    assert 2 * low < high


@pytest.mark.parametrize("late", [1, 2, 10])
def test_a_late_clock_is_refused(late):
    seen, rig, height = sightings(0, noise_m=0.01)
    with pytest.raises(EvposeError, match="share a clock"):
        fit_sightings(np.stack([seen[0, late:], seen[1, :-late]]), rig.cameras, height)


def test_motion_that_leaves_the_rig_open_is_refused(rig, tmp_path):
    with pytest.raises(EvposeError, match=r"only \d.* s\. Record half a minute"):
        calibrate_recordings(demo.RECORDINGS, 1.75, [55])
    with pytest.raises(EvposeError, match="one spot"):
        calibrate_recordings(saved(scenes.exercising(rig, 0, seconds=12), tmp_path), 1.75, [55])


def test_dhp19s_real_markers(data, tmp_path):
    tables = ("--pixels", data / "dhp19/markers_2d.csv", "--places", data / "dhp19/markers_3d.csv")
    said = run(
        "evpose-rig",
        "calibrate",
        *tables,
        "--cameras",
        "2,3",
        "--positions",
        "even",
        "--size",
        "346x260",
        cwd=tmp_path,
    )
    assert float(re.search(r"other points triangulate ([\d.]+) mm", said)[1]) < 17


def test_dhp19s_four_cameras_with_their_wrong_clicks(data):
    files = data / "dhp19/markers_2d.csv", data / "dhp19/markers_3d.csv"
    fit = calibrate_from_points(*files, size=(346, 260), uses=lambda position: position % 2 == 0)
    assert len(fit.rig.cameras) == 4 and fit.held_out and fit.error_mm < 17
    assert 1 <= len(fit.mistakes) <= 10


def tables(folder, rig, xyz, style=str):
    pixels = rig.project(xyz)
    pixels[0, 3] += 60  # a wrong click
    return written_tables(folder, pixels, xyz, style)


def written_tables(folder, pixels, xyz, style=str):
    image = [
        f"{c},{n},{u:.4f},{v:.4f}" for c, view in enumerate(pixels) for n, (u, v) in enumerate(view)
    ]
    world = [f"{n},{x:.2f},{y:.2f},{z:.2f}" for n, (x, y, z) in enumerate(1000 * xyz)]
    (folder / "pixels.csv").write_text(
        style("\n".join(["camera,point,u,v", *image, "0,99,NA,NA"])), "utf-8"
    )
    (folder / "places.csv").write_text(
        style("\n".join(["point,x (mm),y (mm),z (mm)", *world])), "utf-8"
    )
    return folder / "pixels.csv", folder / "places.csv"


@pytest.mark.parametrize(
    "style",
    [
        str,
        lambda text: "\ufeffLab;;\r\n\r\n" + text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t").upper(),
        lambda text: text.replace("-", "−").replace("x (mm),y (mm),z (mm)", "x,y,z\n,mm,mm,mm"),
    ],
)
def test_tables_of_points_as_people_save_them(rig, tmp_path, style):
    xyz = scenes.MIDDLE + np.random.default_rng(0).uniform(-0.8, 0.8, (60, 3))
    found = calibrate_from_points(*tables(tmp_path, rig, xyz, style), size=(346, 260)).rig
    assert np.linalg.norm(found.triangulate(rig.project(xyz)) - xyz, axis=1).mean() < 0.005


@pytest.mark.parametrize(("count", "depth", "message"), [(6, 1, "needs 10"), (40, 0, "one plane")])
def test_points_that_fix_no_camera(rig, tmp_path, count, depth, message):
    xyz = scenes.MIDDLE + np.random.default_rng(0).uniform(-0.8, 0.8, (count, 3)) * [depth, 1, 1]
    with pytest.raises(EvposeError, match=message):
        calibrate_from_points(*tables(tmp_path, rig, xyz))


def test_show_and_import_into_a_robots_frame(rig, tmp_path):
    said = run("evpose-rig", "show", demo.RIG, "--picture", "rig.png", cwd=tmp_path)
    assert "Baseline 4.000 m" in said and (tmp_path / "rig.png").stat().st_size > 2000
    run("evpose-rig", "import", demo.RIG, "--origin", "1,0,0,0,0,90", cwd=tmp_path)
    np.testing.assert_allclose(Rig.load(tmp_path / "rig.yaml").cameras[0].centre, [3, 2.9, 1.9])
    assert "exists already" in run("evpose-rig", "import", demo.RIG, cwd=tmp_path, fails=True)


@pytest.mark.parametrize(("count", "factor"), [(12, 10), (12, 0.1), (30, 100), (60, 10), (60, 1e4)])
def test_a_misplaced_decimal_point_is_named_and_does_no_harm(rig, tmp_path, count, factor):
    rng = np.random.default_rng(count)
    xyz = scenes.MIDDLE + rng.uniform(-0.8, 0.8, (count, 3))
    pixels = rig.project(xyz) + rng.normal(0, 0.2, (2, count, 2))
    typed = xyz.copy()
    typed[5, 2] *= factor
    fit = calibrate_from_points(*written_tables(tmp_path, pixels, typed), size=(346, 260))
    (mistake,) = fit.mistakes
    assert "Point '5'" in mistake and "X, Y and Z" in mistake and fit.error_mm < 6
    assert np.linalg.norm(fit.rig.triangulate(rig.project(xyz)) - xyz, axis=1).mean() < 0.005


@pytest.mark.parametrize(("old", "new"), [("\n0,", "\n#DIV/0!,"), ("\n7,", "\n#N/A,")])
def test_a_failed_cell_in_a_table_of_points_is_no_comment(rig, tmp_path, old, new):
    xyz = scenes.MIDDLE + np.random.default_rng(0).uniform(-0.8, 0.8, (20, 3))
    pixels, places = tables(tmp_path, rig, xyz)
    places.write_text(places.read_text().replace(old, new))
    with pytest.raises(EvposeError, match=rf"line \d has {new[1:-1]}"):
        calibrate_from_points(pixels, places)

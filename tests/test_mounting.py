"""Cameras that are mounted any way, and which way is up."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import evpose
from evpose import EvposeError, Rig
from evpose.geometry.camera import upright_turn
from evpose.geometry.vertical import parse_up, z_up_from
from testbed import scenes

UPRIGHT = scenes.rig_apart(76)


def error_m(rig, frame=None, **options):
    """After the first second. `frame` maps the scene's world into the one that the Tracker has."""
    frame = np.eye(4) if frame is None else frame
    take = scenes.group(rig, [(0, 0)], 5)
    tracker = evpose.Tracker(rig.transformed(frame), **options)
    poses = list(evpose.track(tracker, *take.events))[100:]
    assert {len(pose.people) for pose in poses} == {1}
    true = take.joints_xyz[0, 101 : 101 + len(poses)] @ frame[:3, :3].T + frame[:3, 3]
    return np.linalg.norm([pose.xyz for pose in poses] - true, axis=-1).mean(), tracker.up


@pytest.fixture(scope="module")
def upright_m():
    return error_m(UPRIGHT)[0]


@pytest.mark.parametrize("degrees", [(35,), (90,), (180,), (-90, 140)])
@pytest.mark.parametrize("world", ["z up", "the first camera's"])
def test_a_rolled_camera_tracks_as_well_as_an_upright_one(upright_m, degrees, world):
    rig = scenes.rolled(UPRIGHT, *degrees)
    frame = np.eye(4) if world == "z up" else rig.cameras[0].world_to_camera
    found_m, up = error_m(rig, frame)
    assert found_m < 1.3 * upright_m
    assert up @ frame[:3, 2] > np.cos(np.radians(25))


@pytest.mark.parametrize("stated", [None, "y"])
def test_a_world_whose_up_is_y(upright_m, stated):
    frame = np.eye(4)
    frame[:3, :3] = Rotation.from_euler("x", -90, degrees=True).as_matrix()
    found_m, up = error_m(UPRIGHT, frame, up=stated)
    assert found_m < 1.3 * upright_m and up.tolist() == [0, 1, 0]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_up_does_not_depend_on_which_camera_is_first(rig, take, order):
    own = rig.transformed(rig.cameras[0].world_to_camera)
    tracker = evpose.Tracker(Rig([own.cameras[camera] for camera in order]))
    xyz = scenes.poses_of(tracker, [take[camera] for camera in order])[-1].xyz
    turned = xyz @ z_up_from(tracker.up).T
    assert tracker.up.tolist() == [0, -1, 0] and turned[0, 2] - turned[11, 2] > 1.3


def test_a_lone_camera_on_its_side_needs_no_rig(take):
    events = take[0].events.copy()
    events["x"], events["y"] = take[0].events["y"], 345 - take[0].events["x"]
    tracker = evpose.Tracker(size=(260, 346))
    poses = list(evpose.track(tracker, events))
    true = take[0].joints_px[100:391, :, ::-1] * [1, -1] + [0, 345]
    assert np.linalg.norm([pose.pixels[0] for pose in poses[99:390]] - true, axis=-1).mean() < 6
    assert tracker.up.tolist() == [-1, 0, 0]


@pytest.mark.parametrize("degrees", [-170, -35, 0, 90])
def test_an_roi_turns_against_its_camera_s_roll(degrees):
    camera = scenes.rolled(UPRIGHT, degrees).cameras[0]
    head, feet = camera.project(np.array([[0.3, 0.5, 1.01], [0.3, 0.5, 1.0]]))
    turn = upright_turn(camera.optics[0], np.array([0, 0, -1.0]), *head)
    down = (feet - head) / np.linalg.norm(feet - head)
    np.testing.assert_allclose([-np.sin(turn), np.cos(turn)], down, atol=1e-3)


@pytest.mark.parametrize("up", ["z", "-y", "X", "0.1,-0.9,0.3", (0, 0, -2)])
def test_any_up_gives_a_rotation_that_makes_it_z(up):
    rotation = z_up_from(parse_up(up))
    np.testing.assert_allclose(rotation @ parse_up(up), [0, 0, 1], atol=1e-12)
    assert np.linalg.det(rotation) == pytest.approx(1)


@pytest.mark.parametrize("up", ["up", "", (0, 0, 0), (1, 2), "nan,0,1"])
def test_an_up_that_is_no_direction_is_refused(up):
    with pytest.raises(EvposeError, match="z or -y"):
        evpose.Tracker(up=up)

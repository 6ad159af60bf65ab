import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from evpose import EvposeError, Rig
from testbed import scenes
from testbed.rigs import mixed_ring

LENSES = [
    ("radtan", [-0.3, 0.12, 0.002, -0.001]),
    ("radtan", [0.4, 0.1, 0.001, 0.002, 0.02, 0.7, 0.15, 0.03]),
    ("fisheye", [-0.05, 0.02, -0.01, 0.003]),
]


def opencv_pixels(camera, xyz):
    pose = camera.world_to_camera
    project = (
        cv2.fisheye.projectPoints if camera.distortion_model == "fisheye" else cv2.projectPoints
    )
    turn = cv2.Rodrigues(pose[:3, :3])[0]
    return project(xyz[:, None], turn, pose[:3, 3].copy(), camera.matrix, camera.distortion)[0][
        :, 0
    ]


@pytest.mark.parametrize(("model", "distortion"), LENSES)
@pytest.mark.parametrize("seed", range(3))
def test_lenses_agree_with_opencv_both_ways(model, distortion, seed):
    rng = np.random.default_rng(seed)
    cameras = scenes.rig_apart(rng.uniform(10, 130), rng).cameras
    rig = Rig(tuple(replace(c, distortion=distortion, distortion_model=model) for c in cameras))
    xyz = scenes.MIDDLE + rng.uniform(-0.8, 0.8, (50, 3))
    pixels = np.stack([opencv_pixels(camera, xyz) for camera in rig.cameras])
    np.testing.assert_allclose(rig.project(xyz), pixels, atol=1e-6)
    np.testing.assert_allclose(rig.triangulate(pixels), xyz, atol=1e-6)


def test_a_surer_ray_pulls_harder(rig):
    pixels = rig.project(scenes.MIDDLE[None]) + np.array([[[0, 0]], [[0, 10]]])
    even, uneven = (
        np.linalg.norm(rig.triangulate(pixels, np.array(c)) - scenes.MIDDLE)
        for c in ([[1], [1]], [[9], [1]])
    )
    assert uneven < 0.5 * even
    assert np.isnan(rig.triangulate(pixels, np.array([[1], [0]]))).all()


def test_a_transform_moves_the_points(rig):
    quarter_turn = np.array([[0.0, -1, 0, 5], [1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]])
    pixels = rig.project(np.array([[0.5, 0.2, 1.0]]))
    np.testing.assert_allclose(rig.transformed(quarter_turn).triangulate(pixels), [[4.8, 0.5, 2]])


def test_pixels_of_the_wrong_shape_are_refused(rig):
    with pytest.raises(EvposeError, match="shape"):
        rig.triangulate(np.zeros((13, 2, 2)))


def test_dhp19s_real_frame(data):
    rig, frame = (
        Rig.load(data / "dhp19/rig.yaml"),
        json.loads((data / "dhp19/frame.json").read_text()),
    )
    labels = rig.triangulate(frame["label_px"])
    assert np.linalg.norm(rig.project(labels) - frame["label_px"], axis=-1).mean() < 0.25
    assert np.linalg.norm(
        rig.triangulate(frame["cnn_px"]) - labels, axis=-1
    ).mean() == pytest.approx(0.064, abs=0.001)


@pytest.mark.parametrize("count", range(2, 9))
def test_any_number_of_views_of_which_some_miss_a_point(count):
    rig, rng = mixed_ring(count, rolls=(0, 90, 35, 180)), np.random.default_rng(count)
    xyz = scenes.MIDDLE + rng.uniform(-0.8, 0.8, (20, 13, 3))
    seen = rng.random((count, 20, 13)) < 0.6
    found = rig.triangulate(np.where(seen[..., None], rig.project(xyz), np.nan))
    np.testing.assert_allclose(found, np.where(seen.sum(0)[..., None] > 1, xyz, np.nan), atol=1e-6)


@pytest.mark.parametrize(("count", "wrong"), [(3, 1), (4, 1), (5, 2), (8, 3)])
def test_wrong_views_do_no_harm_and_the_order_of_cameras_none(count, wrong):
    rig, rng = mixed_ring(count), np.random.default_rng(count)
    xyz = scenes.MIDDLE + rng.uniform(-0.8, 0.8, (300, 3))
    pixels = rig.project(xyz) + rng.normal(0, 0.5, (count, 300, 2))
    without = Rig(rig.cameras[wrong:]).triangulate(pixels[wrong:])
    pixels[:wrong] += rng.choice([-1, 1], (wrong, 300, 2)) * rng.uniform(25, 80, (wrong, 300, 2))
    found = rig.triangulate(pixels)
    errors, least = (np.linalg.norm(points - xyz, axis=1) for points in (found, without))
    assert np.percentile(errors, 90) < 1.15 * np.percentile(least, 90)
    np.testing.assert_allclose(Rig(rig.cameras[::-1]).triangulate(pixels[::-1]), found, atol=1e-9)


def test_more_views_average_the_noise():
    rig, rng = mixed_ring(8), np.random.default_rng(0)
    xyz = scenes.MIDDLE + rng.uniform(-0.8, 0.8, (500, 3))
    pixels = rig.project(xyz) + rng.normal(0, 2, (8, 500, 2))
    two, eight = (
        np.linalg.norm(
            Rig(rig.cameras[::step][:count]).triangulate(pixels[::step][:count]) - xyz, axis=1
        )
        for count, step in ((2, 2), (8, 1))
    )
    assert eight.mean() < 0.6 * two.mean()

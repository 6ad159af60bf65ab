"""Multi-view fusion, on views that are worked out from a known person."""

import numpy as np
import pytest

from evpose import Rig
from evpose.fusion.multiview import intersect
from evpose.fusion.skeletons import fuse
from testbed import scenes
from testbed.made_up import add_track, lift_exactly, person, scene_of
from testbed.rigs import mixed_ring


def fused(rig, xyz, height, steps=1, spoil=None):
    scene = scene_of(rig)
    add_track(scene, rig, 0, xyz, height, range(len(rig.cameras)))
    if spoil:
        spoil(scene)
    for _ in range(steps):
        fuse(scene, 1.7, 0.01)
    return scene.skeletons[0]


@pytest.mark.parametrize("cameras", range(1, 9))
def test_exact_views_give_the_person(cameras):
    xyz, height = person(cameras, (0.4, -0.3))
    np.testing.assert_allclose(fused(mixed_ring(cameras), xyz, height)["xyz"], xyz, atol=1e-6)


@pytest.mark.parametrize("scale", [0.65, 1.15])
def test_several_views_measure_the_height_and_one_takes_it_on_trust(scale):
    rig, (xyz, height) = scenes.corners(), person(0, scale=scale)
    skeleton = fused(rig, xyz, height, steps=2000)
    assert skeleton["height"] == pytest.approx(height, rel=0.05)
    np.testing.assert_allclose(skeleton["xyz"], xyz, atol=0.01)
    centre = rig.cameras[0].centre
    alone = fused(Rig(rig.cameras[:1]), xyz, height)["xyz"]
    np.testing.assert_allclose(alone - centre, (xyz - centre) / scale, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_two_views_of_a_joint_meet_by_weighted_least_squares(seed):
    rng, (xyz, height) = np.random.default_rng(seed), person(seed)
    rig = scenes.rig_apart(rng.uniform(20, 150), rng)
    scene = scene_of(rig)
    add_track(scene, rig, 0, xyz, height, (0, 1))
    config, shapes, skeleton = scene.config[0]["fusion"], scene.shapes[0], scene.skeletons[0]
    shapes["points"] += rng.normal(0, 0.01, (2, 13, 3))
    shapes["across"] *= rng.uniform(0.5, 3, (2, 13))
    distances = skeleton["distances"][:2] = height / shapes["height"]
    intersect(scene.views[0], shapes, scene.optics, np.arange(2), skeleton, 0.0, config)
    for joint in range(13):
        rows, targets = [], []
        for shape, distance, camera in zip(shapes, distances, rig.cameras, strict=True):
            point = shape["points"][joint] * distance
            across, along = (
                shape[way][joint] * config[f"{way}_gain"] for way in ("across", "along")
            )
            whiten = np.linalg.svd(point[None])[2] / distance / np.c_[[along, across, across]]
            rows.append(whiten)
            targets.append(whiten @ (point + camera.centre))
        rows = np.concatenate(rows)
        expected = np.linalg.lstsq(rows, np.concatenate(targets))[0]
        np.testing.assert_allclose(skeleton["fused"][joint], expected, atol=1e-9)
        np.testing.assert_allclose(
            skeleton["covariance"][joint], np.linalg.inv(rows.T @ rows), atol=1e-12
        )


@pytest.mark.parametrize("cameras", [3, 4, 8])
@pytest.mark.parametrize("fault", ["shifted", "one limb", "another pose"])
def test_one_bad_view_among_several_does_little_harm(cameras, fault):
    rig, (xyz, height) = scenes.corners(cameras), person(1)
    wrong = {
        "shifted": xyz + np.array([0.3, -0.3, 0.2]),
        "one limb": xyz + 0.4 * np.isin(range(13), (3, 7))[:, None] * [0, 0, 1],
        "another pose": person(2)[0],
    }[fault]
    spoil = lambda scene: lift_exactly(scene, 0, 0, rig.cameras[0], wrong, height)  # noqa: E731
    misses = np.linalg.norm(fused(rig, xyz, height, spoil=spoil)["xyz"] - xyz, axis=1)
    assert misses.max() < 0.04 and misses.mean() < 0.02


def test_views_that_disagree_are_less_sure_and_more_views_are_surer():
    xyz, height = person(3)
    two, four = scenes.corners(2), scenes.corners()
    spoil = lambda scene: lift_exactly(scene, 0, 0, two.cameras[0], xyz + [0, 0, 0.15], height)  # noqa: E731, RUF005
    errors = [
        fused(rig, xyz, height, spoil=how)["errors"].mean()
        for rig, how in ((four, None), (two, None), (two, spoil), (scenes.corners(1), None))
    ]
    assert errors == sorted(errors)


@pytest.mark.parametrize("step_s", [0.002, 0.01, 0.03, 0.2])
def test_velocity_is_in_metres_a_second_whatever_the_step(step_s):
    rig, (xyz, height), velocity = scenes.corners(), person(4), np.array([0.8, -0.4, 0])
    scene = scene_of(rig)
    add_track(scene, rig, 0, xyz, height, range(4))
    for step in range(round(1.2 / step_s)):
        for camera, lens in enumerate(rig.cameras):
            lift_exactly(scene, 0, camera, lens, xyz + velocity * step * step_s, height)
        fuse(scene, 1.7, step_s)
    np.testing.assert_allclose(scene.skeletons[0]["velocity"], [velocity] * 13, atol=0.02)

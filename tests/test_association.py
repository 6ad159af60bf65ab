"""Which track a detection goes to, on detections that are worked out from known people."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from evpose.config import ActivityConfig
from evpose.frontend.activity import empty_activity
from evpose.fusion.skeletons import fuse
from evpose.scene import ENDED, HIDDEN, MISSED, SEEN, TENTATIVE
from evpose.skeleton import MIRROR
from evpose.tracking.association import associate
from evpose.tracking.misfit import misfit
from testbed import scenes
from testbed.made_up import add_track, detection_of, person, scene_of

SPOTS = [(0, 0), (1.0, 0.3), (-0.6, 0.9), (0.2, -1.1)]


def room(cameras, people=4, seed=0):
    rig = scenes.corners()
    scene, truth = scene_of(rig), [person([seed, n], SPOTS[n]) for n in range(people)]
    for row, (xyz, height) in enumerate(truth):
        add_track(scene, rig, row, xyz, height, cameras)
    fuse(scene, 1.7, 0.01)
    return rig, scene, [xyz for xyz, _ in truth]


def take_in(scene, *detections):
    grids = empty_activity([(346, 260)] * 4, ActivityConfig()).grids
    associate(scene, np.concatenate(detections), grids, 0.01)


def misfits(scene, row, camera, pixels):
    gates, errors = scene.config[0]["association"], np.full(13, 2.0)
    return misfit(scene.skeletons[row], 0.0, scene.optics[camera], pixels, errors, gates)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("known_to", [(0,), (0, 2)])
def test_a_new_camera_s_detections_go_to_their_own_people(seed, known_to):
    rig, scene, truth = room(known_to, seed=seed)
    order = np.random.default_rng(seed).permutation(4)
    pixels = rig.cameras[1].project(np.array(truth))
    costs = [[min(misfits(scene, row, 1, pixels[seen])) for seen in order] for row in range(4)]
    assert order[linear_sum_assignment(costs)[1]].tolist() == [0, 1, 2, 3]
    take_in(scene, *(detection_of(rig, 1, truth[seen]) for seen in order))
    np.testing.assert_allclose(scene.keypoints[:4, 1]["position"], pixels)
    assert (scene.tracks["stage"][4:] == ENDED).all()


def test_a_misfit_is_nothing_for_the_person_and_tells_left_from_right():
    rig, scene, (xyz,) = room((0, 2), 1)
    pixels = rig.cameras[1].project(xyz)
    direct, mirrored = misfits(scene, 0, 1, pixels)
    assert direct < 1e-9 and mirrored > 0.9
    assert misfits(scene, 0, 1, pixels[MIRROR]) == pytest.approx((mirrored, direct))


def test_a_child_whom_one_camera_puts_too_far_away_is_still_matched():
    rig, (xyz, height) = scenes.corners(), person(0, scale=0.62)
    scene = scene_of(rig)
    add_track(scene, rig, 0, xyz, height, (0,))
    fuse(scene, 1.7, 0.01)
    assert np.linalg.norm(scene.skeletons[0]["xyz"] - xyz, axis=1).min() > 2
    take_in(scene, detection_of(rig, 1, xyz))
    assert scene.views[0, 1]["active"] and scene.tracks[1]["stage"] == ENDED


def test_someone_new_starts_a_tentative_track_and_a_faint_detection_none():
    rig, scene, _ = room((0, 1), 1)
    newcomer = person(9, (1.5, -1.5))[0]
    take_in(scene, detection_of(rig, 0, newcomer, presence=1))
    assert scene.tracks[1]["stage"] == ENDED
    take_in(scene, detection_of(rig, 0, newcomer))
    assert (scene.tracks[1]["stage"], scene.tracks[1]["id"]) == (TENTATIVE, 0)


def test_a_detection_of_someone_else_does_not_move_the_track_that_asked():
    rig, scene, truth = room((0, 1), 2)
    before = scene.keypoints.copy()
    take_in(
        scene,
        detection_of(rig, 0, truth[1], track=0),
        detection_of(rig, 1, truth[0], track=0, presence=-4),
        detection_of(rig, 1, truth[1] + 0.02, track=1),
    )
    assert scene.views["outcome"][[0, 0, 1], [0, 1, 1]].tolist() == [HIDDEN, MISSED, SEEN]
    assert np.array_equal(scene.keypoints[0], before[0])
    assert not np.array_equal(scene.keypoints[1, 1], before[1, 1])


def test_a_mirrored_detection_is_turned_round_to_fit_its_view():
    rig, scene, (xyz,) = room((0, 1), 1)
    take_in(scene, detection_of(rig, 0, xyz[MIRROR], track=0))
    np.testing.assert_allclose(scene.keypoints[0, 0]["position"], rig.cameras[0].project(xyz))


def test_two_cameras_tracks_of_one_person_merge_and_keep_the_older_id():
    rig, (xyz, height) = scenes.corners(), person(0)
    scene = scene_of(rig)
    for row in (0, 1):
        add_track(scene, rig, row, xyz, height, (row,))
    fuse(scene, 1.7, 0.01)
    take_in(scene, *(detection_of(rig, row, xyz, track=row) for row in (0, 1)))
    assert scene.tracks["id"][scene.tracks["stage"] != ENDED].tolist() == [1]
    assert scene.views[0]["used"].tolist() == [True, True, False, False]

"""The shipped model in simulated situations, and on real people."""

from dataclasses import replace

import numpy as np
import pytest

import evpose
from evpose.skeleton import BONES
from testbed import scenes
from testbed.measures import entry_and_exit_s, real_people


@pytest.mark.parametrize("seed", [10, 11])
def test_an_empty_noisy_room_is_absent(tracker, rig, seed):
    assert {pose.state for pose in scenes.poses_of(tracker, scenes.empty_room(rig, seed, 5))} == {
        "absent"
    }


def test_someone_who_freezes_is_held(tracker, rig):
    take = scenes.freezing(rig, 10, 15)
    poses = scenes.poses_of(tracker, take)
    assert {pose.state for pose in poses[400:]} == {"held"}
    assert scenes.errors_of(poses, take)[400:].mean(axis=1).max() < 0.1


def test_someone_who_walks_through_is_found_and_lost(tracker, rig):
    take = scenes.walking_through(rig, 10)
    found_s, lost_s = entry_and_exit_s(scenes.poses_of(tracker, take), take)
    assert found_s < 0.5 and lost_s < 2


def test_a_passer_by_does_not_take_the_track(tracker, rig):
    take = scenes.passed_behind(rig, 10)
    assert scenes.errors_of(scenes.poses_of(tracker, take), take)[100:].mean(axis=1).max() < 0.25


def test_a_fast_wave_hardly_lags(tracker, rig):
    take = scenes.waving(rig, 10)
    assert scenes.lag_s(scenes.poses_of(tracker, take), take) < 0.03


def test_confidence_predicts_the_error(poses, take):
    errors = scenes.errors_of(poses, take)[1 : len(poses) + 1][50:].ravel()
    ranked = errors[np.array([pose.confidence for pose in poses[50:]]).argsort(axis=None)]
    assert ranked[: len(ranked) // 10].mean() > 1.5 * ranked[len(ranked) // 2 :].mean()


def test_limbs_keep_their_lengths(poses):
    xyz = np.array([pose.xyz for pose in poses[100:]])
    assert np.linalg.norm(np.diff(xyz[:, BONES[6:]], axis=2), axis=-1).std(axis=0).mean() < 0.015


@pytest.mark.parametrize("size", [(240, 180), (640, 480), (1280, 720)])
def test_any_sensor_works_with_no_options(size):
    rig = scenes.rig_apart(76, size=size)
    take = scenes.exercising(rig, 10, seconds=2)
    assert scenes.errors_of(scenes.poses_of(evpose.Tracker(rig), take), take)[100:].mean() < 0.07


def test_a_narrow_rig_works(rig):
    narrow = scenes.rig_beside(rig.cameras[0], 0.15)
    take = scenes.exercising(narrow, 10)
    assert scenes.errors_of(scenes.poses_of(evpose.Tracker(narrow), take), take)[100:].mean() < 0.25


def test_one_camera_takes_its_distance_from_the_height(rig, take):
    short, tall = (
        scenes.poses_of(evpose.Tracker(rig, height=height), take[:1])[200].xyz
        for height in (1.5, 1.8)
    )
    distances = [np.linalg.norm(xyz.mean(axis=0) - rig.cameras[0].centre) for xyz in (short, tall)]
    assert distances[1] / distances[0] == pytest.approx(1.2, rel=0.01)
    true = take[0].joints_xyz[201]
    assert (
        np.linalg.norm(
            tall - tall[5:7].mean(axis=0) - true + true[5:7].mean(axis=0), axis=-1
        ).mean()
        < 0.12
    )


def test_poses_carry_on_smoothly_and_less_surely_when_a_camera_goes_dark(tracker, take, poses):
    dark = replace(take[1], events=take[1].events[take[1].events["t"] < 2e6])
    alone = scenes.poses_of(tracker, [take[0], dark])
    assert {pose.state for pose in alone[100:]} == {"tracked"}
    xyz = np.array([pose.xyz for pose in alone[100:]])
    assert np.linalg.norm(np.diff(xyz.mean(axis=1), axis=0), axis=-1).max() < 0.03
    assert scenes.errors_of(alone, take)[200:].mean() < 0.15
    assert alone[-1].confidence.mean() < 0.9 * poses[-1].confidence.mean()


def test_real_people_are_tracked_better_than_by_the_dhp19_cnn(data):
    means, moving, frozen = real_people()
    assert np.mean([*means.values()]) < 10 and moving < 0.7 * frozen

"""The shipped model with several people, several cameras, and whatever they do to each other."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evpose
from evpose import Rig
from evpose_sdk.sim.crowd import film_crowd
from evpose_sdk.sim.sensor import Sensor
from testbed import scenes
from testbed.rigs import mixed_ring
from testbed.support import assert_same_poses

CORNERS = scenes.corners()


def ids_in(poses):
    return {person.id for pose in poses for person in pose.people}


def assert_good(score, error_m=0.08, found=0.95):
    assert score.found > found and score.error_m < error_m, score
    assert score.wrong < 0.05 and not score.switches, score


@pytest.mark.parametrize("seed", [0, 1])
def test_two_people_are_both_tracked(tracker, rig, seed):
    take = scenes.group(rig, [(0, -0.6), (0.2, 0.7)], seed)
    poses, score = scenes.poses_and_score(tracker, take)
    assert_good(score)
    last = poses[-1]
    assert [person.id for person in last.people] == [1, 2] and last.people == (last, *last.others)
    assert (last.others[0].t_us, last.others[0].others) == (last.t_us, ())
    np.testing.assert_allclose(last.others[0].pixels, rig.project(last.others[0].xyz))
    assert (poses[0].id, poses[0].people) == (None, ())


def test_four_people_before_four_cameras():
    take = scenes.group(CORNERS, [(0.9, 0.2), (-0.9, -0.3), (0.1, 1.0), (-0.1, -1.1)], 0)
    assert_good(scenes.poses_and_score(evpose.Tracker(CORNERS), take)[1], found=0.9)


def test_eight_cameras_of_mixed_sizes_and_lenses_get_four_detections_a_person():
    rig = mixed_ring(8)
    tracker = evpose.Tracker(rig)
    assert_good(scenes.poses_and_score(tracker, scenes.group(rig, [(0, 0)], 0, 1.5))[1], 0.06)
    assert 4 <= np.isfinite(tracker.keypoints).all(axis=(1, 2)).sum() <= 5


@pytest.mark.parametrize("cameras", [1, 2])
@pytest.mark.parametrize("still", [False, True])
def test_someone_who_passes_in_front_does_not_take_the_track(rig, cameras, still):
    rig, rng = Rig(rig.cameras[:cameras]), np.random.default_rng(0)
    towards = rig.cameras[0].centre[:2] / np.linalg.norm(rig.cameras[0].centre[:2])
    passer = scenes.walker(0, 7, towards, np.arctan2(*towards[::-1]) + np.pi / 2)
    passer[:60] = passer[60]
    own = scenes.exercise_at((0, 0), 7, rng, stop_s=1.5 if still else 7)
    take = film_crowd([own, passer], rig, Sensor(), rng)
    poses = list(evpose.track(evpose.Tracker(rig), *take.events))
    assert {pose.id for pose in poses[50:]} == {1} and len(ids_in(poses)) >= 2
    misses = [
        np.linalg.norm(p.xyz - take.joints_xyz[0, p.t_us // 10_000], axis=1) for p in poses[50:]
    ]
    assert np.mean(misses) < (0.1 if cameras == 2 else 0.35)
    assert np.mean(misses[450:480]) < (0.1 if cameras == 2 else 0.35)


def test_an_id_is_kept_behind_a_pillar():
    rig = Rig(scenes.rig_apart(2).cameras[:1])
    take = film_crowd(
        [scenes.walker(1, 3, (0, 0), np.pi / 2)], rig, Sensor(), np.random.default_rng(1)
    )
    events = take.events[0]
    poses = list(evpose.track(evpose.Tracker(rig), events[np.abs(events["x"] - 173.0) > 30]))
    assert ids_in(poses) == {1} and poses[-1].state == "tracked"


def test_people_whom_only_one_camera_each_sees_are_tracked_by_it(tracker, rig):
    first, second = (
        scenes.group(rig, [spot], n, 4) for n, spot in enumerate([(0, -0.7), (0, 0.7)])
    )
    poses = list(evpose.track(tracker, first.events[0], second.events[1]))
    assert len(ids_in(poses)) == 2 and tracker.rig_fits
    for truth in (first, second):
        misses = [
            np.linalg.norm(p.xyz - truth.joints_xyz[0, -1], axis=1).mean() for p in poses[-1].people
        ]
        assert min(misses) < 0.4


@pytest.mark.parametrize("fault", ["turned", "dark", "another room"])
def test_one_bad_camera_among_four_does_no_harm(fault):
    take = scenes.group(CORNERS, [(0, 0)], 2, 4)
    events = take.events[2]
    if fault == "turned":
        events["y"] += 30
        events = events[events["y"] < 260]
    elif fault == "dark":
        events = events[events["t"] < 1_500_000]
    else:
        events = scenes.group(CORNERS, [(0.2, -0.2)], 3, 4).events[2]
    take = replace(take, events=[*take.events[:2], events, take.events[3]])
    assert_good(scenes.poses_and_score(evpose.Tracker(CORNERS), take)[1], 0.055)


def test_cameras_in_the_wrong_order_are_refused():
    events = scenes.walking_about(CORNERS, 0, 5, width=2)[0]
    with pytest.raises(evpose.EvposeError, match=r"swapped|does not fit"):
        scenes.poses_of(evpose.Tracker(CORNERS), [events[c] for c in (1, 0, 2, 3)])


@pytest.fixture(scope="module")
def trio():
    rig = mixed_ring(3, rolls=(0, 90, 180))
    take = scenes.group(rig, [(0, -0.6), (0.2, 0.7)], 0, seconds=0.8)
    return rig, take.events, pushed(rig, take.events, [10**6], [0], threads=1)


def pushed(rig, events, packets_us, turns, **options):
    """`turns` pick the camera to push next, out of those that have packets left."""
    queues = {}
    for camera, own in enumerate(events):
        packet_us = packets_us[camera % len(packets_us)]
        ends = np.arange(packet_us, 800_000 + packet_us, packet_us).clip(max=800_000)
        queues[camera] = [*zip(np.split(own, np.searchsorted(own["t"], ends)), ends, strict=False)]
    poses = []
    with evpose.Tracker(rig, **options) as tracker:
        for turn in np.resize(turns, sum(map(len, queues.values()))):
            waiting = [camera for camera, queue in queues.items() if queue]
            camera = waiting[turn % len(waiting)]
            poses += tracker.push(camera, *queues[camera].pop(0))
    return poses


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(
    order=st.permutations(range(3)),
    packets_us=st.lists(st.integers(500, 300_000), min_size=1, max_size=3),
    turns=st.lists(st.integers(0, 2), min_size=1, max_size=7),
    threads=st.integers(1, 5),
)
def test_the_order_of_cameras_packets_and_threads_changes_nothing(
    trio, order, packets_us, turns, threads
):
    rig, events, expected = trio
    shuffled = Rig([rig.cameras[camera] for camera in order])
    poses = pushed(shuffled, [events[c] for c in order], packets_us, turns, threads=threads)
    assert len(expected[-1].people) == 2
    assert [[one.id for one in pose.people] for pose in poses] == [
        [one.id for one in pose.people] for pose in expected
    ]
    assert_same_poses(
        [person for pose in poses for person in pose.people],
        [replace(one, pixels=one.pixels[order]) for pose in expected for one in pose.people],
    )


@pytest.mark.parametrize("camera", [0, 1])
def test_a_real_person_who_has_walked_out_is_gone_within_two_seconds(data, camera):
    poses = list(evpose.track(evpose.Tracker(), data / f"raw/people/crosses.cam{camera}.npz"))
    seconds = np.array([pose.t_us - poses[0].t_us for pose in poses if pose.people]) * 1e-6
    assert seconds[0] < 2.5 + 0.3 and 6.5 < seconds[-1] < 6.5 + 2 and ids_in(poses) == {1}

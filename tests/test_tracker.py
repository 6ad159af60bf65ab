"""The Tracker's rules of time, order and limits."""

import dataclasses
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import evpose
from evpose import EvposeError, demo
from evpose.scoring import mean_error_mm
from evpose_sdk.sim.crowd import film_crowd
from evpose_sdk.sim.sensor import Sensor
from testbed import scenes
from testbed.support import assert_same_poses, events_of, run, shifted

END_US = 1_500_000


def pushed(tracker, take, packet_us, order):
    """`order` takes the cameras' numbers, one for each packet, and says whose turn it is."""
    ends = np.arange(packet_us, END_US + packet_us, packet_us).clip(max=END_US)
    packets = [
        iter(zip(np.split(r.events, np.searchsorted(r.events["t"], ends)), ends, strict=False))
        for r in take
    ]
    return [
        pose
        for camera in order([0, 1] * len(ends))
        for pose in tracker.push(camera, *next(packets[camera]))
    ]


def test_the_demo_is_tracked_closely(poses, take):
    assert mean_error_mm(poses, take[0].label_t_us, take[0].joints_xyz) < 50
    assert [pose.t_us for pose in poses] == list(range(10_000, poses[-1].t_us + 1, 10_000))
    assert {pose.state for pose in poses[50:]} == {"tracked"}


def test_a_pose_is_frozen_and_agrees_with_itself(poses, rig):
    pose = poses[200]
    np.testing.assert_allclose(pose.pixels, rig.project(pose.xyz))
    with pytest.raises(dataclasses.FrozenInstanceError):
        pose.state = "held"
    with pytest.raises(ValueError, match="read-only"):
        pose.xyz[0] = 0
    assert (poses[0].state, poses[0].xyz, poses[0].pixels) == ("absent", None, None)


def test_velocities_follow_the_truth(poses, take):
    true = np.gradient(take[0].joints_xyz, 0.01, axis=0)[101 : len(poses) + 1]
    found = np.array([pose.velocity for pose in poses[100:]])
    assert np.linalg.norm(found - true) < 0.75 * np.linalg.norm(true)


@pytest.mark.parametrize("packet_us", [1000, 7001, 200_000])
@pytest.mark.parametrize("order", [list, sorted, reversed, np.random.default_rng(0).permutation])
def test_packets_and_their_order_make_no_difference(tracker, take, poses, packet_us, order):
    assert_same_poses(pushed(tracker, take, packet_us, order), poses[:150])


def test_no_later_event_affects_a_pose(tracker, take, poses):
    mirrored = [recording.events.copy() for recording in take]
    for events in mirrored:
        events["x"] = np.where(events["t"] >= 1_000_000, 345 - events["x"], events["x"])
    changed = list(evpose.track(tracker, *(events[events["t"] < 1_100_000] for events in mirrored)))
    assert_same_poses(changed[:100], poses[:100])
    assert not np.array_equal(changed[100].xyz, poses[100].xyz)


def test_a_drivers_buffer_may_be_reused(tracker, take, poses):
    buffer = take[0].events.copy()
    tracker.push(0, buffer)
    buffer[:] = 0
    assert_same_poses(tracker.push(1, take[1].events)[:300], poses[:300])


@pytest.mark.parametrize("start_us", [2**32 - 2_000_000, 1_800_000_000_000_000, -3_000_000])
def test_any_clock_gives_as_good_poses(tracker, take, start_us):
    poses = list(
        evpose.track(tracker, *(shifted(recording.events, start_us) for recording in take))
    )
    assert mean_error_mm(poses, take[0].label_t_us + start_us, take[0].joints_xyz) < 50


@pytest.mark.parametrize(("rate_hz", "most_mm"), [(10, 90), (30, 60), (59.94, 55), (400, 50)])
def test_any_rate_gives_good_poses_on_its_grid(rig, take, rate_hz, most_mm):
    poses = scenes.poses_of(evpose.Tracker(rig, rate_hz=rate_hz), take)
    np.testing.assert_allclose(
        [pose.t_us for pose in poses], np.arange(1, len(poses) + 1) * 1e6 / rate_hz, atol=1
    )
    assert mean_error_mm(poses, take[0].label_t_us, take[0].joints_xyz) < most_mm


def test_one_camera_needs_no_rig(take):
    poses = scenes.poses_of(evpose.Tracker(), take[:1])
    found = np.array([pose.pixels[0] for pose in poses[99:390]])
    assert np.linalg.norm(found - take[0].joints_px[100:391], axis=-1).mean() < 5


def test_silence_needs_until_us_and_then_gives_held_poses(tracker, take):
    for camera, recording in enumerate(take):
        tracker.push(camera, recording.events)
    assert len(tracker.push(0, events_of(), until_us=64_000_000)) <= 1
    silence = tracker.push(1, events_of(), until_us=64_000_000)
    assert silence[-1].t_us == 64_000_000
    assert {pose.state for pose in silence[150:]} == {"held"}
    assert np.linalg.norm(silence[-1].xyz - take[0].joints_xyz[-1], axis=-1).mean() < 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate_hz": 0}, "rate_hz"),
        ({"height": 178}, "metres"),
        ({"size": (100_000, 100_000)}, "4096"),
        ({"threads": 0}, "threads"),
        ({"backend": "gpu"}, "tensorrt"),
        ({"model": "missing.evpose"}, "missing.evpose"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(EvposeError, match=message):
        evpose.Tracker(**options)


def test_trackers_in_threads_do_not_disturb_each_other(rig, take, poses):
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(lambda _: scenes.poses_of(evpose.Tracker(rig), take), range(2)):
            assert_same_poses(found, poses)


def test_a_new_tracker_is_warm_and_has_imported_no_training_code():
    code = f"""
import gc, sys, numba, evpose
from evpose.recording import LabelledRecording
take = [LabelledRecording.load(path).events for path in {list(map(str, demo.RECORDINGS))}]
tracker = evpose.Tracker({str(demo.RIG)!r})
def compiled():
    kernels = [o for o in gc.get_objects() if type(o) is numba.core.registry.CPUDispatcher]
    return {{(k.__name__, str(s)) for k in kernels for s in k.signatures}}
before = compiled()
assert tracker.push(0, take[0]) + tracker.push(1, take[1])
print(len(before) > 20, compiled() - before, {{"torch", "evpose_sdk"}} & set(sys.modules))
"""
    assert run(sys.executable, "-c", code) == "True set() set()\n"


@pytest.mark.parametrize("packet_us", [30_000, 130_000])
def test_velocities_are_true_when_a_live_loop_skips(tracker, rig, packet_us):
    walk = scenes.walker(0, 2, (0, 0), np.pi / 2)
    take = film_crowd([walk], rig, Sensor(), np.random.default_rng(0))
    ends = np.arange(packet_us, 2_000_000, packet_us)
    packets = [np.split(events, np.searchsorted(events["t"], ends)) for events in take.events]
    poses = [
        pose
        for number, end in enumerate(ends)
        for camera in (0, 1)
        for pose in tracker.push(camera, packets[camera][number], end, most_poses=1)
        if pose.t_us > 900_000
    ]
    true = np.diff(take.joints_xyz[0, [90, 190], 5], axis=0)[0]
    assert tracker.skipped > 100
    np.testing.assert_allclose(np.mean([p.velocity[5] for p in poses], axis=0), true, atol=0.1)


@pytest.mark.parametrize("rate_hz", [10, 25, 50])
def test_a_lower_rate_runs_the_detector_less(rig, take, rate_hz):
    tracker, stages = evpose.Tracker(rig, rate_hz=rate_hz, threads=1), []
    tracker.on_stage = stages.append
    poses = scenes.poses_of(tracker, take)
    assert 1.8 * len(poses) < stages.count("keypoints") < 2.4 * len(poses)


@pytest.mark.parametrize("heading", [0, np.pi, np.pi / 2])
def test_someone_who_walks_far_away_is_tracked_and_not_held(heading):
    camera = evpose.Camera.guessed((346, 260), 61).aimed(np.array([4.8, 0, 1.5]), scenes.MIDDLE)
    rig, rng = evpose.Rig([camera]), np.random.default_rng(4)
    take = film_crowd([scenes.walker(4, 3, (0, 0), heading)], rig, Sensor(threshold=0.35), rng)
    poses = list(evpose.track(evpose.Tracker(rig), *take.events))
    assert {pose.state for pose in poses[60:]} == {"tracked"}

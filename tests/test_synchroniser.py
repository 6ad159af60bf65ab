"""Gaps, limits, and several cameras' packets in any order."""

from fractions import Fraction

import numpy as np
import pytest

import evpose
from evpose import EvposeError
from evpose.frontend import synchroniser
from evpose.frontend.synchroniser import Synchroniser
from evpose.scoring import mean_error_mm
from testbed import scenes
from testbed.glitches import steady
from testbed.support import assert_same_poses, events_of, shifted


def test_tracking_carries_on_after_an_hours_gap(rig, take):
    tracker, hour_us = evpose.Tracker(rig, rate_hz=50), 3_600_000_000
    twice = [[recording.events, shifted(recording.events, hour_us)] for recording in take]
    poses = list(evpose.track(tracker, *twice))
    assert len(poses) == 50 * 3604 - 1
    assert mean_error_mm(poses[-200:], take[0].label_t_us + hour_us, take[0].joints_xyz) < 60
    assert tracker.dropped == 0
    assert_same_poses(scenes.poses_of(tracker, take), poses[:199])


def test_limits_are_refused_at_once(tracker, take):
    start = take[0].events[take[0].events["t"] < 50_000]
    tracker.push(0, start)
    with pytest.raises(EvposeError, match="limits are 120 s"):
        tracker.push(0, shifted(start, 121_000_000))
    assert [pose.t_us for pose in tracker.push(1, events_of(), 10**6)][-1] == 40_000
    with pytest.raises(EvposeError, match="no camera 2"):
        tracker.push(2, events_of())
    with pytest.raises(EvposeError, match="limit is 7200 s"):
        evpose.Tracker().push(0, np.concatenate([start, shifted(start, 10**15)]))


def test_the_limits_of_eight_cameras_count_from_the_slowest(monkeypatch):
    monkeypatch.setattr(synchroniser, "MOST_WAITING_EVENTS", 5000)
    eight, events = Synchroniser([(64, 64)] * 8, Fraction(100)), steady(1000, 0)
    for camera in (0, 1, 2, 4, 7):
        eight.add(camera, events, None)
    with pytest.raises(EvposeError, match="6000 events waiting"):
        eight.add(5, events, None)
    for camera in range(8):
        eight.add(camera, events_of(), 10**6 if camera == 3 else 10**8)
    with pytest.raises(EvposeError, match="129 s apart"):
        eight.add(6, events_of(), 130_000_000)

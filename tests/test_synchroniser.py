"""Gaps, limits, and several cameras' packets in any order."""

import pytest

import evpose
from evpose import EvposeError
from evpose.scoring import mean_error_mm
from testbed import scenes
from testbed.support import assert_same_poses, events_of, shifted


def test_tracking_carries_on_after_an_hours_gap_or_a_reset(rig, take):
    tracker, hour_us = evpose.Tracker(rig, rate_hz=50), 3_600_000_000
    twice = [[recording.events, shifted(recording.events, hour_us)] for recording in take]
    poses = list(evpose.track(tracker, *twice))
    assert len(poses) == 50 * 3604 - 1
    assert mean_error_mm(poses[-200:], take[0].label_t_us + hour_us, take[0].joints_xyz) < 60
    with pytest.raises(EvposeError, match=r"Tracker\.reset"):
        tracker.push(0, take[0].events)
    assert_same_poses(scenes.poses_of(tracker, take), poses[:199])


def test_limits_are_refused_at_once(tracker):
    tracker.push(0, events_of((0, 1, 1, 1)))
    with pytest.raises(EvposeError, match="limits are 120 s"):
        tracker.push(0, events_of((121_000_000, 1, 1, 1)))
    with pytest.raises(EvposeError, match="no camera 2"):
        tracker.push(2, events_of())
    with pytest.raises(EvposeError, match="limit is 7200 s"):
        evpose.Tracker().push(0, events_of((0, 1, 1, 1), (10**15, 1, 1, 1)))
